"""The commands that use a tokenizer: encode, decode and inspect."""

import itertools
import re
import sys
from argparse import Namespace
from collections.abc import Iterator

import fidelbpe
from fidelbpe import bytelevel, compression, storage
from fidelbpe.errors import InputError
from fidelbpe.markdown import Table
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.urls import basename, redact

_BATCH_LINES = 1000
_FOREIGN_MARKS = {
    "▁": "SentencePiece writes a space as ▁",
    "##": "WordPiece starts the rest of a word with ##",
}


def encode(args: Namespace) -> None:
    if args.pad and args.max_length is None:
        raise InputError("--pad needs --max-length.")
    if args.file and args.text is not None:
        raise InputError("Give either TEXT or --file.")
    tokenizer = fidelbpe.load(args.model)
    if args.text is not None:
        texts = iter([args.text])
    else:
        texts = itertools.chain.from_iterable(map(_texts_of, args.file)) if args.file else _input_lines()
    options = {name: getattr(args, name) for name in ("bos", "eos", "allow_special", "max_length", "pad")}
    while batch := list(
        itertools.islice(texts, 1 if sys.stdin and sys.stdin.isatty() and not args.file else _BATCH_LINES)
    ):
        for ids in tokenizer.encode_batch(batch, **options):
            print(*ids)


def decode(args: Namespace) -> None:
    tokenizer = fidelbpe.load(args.model)
    for line in [" ".join(args.ids)] if args.ids else _input_lines():
        words = re.findall(r"[^\s,\[\]]+", line)
        if wrong := next((word for word in words if not re.fullmatch(r"-?[0-9]{1,20}", word)), None):
            raise InputError(f"Ids are whole numbers, parted by spaces or commas; {wrong[:40]!r} is not one.")
        print(tokenizer.decode(map(int, words), skip_special=args.skip_special))


def inspect(args: Namespace) -> None:
    from fidelbpe.cli import terminal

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
        terminal.show(screen, [_overview(tokenizer, redact(args.model))])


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


def _input_lines() -> Iterator[str]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield line.decode().removesuffix("\n")
        except UnicodeDecodeError:
            raise InputError(f"Line {number} of the input is not UTF-8.") from None


def _texts_of(location: str) -> Iterator[str]:
    """Every line of a text file, blank ones too, so that output lines match. Other formats give their documents."""
    from fidelbpe.config import Input
    from fidelbpe.corpus import decoding, listing

    plain, method = compression.split_suffix(basename(location))
    if storage.kind(location) != "file" or listing.FORMATS.get("." + plain.rpartition(".")[2], "txt") != "txt":
        from fidelbpe.corpus import reading

        for batch in reading.texts(listing.list_files(location, Input()).files, Input()):
            yield from batch.to_pylist()
        return
    try:
        with storage.on_disk(location) as path:
            yield from (line for _, line in decoding.numbered_lines(decoding.text_blocks(path, method, "utf-8")))
    except decoding.Unreadable as error:
        raise InputError(f"{redact(location)}: {error}") from None
