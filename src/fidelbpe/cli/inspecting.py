"""The command `inspect`."""

from argparse import Namespace

import fidelbpe
from fidelbpe.cli import terminal
from fidelbpe.evaluation import doubts
from fidelbpe.text import bytelevel
from fidelbpe.text.markdown import Table
from fidelbpe.tokenizer import Tokenizer

_FOREIGN_MARKS = {
    "▁": "SentencePiece writes a space as ▁",
    "##": "WordPiece starts the rest of a word with ##",
}


def inspect(args: Namespace) -> None:
    tokenizer, screen, text = fidelbpe.load(args.model), terminal.console(stderr=False), args.text
    raw = args.token if args.token is not None else text if text and _looks_raw(text) else None
    if raw is not None:
        terminal.say(screen, _explain_raw(tokenizer, raw))
    if text is not None:
        found = zip(tokenizer.encode(text), tokenizer.tokens(text), tokenizer.offsets(text), strict=True)
        rows = [(str(number), f"{start}:{end}", f"[{token}]") for number, token, (start, end) in found]
        title = f"{'As plain text, ' if raw else ''}{len(text):,} characters in {len(rows):,} token" + "s" * (
            len(rows) != 1
        )
        terminal.show(screen, [Table(title, ("Id", "Offsets", "Token"), rows)])
    elif raw is None:
        doubtful = doubts.table(doubts.summary(tokenizer.backend))
        terminal.show(screen, [_overview(tokenizer, args.model), *([doubtful] if doubtful.rows else [])])


def _overview(tokenizer: Tokenizer, name: str) -> Table:
    backend = tokenizer.backend
    tokens = [backend.token(number) for number in range(backend.size) if number not in backend.specials.values()]
    learned = [token for token in tokens if len(token.decode(errors="ignore").strip()) > 1]

    def listed(some: list[bytes]) -> str:
        return " ".join(f"[{bytelevel.readable(token)}]" for token in some)

    rows = [
        (
            "Vocabulary",
            f"{backend.size:,} tokens, {'byte-level' if backend.is_byte_level else 'not byte-level'}",
        ),
        (
            "Special",
            "  ".join(f"{token}={number}" for token, number in list(backend.specials.items())[:20]) or "none",
        ),
        ("First", listed(learned[:10])),
        ("Last", listed(learned[-10:])),
        ("Longest", listed(sorted(learned, key=len, reverse=True)[:3])),
    ]
    return Table(name, ("", ""), rows)


def _looks_raw(text: str) -> bool:
    """Whether it has the stand-in for a space, or spells out other characters' bytes. "café" does neither."""
    data = bytelevel.unspell(text)
    spells_text = data is not None and data != text.encode() and not bytelevel.is_partial(data)
    return spells_text or text.startswith(("Ġ", *_FOREIGN_MARKS))


def _explain_raw(tokenizer: Tokenizer, raw: str) -> str:
    data = bytelevel.unspell(raw)
    if data is None:
        stray = next(letter for letter in raw if bytelevel.unspell(letter) is None)
        hint = next((f" {why}." for mark, why in _FOREIGN_MARKS.items() if mark in raw), "")
        # A half-converted token still has a meaning: its letters from outside the alphabet are already text.
        mended = bytelevel.readable(
            b"".join(bytelevel.unspell(letter) or letter.encode(errors="replace") for letter in raw)
        )
        reading = f" With such letters taken as they are, it reads [{mended}]." if mended != raw else ""
        return f"{raw} is not a byte-level token: {stray!r} (U+{ord(stray):04X}) stands for no byte.{hint}{reading}"
    if raw.startswith("##"):
        return f"{raw} is not a byte-level token but a word part: {_FOREIGN_MARKS['##']}."
    number = next((n for n in range(tokenizer.vocab_size) if tokenizer.backend.spelling(n) == raw), None)
    place = "It is not one token in this vocabulary." if number is None else f"Its id is {number}."
    return f"{raw} is the byte-level spelling of [{bytelevel.readable(data)}]. {place}"
