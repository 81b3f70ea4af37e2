"""The families of tokenizer that can be extended, and how each learns its new tokens.

- Byte-level BPE, as in GPT-2, Llama 3 and Qwen, goes on from its own merges.
- BPE over characters, as in SentencePiece, first gets the corpus's letters, and then does the same.
- Unigram and WordPiece get the letters too, but have no merges to go on from. So BPE is learned afresh on the corpus,
  and they take those of its tokens that they lack.
"""

import json
import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe import encoder
from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.errors import InputError
from fidelbpe.extension import appending, growing
from fidelbpe.extension.appending import ANY_SCRIPT, ExtendedVocabulary
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, geez, unicode_scripts
from fidelbpe.tokenizer.backends import SPACE_MARK

# A guess at how far merging will shrink the corpus. It affects only the learner's speed.
_BYTES_PER_TOKEN = 9
# Unigram picks a token only if it scores more than any split of it, so a new token's score leads by this much.
_SCORE_LEAD = 0.01


def check(document: Json, tokenizer_config: bytes) -> None:
    """Refuse a base that can't be extended, and say why."""
    if _is_whisper(document, tokenizer_config):
        raise InputError(
            "Whisper reads every id after its special tokens as a timestamp, so new tokens would vanish from its "
            "transcripts, and making room before them would move ids that the model has learned. Its byte-level "
            "tokenizer can spell any script, so fine-tune it as it is."
        )

    model = document["model"]
    if model["type"] == "BPE":
        if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
            raise InputError("it is a BPE model that marks the parts of words, as CLIP's does.")
        return

    if appending.is_byte_level(document):
        raise InputError(f"it is a byte-level {model['type']} model. BPE, Unigram and WordPiece can be.")
    if model["type"] not in ("Unigram", "WordPiece"):
        raise InputError(f"it is a {model['type']} model. BPE, Unigram and WordPiece can be.")
    takes_raw_text = not document["pre_tokenizer"] and not document["normalizer"]
    if model["type"] == "Unigram" and takes_raw_text:
        raise InputError(
            "a `compact` tokenizer is chosen as a whole, and can't grow. Train it afresh, or use another recipe."
        )


def _is_whisper(document: Json, tokenizer_config: bytes) -> bool:
    added_tokens = {token["content"] for token in document["added_tokens"]}
    return b"WhisperTokenizer" in tokenizer_config or "<|notimestamps|>" in added_tokens


def extend(base: Tokenizer, script: str, training: Training) -> Trained:
    """Add tokens to a base that has passed `check`, until it has `training.size` of them."""
    document = json.loads(base.to_str())
    origin = growing.origin_of(document)
    if origin is not None:
        return growing.grow(document, origin, script, training)
    if appending.is_byte_level(document):
        return _extend_byte_level_bpe(document, script, training)
    if document["model"]["type"] == "BPE":
        return _extend_character_bpe(document, script, training)
    if document["model"]["type"] == "Unigram":
        return _extend_unigram(document, script, training)
    return _extend_wordpiece(document, script, training)


def _extend_byte_level_bpe(document: Json, script: str, training: Training) -> Trained:
    model = document["model"]
    ids = appending.ids_of(document)
    add = training.size - len(ids)

    words = training.words()
    if model["ignore_merges"]:
        # Such a base takes a word that is in its vocabulary whole, so no merge would ever apply to that word.
        is_one_token = pl.col("piece").is_in(list(model["vocab"]))
        words = words.filter(~is_one_token)
    pieces = _encoded_by_base(words, ids, document)

    tokens = appending.tokens_by_id(ids, as_bytes=bytelevel.unspell)
    vocabulary = ExtendedVocabulary(tokens, script)
    size = len(vocabulary) + add
    training.merge("bytes", vocabulary, pieces, size=size, symbols_per_token=_BYTES_PER_TOKEN)
    return appending.with_byte_level_merges(document, vocabulary, training)


def _extend_character_bpe(document: Json, script: str, training: Training) -> Trained:
    ids = appending.ids_of(document)
    add = training.size - len(ids)
    first_new_id = appending.next_id(ids)

    words = training.words()
    alphabet = _alphabet_of(words, script)
    new_letters = _letter_tokens(alphabet, ids, add=add, has_byte_fallback=document["model"]["byte_fallback"])
    # The letters get their ids first, so that the words can be spelled with them.
    for token_id, letter in enumerate(new_letters, start=first_new_id):
        ids[letter] = token_id
    pieces = _encoded_by_base(words, ids, document)

    tokens = appending.tokens_by_id(ids, as_bytes=str.encode)
    vocabulary = ExtendedVocabulary(tokens, script)
    size = first_new_id + add
    training.merge("characters", vocabulary, pieces, size=size)

    merges = [(left.decode(), right.decode()) for left, right in vocabulary.exported_merges()]
    merged_tokens = [left + right for left, right in merges]
    new_tokens = new_letters + merged_tokens
    return appending.with_tokens(document, new_tokens, training, merges=merges)


def _encoded_by_base(words: pl.DataFrame, ids: dict[str, int], document: Json) -> Sequences:
    """The words after all of the base's merges, which is where new merges take over."""
    character_ids = {token: token_id for token, token_id in ids.items() if len(token) == 1}
    unmerged = characters.as_ids(words, character_ids)
    return unmerged.merged(encoder.merges_of(document))


def _extend_unigram(document: Json, script: str, training: Training) -> Trained:
    model = document["model"]
    old_scores = dict(model["vocab"])
    tokens_to_add = training.size - len(appending.ids_of(document))

    def is_new(token: str) -> bool:
        """Single letters don't count, since `_letter_tokens` adds those."""
        return len(token) > 1 and token not in old_scores

    words = training.words()
    alphabet = _alphabet_of(words, script)
    has_byte_fallback = model.get("byte_fallback", False)
    new_tokens = _letter_tokens(alphabet, old_scores.keys(), add=tokens_to_add, has_byte_fallback=has_byte_fallback)
    room_left = tokens_to_add - len(new_tokens)
    usage = _learn_afresh(words, alphabet, script, training, add=room_left, is_new=is_new)
    new_tokens += [token for token in usage if is_new(token)]

    one_occurrence = training.unit
    scores = _unigram_scores(new_tokens, old_scores, usage, smoothing=one_occurrence)
    return appending.with_tokens(document, new_tokens, training, scores=scores)


def _unigram_scores(
    new_tokens: list[str], old_scores: dict[str, float], usage: dict[str, int], *, smoothing: int
) -> list[float]:
    """Each new token's log probability in the corpus, raised where Unigram would otherwise never pick the token."""
    # The lowest score also sets what an unknown character costs, in any script, so no new score goes below it.
    lowest_score = min(old_scores.values())
    # `smoothing` is added to each count, so that none is 0. The 1 keeps each probability below certainty.
    total = sum(usage.values()) + 1 + smoothing
    scores = dict(old_scores)
    # A token must beat the shorter tokens that spell it, so those are scored first.
    for rank, token in enumerate(sorted(new_tokens, key=len)):
        probability = (usage.get(token, 0) + smoothing) / total
        least_to_be_picked = _best_split_score(token, scores) + _SCORE_LEAD
        score = max(math.log(probability), lowest_score, least_to_be_picked)
        # Libraries break ties differently, so avoid ties. No two multiples of pi have the same fractional part.
        unique_fraction = (rank * math.pi) % 1
        tie_breaker = unique_fraction * _SCORE_LEAD
        # A SentencePiece model holds 32-bit scores, and tokenizer.json must have the same ones.
        scores[token] = float(np.float32(score + tie_breaker))
    return [scores[token] for token in new_tokens]


def _best_split_score(token: str, scores: dict[str, float]) -> float:
    """The highest total score of two or more tokens that spell this one."""
    # best_up_to[n] is the best score that spells the first n characters, or -inf while there is no way to.
    best_up_to = [0.0] + [-math.inf] * len(token)
    for end in range(1, len(token) + 1):
        for start in range(end):
            part = token[start:end]
            if part in scores and part != token:
                best_up_to[end] = max(best_up_to[end], best_up_to[start] + scores[part])
    return best_up_to[-1]


def _extend_wordpiece(document: Json, script: str, training: Training) -> Trained:
    ids = appending.ids_of(document)
    add = training.size - len(ids)
    continuation = document["model"]["continuing_subword_prefix"]

    def as_wordpiece(token: str) -> str:
        """BPE learns with a mark on the start of a word, and WordPiece marks the rest: "▁a", "b" are "a", "##b"."""
        if token.startswith(SPACE_MARK):
            return token.removeprefix(SPACE_MARK)
        return continuation + token

    def is_new(token: str) -> bool:
        letters = token.removeprefix(SPACE_MARK)
        return len(letters) > 1 and as_wordpiece(token) not in ids

    with_start_mark = SPACE_MARK + pl.col("piece")
    words = training.words().with_columns(piece=with_start_mark)
    alphabet = _alphabet_of(words, script)
    # One unknown letter makes its whole word unknown, so each is added both as a start and as a continuation.
    new_tokens = _letter_tokens(alphabet, ids, add=add, has_byte_fallback=False, prefixes=("", continuation))

    # Multilingual BERT has no curly quotes, for example. Punctuation belongs to no script, so this is the one change
    # that reaches text in other scripts.
    marks = _unknown_punctuation(words, known={*ids, *alphabet.letters})
    ids_left = add - len(new_tokens)
    marks = marks[:ids_left]
    if marks:
        training.notes.append(f"The base read {' '.join(marks)} as unknown. These marks now have ids, in any language.")
        new_tokens += marks

    usage = _learn_afresh(words, alphabet, script, training, add=add - len(new_tokens), is_new=is_new)
    new_tokens += [as_wordpiece(token) for token in usage if is_new(token)]
    return appending.with_tokens(document, new_tokens, training)


def _unknown_punctuation(words: pl.DataFrame, *, known: Container[str]) -> list[str]:
    """The corpus's punctuation marks that are not among the known tokens."""
    # BERT's splitting rule makes a word of each mark: "▁«" → "«", and any other word → null.
    mark_of_each_word = words["piece"].str.extract(rf"^{SPACE_MARK}(\p{{P}})$")
    marks = mark_of_each_word.drop_nulls().sort()
    return [mark for mark in marks if mark not in known]


class _Alphabet(NamedTuple):
    seen: list[str]  # The script's letters in the corpus, the most frequent first.
    unseen: list[str]  # The rest of the Ethiopic block, since future text will have letters that the corpus lacks.

    @property
    def letters(self) -> list[str]:
        return self.seen + self.unseen


def _alphabet_of(words: pl.DataFrame, script: str) -> _Alphabet:
    corpus_characters = _characters_by_frequency(words)
    letter_pattern = rf"[^\s{SPACE_MARK}]" if script == ANY_SCRIPT else unicode_scripts.pattern(script)
    is_letter = corpus_characters.str.contains(letter_pattern)
    seen = corpus_characters.filter(is_letter).to_list()

    seen_ethiopic = set(seen).intersection(geez.MAIN_BLOCK)
    if not seen_ethiopic:
        return _Alphabet(seen=seen, unseen=[])
    unseen = [letter for letter in geez.MAIN_BLOCK if letter not in seen_ethiopic]
    return _Alphabet(seen=seen, unseen=unseen)


def _characters_by_frequency(words: pl.DataFrame) -> pl.Series:
    """The distinct characters of the words, the most frequent first."""
    frequency_of_code_point = characters.frequencies(words)
    most_frequent_first = np.argsort(-frequency_of_code_point, kind="stable")
    distinct_count = np.count_nonzero(frequency_of_code_point)
    characters_in_order = [chr(code_point) for code_point in most_frequent_first[:distinct_count]]
    return pl.Series(characters_in_order, dtype=pl.String)


def _letter_tokens(
    alphabet: _Alphabet,
    old_tokens: Container[str],
    *,
    add: int,
    has_byte_fallback: bool,
    prefixes: Sequence[str] = ("",),
) -> list[str]:
    """The tokens of one letter to add, at most `add` of them. With the prefixes "" and "##", ሀ gives "ሀ" and "##ሀ"."""

    def lacking(letters: list[str]) -> list[str]:
        tokens = []
        for letter in letters:
            for prefix in prefixes:
                if prefix + letter not in old_tokens:
                    tokens.append(prefix + letter)
        return tokens

    for_corpus = lacking(alphabet.seen)
    # A base with byte fallback can spell in bytes whichever letters get no token.
    if len(for_corpus) > add and not has_byte_fallback:
        raise InputError(
            f"The base lacks {len(for_corpus):,} tokens for the corpus's letters alone. Add at least that many."
        )
    # Unseen letters are worth adding only if that leaves half of the new ids for longer tokens.
    for_whole_alphabet = lacking(alphabet.letters)
    if len(for_whole_alphabet) <= add / 2:
        return for_whole_alphabet
    return for_corpus[:add]


def _learn_afresh(
    words: pl.DataFrame,
    alphabet: _Alphabet,
    script: str,
    training: Training,
    *,
    add: int,
    is_new: Callable[[str], bool],
) -> dict[str, int]:
    """Learn BPE over the alphabet until `add` of its merges are new. Return how often each of its tokens occurs."""
    symbols = [SPACE_MARK, *alphabet.letters]
    symbol_ids = {symbol: symbol_id for symbol_id, symbol in enumerate(symbols)}
    vocabulary = ExtendedVocabulary([symbol.encode() for symbol in symbol_ids], script)
    pieces = characters.as_ids(words, symbol_ids)
    usage = pieces.usage(len(symbol_ids))

    # A merge may make a token that the base has already. That one doesn't count, so another round learns more.
    still_to_add = add
    round_number = 0
    while still_to_add > 0:
        round_number += 1
        merges_before = len(vocabulary.merges)
        size = len(vocabulary) + still_to_add
        usage = training.merge(f"round {round_number}", vocabulary, pieces, size=size)
        merges = vocabulary.merges[merges_before:]
        if not merges:
            break
        pieces = pieces.merged(merges)
        for _left_id, _right_id, merged_id in merges:
            token = vocabulary.tokens[merged_id].decode()
            if is_new(token):
                still_to_add -= 1

    return {token.decode(): int(count) for token, count in zip(vocabulary.tokens, usage, strict=True)}
