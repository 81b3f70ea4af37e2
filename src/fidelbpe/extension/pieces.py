"""Counting a corpus in the pieces that another tokenizer's normalizer and splitting rule make of it."""

from collections import Counter

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe.count import counts
from fidelbpe.extension.appending import ANY_SCRIPT
from fidelbpe.text import bytelevel, string_arrays, unicode_scripts

# Letters that have no case, such as Ethiopic ones, with at most one space before them.
_PLAIN_WORD = r"^ ?\p{Lo}+$"
_ANY_WORD = "a"


def count_as_base(chunks: pl.DataFrame, base: Tokenizer, script: str) -> pl.DataFrame:
    """Turn chunk counts into piece counts. Pieces are spelled as the base's tokens are.

    Asking the base about each chunk is slow, and most chunks are plain words. So it is first asked about one trial
    word made of all their letters. If it keeps that word whole, it is taken to keep each of them whole.
    """
    if script != ANY_SCRIPT:
        has_script = pl.col("piece").str.contains(unicode_scripts.pattern(script))
        chunks = chunks.filter(has_script)
    is_word = chunks["piece"].str.contains(_PLAIN_WORD)
    has_space = chunks["piece"].str.starts_with(" ")
    trial_word = _trial_word(chunks["piece"].filter(is_word))

    # A base may treat a word differently after a space, so the words with one and those without are tried apart.
    group_of_space = {"": is_word & ~has_space, " ": is_word & has_space}
    tables = []
    is_uncounted = pl.repeat(True, len(chunks), eager=True)
    for space, is_in_group in group_of_space.items():
        trial_pieces = _split_chunk(base, space + trial_word)
        group = chunks.filter(is_in_group)
        words = group["piece"].str.strip_prefix(space)
        pieces = _spelled_like_trial(words, trial_word, trial_pieces)
        if pieces is not None:
            tables.append(group.with_columns(piece=pieces))
            is_uncounted = is_uncounted & ~is_in_group

    uncounted = chunks.filter(is_uncounted)
    tables.append(_split_one_by_one(uncounted, base))
    return counts.total(tables)


def _trial_word(words: pl.Series) -> str:
    """Every letter of the words, twice over, so that each letter occurs inside the word and not only at an end."""
    code_points, _offsets = string_arrays.code_points(words)
    count_of_code_point = np.bincount(code_points)
    distinct_code_points = np.flatnonzero(count_of_code_point)
    characters = "".join(chr(code_point) for code_point in distinct_code_points)
    letters = characters.lstrip(" ")  # The space that some words start with has the lowest code point.
    return letters + letters


def _spelled_like_trial(words: pl.Series, trial_word: str, trial_pieces: list[str]) -> pl.Series | None:
    """Each word as one piece, written as the base wrote the trial word: perhaps in bytes, perhaps after Ġ or ▁.

    None if the base did anything else to the trial word, such as splitting or normalizing it.
    """
    if not trial_word or len(trial_pieces) != 1:
        return None
    piece = trial_pieces[0]

    in_byte_alphabet = bytelevel.spell(trial_word.encode())
    if piece.endswith(in_byte_alphabet):
        mark = piece.removesuffix(in_byte_alphabet)
        spelled_words = map(bytelevel.spell, words.cast(pl.Binary))
        return mark + pl.Series(spelled_words, dtype=pl.String)
    if piece.endswith(trial_word):
        mark = piece.removesuffix(trial_word)
        return mark + words
    return None


def _split_one_by_one(chunks: pl.DataFrame, base: Tokenizer) -> pl.DataFrame:
    piece_counts: Counter[str] = Counter()
    for chunk, count in chunks.iter_rows():
        for piece in _split_chunk(base, chunk):
            piece_counts[piece] += count
    columns = {"piece": list(piece_counts), "count": list(piece_counts.values())}
    return pl.DataFrame(columns, schema=counts.SCHEMA)


def _split_chunk(base: Tokenizer, chunk: str) -> list[str]:
    if not chunk.startswith(" "):
        return _split_text(base, chunk)

    # This chunk followed a word, and some bases treat the start of a text differently. So put a word before it, and
    # then cut that word off the pieces: " ሰላም" → "a ሰላም" → "▁a", "▁ሰላም" → "▁ሰላም".
    word_pieces = _split_text(base, _ANY_WORD)
    characters_to_cut = len("".join(word_pieces))
    pieces = []
    for piece in _split_text(base, _ANY_WORD + chunk):
        if len(piece) > characters_to_cut:
            pieces.append(piece[characters_to_cut:])
        characters_to_cut = max(characters_to_cut - len(piece), 0)
    return pieces


def _split_text(base: Tokenizer, text: str) -> list[str]:
    if base.normalizer:
        text = base.normalizer.normalize_str(text)
    if not base.pre_tokenizer:
        return [text]
    return [piece for piece, _span in base.pre_tokenizer.pre_tokenize_str(text)]
