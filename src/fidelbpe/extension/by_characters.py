"""Extending the tokenizers whose tokens are made of characters: SentencePiece's BPE, Unigram and WordPiece.

All three get the corpus's letters first. BPE then goes on from its own merges. The other two have no merges, so BPE is
learned afresh on the corpus, and they take those of its tokens that they lack.
"""

import math
from collections.abc import Callable, Container, Iterable

import numpy as np
import polars as pl

from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.errors import InputError
from fidelbpe.extension import appending
from fidelbpe.extension.appending import ANY_SCRIPT, OnlyNewTokens
from fidelbpe.storage.versioned import Json
from fidelbpe.text import geez, string_arrays, unicode_scripts

_WORD_START = "▁"
# A new token's score is kept this far above that of its best split, so that it is reachable.
_LEAD = 0.01


def extend_bpe(document: Json, script: str, training: Training) -> Trained:
    ids, words, model = appending.ids_of(document), training.words(), document["model"]
    add = training.size - len(ids)
    letters = _missing(_letters(words, script), lambda letter: [letter], ids, add, model["byte_fallback"])
    first = max(ids.values()) + 1
    symbols = ids | {letter: number for number, letter in enumerate(letters, first)}
    vocabulary = OnlyNewTokens(appending.tokens_of(symbols, str.encode), script)
    pieces = characters.as_ids(words, {token: number for token, number in symbols.items() if len(token) == 1})
    pieces = pieces.merged(appending.merges_of(document))
    usage = training.journal.run("characters", vocabulary, pieces, first + add, training.min_count)
    merges = [(left.decode(), right.decode()) for left, right in vocabulary.exported_merges()]
    new = [*letters, *map("".join, merges)]
    return appending.with_tokens(document, new, usage[first:], training, merges=merges)


def extend_unigram(document: Json, script: str, training: Training) -> Trained:
    words, old = training.words(), dict(map(tuple, document["model"]["vocab"]))
    add, letters = training.size - len(appending.ids_of(document)), _letters(words, script)
    missing = _missing(letters, lambda letter: [letter], old, add, document["model"].get("byte_fallback", False))
    usage = _learn_afresh(words, letters, script, lambda token: token not in old, add - len(missing), training)
    new = [*missing, *(token for token in usage if len(token) > 1 and token not in old)]
    # The lowest score also sets what an unknown character costs, in any script, so none goes below it.
    scores, lowest, total = dict(old), min(old.values()), sum(usage.values()) + 1
    for number, token in enumerate(sorted(new, key=len)):
        own = max(math.log((usage.get(token, 0) + training.unit) / (total + training.unit)), lowest)
        # Libraries break ties differently, so each score gets a small part of its own.
        scores[token] = float(np.float32(max(own, _best_split(token, scores) + _LEAD) + number * math.pi % 1 * _LEAD))
    counts = np.array([usage.get(token, 0) for token in new])
    return appending.with_tokens(document, new, counts, training, scores=[scores[token] for token in new])


def extend_wordpiece(document: Json, script: str, training: Training) -> Trained:
    """One unknown letter makes a whole word unknown, so each letter is added both as a start and as a continuation."""
    ids, prefix = appending.ids_of(document), document["model"]["continuing_subword_prefix"]
    words = training.words().with_columns(piece=_WORD_START + pl.col("piece"))
    add, letters = training.size - len(ids), _letters(words, script)

    def spelled(token: str) -> str:
        return token[1:] if token.startswith(_WORD_START) else prefix + token

    def is_new(token: str) -> bool:
        return len(token.removeprefix(_WORD_START)) > 1 and spelled(token) not in ids

    missing = _missing(letters, lambda letter: [letter, prefix + letter], ids, add, can_spell_any=False)
    # Multilingual BERT has no curly quotes. They belong to no script, so this is the one change outside the corpus's.
    used = words["piece"].str.extract(r"^▁(\p{P})$").drop_nulls().sort()
    if marks := [mark for mark in used if mark not in ids and mark not in letters][: add - len(missing)]:
        training.notes.append(f"The base read {' '.join(marks)} as unknown. These marks now have ids, in any language.")
        missing += marks
    usage = _learn_afresh(words, letters, script, is_new, add - len(missing), training)
    new, counts = (
        [*missing, *map(spelled, filter(is_new, usage))],
        {spelled(one): count for one, count in usage.items()},
    )
    return appending.with_tokens(document, new, np.array([counts.get(token, 0) for token in new]), training)


def _letters(words: pl.DataFrame, script: str) -> dict[str, bool]:
    """The script's characters, the most frequent first, and whether each is in the corpus.

    Held-out and future text will have rarer ones, so the rest of the Ethiopic block follows.
    """
    points, offsets = string_arrays.code_points(words["piece"])
    frequency = np.bincount(points, np.repeat(words["count"].to_numpy(), np.diff(offsets)))
    seen = pl.Series(
        [chr(point) for point in np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency)]], dtype=pl.String
    )
    seen = seen.filter(seen.str.contains(r"[^\s▁]" if script == ANY_SCRIPT else unicode_scripts.pattern(script)))
    rest = geez.MAIN_BLOCK if seen.is_in(geez.MAIN_BLOCK).any() else []
    return dict.fromkeys(seen, True) | {letter: False for letter in rest if letter not in set(seen)}


def _missing(
    letters: dict[str, bool], forms: Callable[[str], list[str]], old: Container[str], add: int, can_spell_any: bool
) -> list[str]:
    """The tokens for letters that the base lacks. With byte fallback, it can do without some."""

    def lacking(some: Iterable[str]) -> list[str]:
        return [form for letter in some for form in forms(letter) if form not in old]

    needed, every = lacking(letter for letter, is_seen in letters.items() if is_seen), lacking(letters)
    if len(needed) > add and not can_spell_any:
        raise InputError(
            f"The base lacks {len(needed):,} tokens for the corpus's letters alone. Add at least that many."
        )
    return every if 2 * len(every) <= add else needed[:add]


def _learn_afresh(
    words: pl.DataFrame,
    letters: Iterable[str],
    script: str,
    is_new: Callable[[str], bool],
    add: int,
    training: Training,
) -> dict[str, int]:
    """BPE over these letters until `add` of its merges are new. Returns each token and how often it occurs."""
    symbols = {letter: number for number, letter in enumerate([_WORD_START, *letters])}
    vocabulary, pieces = (
        OnlyNewTokens([letter.encode() for letter in symbols], script),
        characters.as_ids(words, symbols),
    )
    usage, rounds = pieces.usage(len(symbols)), 0
    while add:
        known, rounds = len(vocabulary.merges), rounds + 1
        usage = training.journal.run(f"round {rounds}", vocabulary, pieces, len(vocabulary) + add, training.min_count)
        merges = vocabulary.merges[known:]
        pieces = pieces.merged(merges)
        add = add - sum(is_new(vocabulary.tokens[merged].decode()) for _, _, merged in merges) if merges else 0
    return {token.decode(): int(count) for token, count in zip(vocabulary.tokens, usage, strict=True)}


def _best_split(token: str, scores: dict[str, float]) -> float:
    """The highest score of the token's text in two or more other tokens."""
    best = [0.0]
    for end in range(1, len(token) + 1):
        starts = range(end == len(token), end)
        best.append(max((best[at] + scores.get(token[at:end], -math.inf) for at in starts), default=-math.inf))
    return best[-1]
