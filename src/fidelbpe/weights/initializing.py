"""Calibrating the rows that new tokens start from, and measuring them against the alternatives."""

import itertools
import math
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fidelbpe.weights import building, calibration, scoring, texts, writing
from fidelbpe.weights.building import Loaded
from fidelbpe.weights.model_card import CALIBRATED, MEAN_OF_PIECES, UNIGRAM_TABLE
from fidelbpe.weights.probing import Probe, Readings
from fidelbpe.weights.rows import Change
from fidelbpe.weights.texts import Text

_ROUNDS = 3
_PASSAGES_PER_ROUND = 64
# A fit on few states holds only on those, so the model writes more text in other languages itself.
_CONTINUATIONS_PER_PASSAGE = 2
_CONTINUATION_TOKENS = 48
# A chat model meets other languages between its special tokens too, so some passages are also made into short chats.
_PASSAGES_PER_CHAT = 6
_QUESTION_CHARACTERS = 80
_ANSWER_CHARACTERS = 120

_WORD_MARKS = ("Ġ", "▁", "##")
# These are added to every token's count, so that no token is impossible.
_CALIBRATION_SMOOTHING = 0.5
_UNIGRAM_SMOOTHING = 0.05

# Each step's part in the time that calibration takes.
_MEASURING_WORK = 2
_OTHER_LANGUAGES_WORK = 7
_ROUND_WORK = 3
WORK = 2 * _MEASURING_WORK + _OTHER_LANGUAGES_WORK + _ROUNDS * _ROUND_WORK


@dataclass(frozen=True)
class Calibration:
    fitted: dict[str, torch.Tensor]  # As `FittedRows`.
    bits_per_byte: dict[str, dict[str, float]]  # By method and then by text.


def calibrate(
    change: Change,
    *,
    tokenizer: Any,
    base_tokenizer: Any,
    training: Sequence[str],
    measured: Sequence[Text],
    advance: Callable[[int], None],
) -> Calibration | None:
    """None if the model has no head whose rows can be fitted. `advance` is told of each part of WORK that is done."""
    # The model is loaded from a folder with the mean of pieces, since resizing it in memory may tie its head.
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as folder:
        writing.write_weights(change, {}, Path(folder), as_links=True)
        loaded = building.load(Path(folder), to_run=True)
        if loaded.kind == "encoder":
            return None
        calibrator = _Calibrator(change, loaded, tokenizer, advance)
        if not calibrator.can_fit():
            return None

        counts = Counter(scoring.token_ids(tokenizer, training))
        figures = {MEAN_OF_PIECES: scoring.scores(loaded, tokenizer, measured).bits_per_byte}
        figures[UNIGRAM_TABLE] = {text.name: _unigram_bits(tokenizer, counts, text.passages) for text in measured}
        advance(_MEASURING_WORK)
        fitted = calibrator.fit(counts, training=training, base_tokenizer=base_tokenizer)
        figures[CALIBRATED] = scoring.scores(loaded, tokenizer, measured).bits_per_byte
        advance(_MEASURING_WORK)
        return Calibration(fitted, figures)


class _Calibrator:
    """Holds the loaded model, to try rows for the new tokens in it."""

    def __init__(self, change: Change, loaded: Loaded, tokenizer: Any, advance: Callable[[int], None]) -> None:
        self._change = change
        self._loaded = loaded
        self._tokenizer = tokenizer
        self._advance = advance
        # New padding is fitted along with the new tokens, as if it were the rarest of them.
        has_new_padding = change.row_count > change.layout.rows
        end = change.row_count if has_new_padding else change.token_map.size
        self._new_ids = range(change.token_map.base_size, end)
        self._probe = Probe(loaded.model, loaded.kind, old_size=self._new_ids.start)

        # The head is known by its values, so neither its name nor what the config says of tying can mislead.
        self._head = loaded.model.get_output_embeddings().weight
        self._head_names = [name for name in change.layout.axes if self._is_the_head(change.old_rows(name))]
        self._bias_names = [name for name in change.layout.axes if change.old_rows(name)[0].numel() == 1]

    def _is_the_head(self, rows: torch.Tensor) -> bool:
        count = min(self._new_ids.start, len(rows))
        head_rows = self._head[:count]
        return rows[:count].shape == head_rows.shape and rows[:count].to(head_rows).equal(head_rows)

    def can_fit(self) -> bool:
        trial = self._probe.read(self._tokenizer, texts.other_languages_to_fit_on()[:1])
        return bool(self._head_names) and trial.states.numel() > 0

    def fit(self, counts: Counter[int], *, training: Sequence[str], base_tokenizer: Any) -> dict[str, torch.Tensor]:
        """Fit the output rows, and leave them in the model.

        In a tied model the output rows are the input rows too, so installing a fit changes the states that it was
        fitted to. A few rounds of reading and fitting settle that.
        """
        new_tokens = self._new_tokens(counts)
        other_readings = self._read_other_languages(base_tokenizer)
        self._advance(_OTHER_LANGUAGES_WORK)

        stored_dtype = self._change.old_rows(self._head_names[0]).dtype
        is_tied = self._is_the_head(self._loaded.model.get_input_embeddings().weight)
        corpus_readings: list[Readings] = []
        for round_number in range(_ROUNDS):
            if round_number == 1 and is_tied:
                # Round 0 was read with the mean of pieces as input rows, so its states are no longer typical.
                corpus_readings.clear()
            passages = _passages_of_round(training, round_number)
            corpus_readings.append(self._probe.read(self._tokenizer, passages, vary_start=True))
            rows = calibration.fit(new_tokens, corpus=corpus_readings, other_languages=other_readings).to(stored_dtype)
            self._install(rows)
            self._advance(_ROUND_WORK)

        fitted = dict.fromkeys(self._head_names, rows)
        for name in self._bias_names:
            fitted[name] = torch.zeros(len(rows), *self._change.old_rows(name).shape[1:])
        return fitted

    def _new_tokens(self, counts: Counter[int]) -> calibration.NewTokens:
        smoothed_counts = [counts[token_id] + _CALIBRATION_SMOOTHING for token_id in self._new_ids]
        spellings = self._tokenizer.convert_ids_to_tokens(list(self._new_ids))  # None for padding.
        has_word_mark = [(spelling or "").startswith(_WORD_MARKS) for spelling in spellings]
        return calibration.NewTokens(
            first_id=self._new_ids.start,
            mean_of_pieces=self._head[self._new_ids.start : self._new_ids.stop].detach().float().cpu().clone(),
            counts=torch.tensor(smoothed_counts),
            has_word_mark=torch.tensor(has_word_mark, dtype=torch.float32),
        )

    def _read_other_languages(self, base_tokenizer: Any) -> Readings:
        passages = [passage for passage in texts.other_languages_to_fit_on() if not self._is_for_new_tokens(passage)]
        prompts = passages * _CONTINUATIONS_PER_PASSAGE
        continuations = self._probe.continuations(base_tokenizer, prompts, max_new_tokens=_CONTINUATION_TOKENS)
        chats = self._as_chats(passages)
        return self._probe.read(self._tokenizer, passages + continuations + chats, vary_start=True)

    def _is_for_new_tokens(self, passage: str) -> bool:
        """The corpus may be in one of the languages that come with fidelbpe."""
        ids = self._tokenizer.encode(passage, add_special_tokens=False)
        return texts.is_mostly_new(ids, first_new_id=self._new_ids.start)

    def _as_chats(self, passages: list[str]) -> list[str]:
        """A few pairs of neighbouring passages, each as a question and its answer. The model's template is not used."""
        if self._loaded.kind != "causal":
            return []
        start = self._tokenizer.bos_token or ""
        end = self._tokenizer.eos_token or ""
        questions = passages[::_PASSAGES_PER_CHAT]
        answers = passages[1::_PASSAGES_PER_CHAT]
        chats = []
        for question, answer in zip(questions, answers, strict=False):
            asking = f"{start}user\n{question[:_QUESTION_CHARACTERS]}{end}\n"
            answering = f"{start}assistant\n{answer[:_ANSWER_CHARACTERS]}{end}\n"
            chats.append(asking + answering)
        return chats

    @torch.no_grad()
    def _install(self, rows: torch.Tensor) -> None:
        """Put the rows wherever the loaded model has its head. The fit assumes that new tokens have no bias."""
        new_ids = slice(self._new_ids.start, self._new_ids.stop)
        bias_shapes = ((self._change.row_count,), (1, self._change.row_count))
        stored_biases = [self._change.old_rows(name).reshape(-1)[: new_ids.start] for name in self._bias_names]
        for tensor in self._loaded.model.state_dict().values():
            if tensor.shape == self._head.shape and self._is_the_head(tensor):
                tensor[new_ids] = rows.to(tensor)
            elif tensor.shape in bias_shapes:
                bias = tensor.view(-1)
                if any(stored.to(bias).equal(bias[: len(stored)]) for stored in stored_biases):
                    bias[new_ids] = 0


def _unigram_bits(tokenizer: Any, counts: Counter[int], passages: Sequence[str]) -> float:
    """The bits per byte that the corpus's token frequencies reach alone, with no model."""
    total = counts.total() + _UNIGRAM_SMOOTHING * len(tokenizer)
    bits = 0.0
    for token_id in scoring.token_ids(tokenizer, passages):
        probability = (counts[token_id] + _UNIGRAM_SMOOTHING) / total
        bits -= math.log2(probability)
    text_bytes = sum(len(passage.encode()) for passage in passages)
    return round(bits / text_bytes, scoring.DECIMALS)


def _passages_of_round(training: Sequence[str], round_number: int) -> list[str]:
    """Each round takes the next passages, and a small corpus is gone through again."""
    start = round_number * _PASSAGES_PER_ROUND
    endless_passages = itertools.cycle(training)
    passages = itertools.islice(endless_passages, start, start + _PASSAGES_PER_ROUND)
    return list(passages)
