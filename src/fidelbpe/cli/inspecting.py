"""The command `inspect`.

A *raw* token is one as tokenizer.json spells it, with a stand-in letter for each byte: " ሰ" is ĠáĪ°.
"""

from argparse import Namespace

import fidelbpe
from fidelbpe.cli import terminal
from fidelbpe.evaluation import doubts
from fidelbpe.text import bytelevel
from fidelbpe.text.markdown import Table
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.backends import SPACE_MARK

_RAW_SPACE = "Ġ"
_SENTENCEPIECE_HINT = "SentencePiece writes a space as ▁"
_WORDPIECE_MARK = "##"
_WORDPIECE_HINT = "WordPiece starts the rest of a word with ##"

_SPECIAL_TOKENS_SHOWN = 20
_FIRST_AND_LAST_SHOWN = 10
_LONGEST_SHOWN = 3


def inspect(args: Namespace) -> None:
    tokenizer = fidelbpe.load(args.model)
    screen = terminal.console(stderr=False)
    if args.text is None and args.token is None:
        terminal.show(screen, _vocabulary_tables(tokenizer, args.model))
        return

    # A TEXT that looks like a raw token is both explained as one and then encoded as plain text.
    raw_token = args.token
    if raw_token is None and _looks_raw(args.text):
        raw_token = args.text
    if raw_token is not None:
        terminal.say(screen, _explain_raw(tokenizer, raw_token))
    if args.text is not None:
        terminal.show(screen, [_tokens_table(tokenizer, args.text, follows_raw_token=bool(raw_token))])


def _vocabulary_tables(tokenizer: Tokenizer, name: str) -> list[Table]:
    tables = [_overview(tokenizer, name)]
    doubtful_tokens = doubts.table(doubts.summary(tokenizer.backend))
    if doubtful_tokens.rows:
        tables.append(doubtful_tokens)
    return tables


def _overview(tokenizer: Tokenizer, name: str) -> Table:
    backend = tokenizer.backend
    kind = "byte-level" if backend.is_byte_level else "not byte-level"
    special_tokens = [f"{token}={token_id}" for token, token_id in backend.specials.items()]
    learned = _learned_tokens(tokenizer)
    longest_first = sorted(learned, key=len, reverse=True)
    specials_shown = "  ".join(special_tokens[:_SPECIAL_TOKENS_SHOWN])
    rows = [
        ("Vocabulary", f"{backend.size:,} tokens, {kind}"),
        ("Special", specials_shown if special_tokens else "none"),
        ("First", _listed(learned[:_FIRST_AND_LAST_SHOWN])),
        ("Last", _listed(learned[-_FIRST_AND_LAST_SHOWN:])),
        ("Longest", _listed(longest_first[:_LONGEST_SHOWN])),
    ]
    return Table(name, ("", ""), rows)


def _learned_tokens(tokenizer: Tokenizer) -> list[bytes]:
    """The ordinary tokens of two or more characters, in the order of their ids."""
    backend = tokenizer.backend
    learned = []
    for token_id in range(backend.size):
        token = backend.token(token_id)
        characters = token.decode(errors="ignore").strip()
        if token_id not in backend.special_ids and len(characters) > 1:
            learned.append(token)
    return learned


def _listed(tokens: list[bytes]) -> str:
    return " ".join(f"[{bytelevel.readable(token)}]" for token in tokens)


def _tokens_table(tokenizer: Tokenizer, text: str, *, follows_raw_token: bool) -> Table:
    ids = tokenizer.encode(text)
    tokens = tokenizer.tokens(text)
    offsets = tokenizer.offsets(text)
    rows = []
    for token_id, token, (start, end) in zip(ids, tokens, offsets, strict=True):
        rows.append((str(token_id), f"{start}:{end}", f"[{token}]"))

    noun = "token" if len(ids) == 1 else "tokens"
    title = f"{len(text):,} characters in {len(ids):,} {noun}"
    if follows_raw_token:
        title = f"As plain text, {title}"
    return Table(title, ("Id", "Offsets", "Token"), rows)


def _looks_raw(text: str) -> bool:
    """Whether it starts as raw tokens do, or spells out the bytes of other characters."""
    if text.startswith((_RAW_SPACE, SPACE_MARK, _WORDPIECE_MARK)):
        return True
    spelled_bytes = bytelevel.unspell(text)
    if spelled_bytes is None:
        return False
    # Ordinary words can be made of stand-in letters too. But "cafe" spells only itself, and "café" no valid UTF-8.
    spells_itself = spelled_bytes == text.encode()
    return not spells_itself and not bytelevel.is_partial(spelled_bytes)


def _explain_raw(tokenizer: Tokenizer, raw_token: str) -> str:
    spelled_bytes = bytelevel.unspell(raw_token)
    if spelled_bytes is None:
        return _explain_stray_letters(raw_token)
    if raw_token.startswith(_WORDPIECE_MARK):
        return f"{raw_token} is not a byte-level token but a word part: {_WORDPIECE_HINT}."

    meaning = f"{raw_token} is the byte-level spelling of [{bytelevel.readable(spelled_bytes)}]."
    for token_id in range(tokenizer.vocab_size):
        if tokenizer.backend.spelling(token_id) == raw_token:
            return f"{meaning} Its id is {token_id}."
    return f"{meaning} It is not one token in this vocabulary."


def _explain_stray_letters(raw_token: str) -> str:
    """Say why this is no byte-level token: it has *stray* letters, which stand for no byte."""
    stray_letters = [letter for letter in raw_token if bytelevel.unspell(letter) is None]
    stray = stray_letters[0]
    sentences = [f"{raw_token} is not a byte-level token: {stray!r} (U+{ord(stray):04X}) stands for no byte."]

    if SPACE_MARK in raw_token:
        sentences.append(f"{_SENTENCEPIECE_HINT}.")
    elif _WORDPIECE_MARK in raw_token:
        sentences.append(f"{_WORDPIECE_HINT}.")

    reading = _lenient_reading(raw_token)
    if reading != raw_token:
        sentences.append(f"With such letters taken as they are, it reads [{reading}].")
    return " ".join(sentences)


def _lenient_reading(raw_token: str) -> str:
    """What a half-converted token such as ĠÑģлово means: its stray letters are text already."""
    spelled_bytes = b""
    for letter in raw_token:
        byte = bytelevel.unspell(letter)
        if byte is None:
            spelled_bytes += letter.encode(errors="replace")
        else:
            spelled_bytes += byte
    return bytelevel.readable(spelled_bytes)
