"""Counting a corpus in the pieces that another tokenizer's normalizer and splitting rule make of it."""

import json
from collections import Counter

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe.count import counts
from fidelbpe.extension.appending import ANY_SCRIPT
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, string_arrays, unicode_scripts


def is_byte_level(document: Json) -> bool:
    return '"ByteLevel"' in json.dumps(document["pre_tokenizer"])


def split_chunks(table: pl.DataFrame, base: Tokenizer, script: str) -> pl.DataFrame:
    """Turn chunk counts into piece counts. Pieces are spelled as the base's tokens are."""
    if script != ANY_SCRIPT:
        table = table.filter(pl.col("piece").str.contains(unicode_scripts.pattern(script)))
    # Asking the base about each word is slow. If it only marks a word of all their letters, it only marks any.
    is_word, tables = table["piece"].str.contains(r"^ ?\p{Lo}+$"), []
    points = np.flatnonzero(np.bincount(string_arrays.code_points(table["piece"].filter(is_word))[0]))
    probe = "".join(map(chr, points)).lstrip(" ") * 2
    for space in ("", " "):
        is_alike, pieces = is_word & (table["piece"].str.starts_with(" ") == bool(space)), _split(base, space + probe)
        in_bytes = len(pieces) == 1 and pieces[0].endswith(bytelevel.spell(probe.encode()))
        if probe and len(pieces) == 1 and (in_bytes or pieces[0].endswith(probe)):
            words = table["piece"].filter(is_alike).str.strip_prefix(space)
            spelled = pl.Series(map(bytelevel.spell, words.cast(pl.Binary)), dtype=pl.String) if in_bytes else words
            mark = pieces[0][: -len(probe.encode() if in_bytes else probe)]
            tables.append(table.filter(is_alike).with_columns(piece=mark + spelled))
            table, is_word = table.filter(~is_alike), is_word.filter(~is_alike)
    others: Counter[str] = Counter()
    for chunk, count in table.iter_rows():
        for piece in _split(base, chunk):
            others[piece] += count
    return counts.total([*tables, pl.DataFrame({"piece": list(others), "count": list(others.values())}, counts.SCHEMA)])


def _split(base: Tokenizer, chunk: str) -> list[str]:
    """A chunk that starts with a space follows a word, and some bases treat the start of a text differently."""
    if not chunk.startswith(" "):
        return _pieces(base, chunk)
    rest, result = sum(map(len, _pieces(base, "a"))), []
    for piece in _pieces(base, "a" + chunk):
        result.append(piece[rest:])
        rest = max(rest - len(piece), 0)
    return list(filter(None, result))


def _pieces(base: Tokenizer, text: str) -> list[str]:
    normalized = base.normalizer.normalize_str(text) if base.normalizer else text
    return (
        [piece for piece, _ in base.pre_tokenizer.pre_tokenize_str(normalized)] if base.pre_tokenizer else [normalized]
    )
