"""Choosing the rows that new tokens start from, and measuring them against the alternatives."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fidelbpe.errors import InputError
from fidelbpe.extension import stock_loading
from fidelbpe.extension.inheriting import NEW_TOKENS_FILE
from fidelbpe.weights import calibration, embeddings
from fidelbpe.weights.embeddings import EmbeddingLayout
from fidelbpe.weights.model_folder import ModelFolder
from fidelbpe.weights.probing import Probe, Readings

# The new tokens' rows, for each stored tensor that has a row for each token.
Rows = dict[str, torch.Tensor]

MEAN_OF_PIECES = "mean of pieces"
CALIBRATED = "calibrated"
_HELD_OUT = "held-out"

# Model-written passages in other languages. Every fourth is measured on, and the rest are fitted on.
_OTHER_LANGUAGES_FILE = Path(__file__).with_suffix(".txt")
_MEASURE_EVERY = 4
_MEASURED_HELD_OUT_PASSAGES = 40

_ROUNDS = 3
_PASSAGES_PER_ROUND = 64
# A fit on few states holds only on those, so the model writes more text in other languages itself.
_CONTINUATIONS_PER_PASSAGE = 2
_CONTINUATION_TOKENS = 48
# A chat model meets other languages inside its template too, so some passages are also made into short chats.
_PASSAGES_PER_CHAT = 6
_QUESTION_CHARACTERS = 80
_ANSWER_CHARACTERS = 120

_WORD_MARKS = ("Ġ", "▁", "##")
# These are added to every token's count, so that no token is impossible.
_CALIBRATION_SMOOTHING = 0.5
_UNIGRAM_SMOOTHING = 0.05
_DECIMALS = 4


@dataclass(frozen=True)
class StartingRows:
    first_new_id: int
    rows: Rows
    method: str
    bits_per_byte: dict[str, dict[str, float]]  # By method and then by text. Empty if the model was not run.


def initialize(
    folder: ModelFolder,
    release: Mapping[str, bytes],
    *,
    training: Sequence[str],
    held_out: Sequence[str],
    calibrate: bool,
) -> StartingRows:
    """The rows that the new tokens start from.

    `release` has the extended tokenizer's files. `training` and `held_out` are passages of about a sentence.
    """
    layout = embeddings.layout_of(folder)
    tokenizer = stock_loading.auto_tokenizer(release)
    old_ids_by_new_id = json.loads(release[NEW_TOKENS_FILE])["old_ids"]
    first_new_id = min(int(new_id) for new_id in old_ids_by_new_id)
    if first_new_id > layout.rows:
        raise InputError(
            f"The base's tokenizer has {first_new_id:,} tokens, and its model has rows for only {layout.rows:,}."
        )

    pieces = list(old_ids_by_new_id.values())
    mean_rows = {}
    for name in layout.stored_roles:
        mean_rows[name] = embeddings.mean_of_pieces(folder.tensor(name), pieces, unknown_id=tokenizer.unk_token_id)
    if not calibrate or not layout.has_head:
        return StartingRows(first_new_id, rows=mean_rows, method=MEAN_OF_PIECES, bits_per_byte={})

    new_ids = range(first_new_id, first_new_id + len(pieces))
    calibrator = _Calibrator(folder, layout, tokenizer, new_ids=new_ids)
    return calibrator.best_rows(mean_rows, training=training, held_out=held_out[:_MEASURED_HELD_OUT_PASSAGES])


class _Calibrator:
    """Holds the loaded model, to try rows for the new tokens in it."""

    def __init__(self, folder: ModelFolder, layout: EmbeddingLayout, tokenizer: Any, *, new_ids: range) -> None:
        self._layout = layout
        self._tokenizer = tokenizer
        self._new_ids = new_ids
        self._model = _load_model(folder, layout)
        self._probe = Probe(self._model, layout.kind, old_size=new_ids.start)
        transformers = stock_loading.quiet_transformers()
        self._old_tokenizer = transformers.AutoTokenizer.from_pretrained(folder.path, trust_remote_code=False)
        self._head_name = layout.stored_names("output")[0]
        self._stored_dtype = folder.tensor(self._head_name).dtype

    def best_rows(self, mean_rows: Rows, *, training: Sequence[str], held_out: Sequence[str]) -> StartingRows:
        """The calibrated rows if they predict the held-out text better than the mean of pieces does."""
        others_to_measure, others_to_fit = _other_languages()
        texts = {_HELD_OUT: held_out, "other languages": others_to_measure}
        counts = Counter(self._token_ids(training))

        # Each measurement is of the model as it then stands, so the base's comes before any row is added.
        figures = {"base": self._measure(self._old_tokenizer, texts)}

        size = max(self._layout.rows, self._new_ids.stop)
        self._model.resize_token_embeddings(size, mean_resizing=False)
        self._install(mean_rows)
        figures[MEAN_OF_PIECES] = self._measure(self._tokenizer, texts)

        figures["unigram table"] = {name: self._unigram_bits(counts, passages) for name, passages in texts.items()}

        calibrated_rows = self._calibrate(mean_rows, counts, training=training, other_languages=others_to_fit)
        figures[CALIBRATED] = self._measure(self._tokenizer, texts)

        first_new_id = self._new_ids.start
        if figures[CALIBRATED][_HELD_OUT] < figures[MEAN_OF_PIECES][_HELD_OUT]:
            return StartingRows(first_new_id, rows=calibrated_rows, method=CALIBRATED, bits_per_byte=figures)
        return StartingRows(first_new_id, rows=mean_rows, method=MEAN_OF_PIECES, bits_per_byte=figures)

    def _calibrate(
        self, mean_rows: Rows, counts: Counter[int], *, training: Sequence[str], other_languages: list[str]
    ) -> Rows:
        """Fit the output rows, and leave them in the model.

        In a tied model the output rows are the input rows too, so installing a fit changes the states that it was
        fitted to. A few rounds of reading and fitting settle that.
        """
        new_tokens = self._new_tokens(mean_rows, counts)
        other_readings = self._read_other_languages(other_languages)

        rows = dict(mean_rows)
        # The fit assumes that a logit comes from the row alone, so the new tokens get no bias.
        for name in self._layout.stored_names("bias"):
            rows[name] = torch.zeros(len(self._new_ids))

        corpus_readings: list[Readings] = []
        for round_number in range(_ROUNDS):
            if round_number == 1 and self._layout.is_tied:
                # Round 0 was read with the mean of pieces as input rows, so its states are no longer typical.
                corpus_readings.clear()
            passages = _passages_of_round(training, round_number)
            corpus_readings.append(self._probe.read(self._tokenizer, passages, vary_start=True))
            fitted = calibration.fit(new_tokens, corpus=corpus_readings, other_languages=other_readings)
            for name in self._layout.stored_names("output"):
                rows[name] = fitted.to(self._stored_dtype)
            self._install(rows)
        return rows

    def _new_tokens(self, mean_rows: Rows, counts: Counter[int]) -> calibration.NewTokens:
        smoothed_counts = [counts[token_id] + _CALIBRATION_SMOOTHING for token_id in self._new_ids]
        spellings = self._tokenizer.convert_ids_to_tokens(list(self._new_ids))
        has_word_mark = [spelling.startswith(_WORD_MARKS) for spelling in spellings]
        return calibration.NewTokens(
            first_id=self._new_ids.start,
            mean_of_pieces=mean_rows[self._head_name],
            counts=torch.tensor(smoothed_counts),
            has_word_mark=torch.tensor(has_word_mark, dtype=torch.float32),
        )

    def _read_other_languages(self, passages: list[str]) -> Readings:
        prompts = passages * _CONTINUATIONS_PER_PASSAGE
        continuations = self._probe.continuations(self._old_tokenizer, prompts, max_new_tokens=_CONTINUATION_TOKENS)
        chats = self._as_chats(passages)
        return self._probe.read(self._tokenizer, passages + continuations + chats, vary_start=True)

    def _as_chats(self, passages: list[str]) -> list[str]:
        """A few pairs of neighbouring passages, each as a question and its answer in the model's chat template."""
        has_chat_template = isinstance(self._tokenizer.chat_template, str)
        if self._layout.kind != "causal" or not has_chat_template:
            return []
        questions = passages[::_PASSAGES_PER_CHAT]
        answers = passages[1::_PASSAGES_PER_CHAT]
        chats = []
        for question, answer in zip(questions, answers, strict=False):
            messages = [
                {"role": "user", "content": question[:_QUESTION_CHARACTERS]},
                {"role": "assistant", "content": answer[:_ANSWER_CHARACTERS]},
            ]
            chats.append(self._tokenizer.apply_chat_template(messages, tokenize=False))
        return chats

    @torch.no_grad()
    def _install(self, rows: Rows) -> None:
        """Put the rows into the loaded model."""
        tensors = self._model.state_dict(keep_vars=True)
        for loaded_name, role in self._layout.loaded_roles.items():
            stored_name = self._layout.source_of(loaded_name)
            if stored_name is None:
                continue
            tensor = tensors[loaded_name]
            if role == "bias":
                tensor = tensor.view(-1)  # It may have the shape (1, tokens).
            tensor[self._new_ids.start : self._new_ids.stop] = rows[stored_name].to(tensor)

    def _measure(self, tokenizer: Any, texts: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """The model's bits per byte on each text."""
        figures = {}
        for name, passages in texts.items():
            readings = self._probe.read(tokenizer, passages)
            figures[name] = round(readings.bits_per_byte, _DECIMALS)
        return figures

    def _unigram_bits(self, counts: Counter[int], passages: Sequence[str]) -> float:
        """The bits per byte that the corpus's token frequencies reach alone, with no model."""
        total = counts.total() + _UNIGRAM_SMOOTHING * len(self._tokenizer)
        bits = 0.0
        for token_id in self._token_ids(passages):
            probability = (counts[token_id] + _UNIGRAM_SMOOTHING) / total
            bits -= math.log2(probability)
        text_bytes = sum(len(passage.encode()) for passage in passages)
        return round(bits / text_bytes, _DECIMALS)

    def _token_ids(self, passages: Sequence[str]) -> Iterator[int]:
        encoded = self._tokenizer(list(passages), add_special_tokens=False)
        return itertools.chain.from_iterable(encoded["input_ids"])


def _load_model(folder: ModelFolder, layout: EmbeddingLayout) -> Any:
    transformers = stock_loading.quiet_transformers()
    auto_class = getattr(transformers, embeddings.AUTO_CLASSES[layout.kind])
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    # Most CPUs are slow in half precision.
    dtype = "auto" if accelerator else torch.float32
    model = auto_class.from_pretrained(folder.path, dtype=dtype, use_safetensors=True)
    return model.to(accelerator or "cpu").eval()


def _other_languages() -> tuple[list[str], list[str]]:
    """The passages to measure on, and those to fit on."""
    passages = _OTHER_LANGUAGES_FILE.read_text("utf-8").split("\n\n")
    to_measure = []
    to_fit = []
    for number, passage in enumerate(passages):
        if number % _MEASURE_EVERY == 0:
            to_measure.append(passage.strip())
        else:
            to_fit.append(passage.strip())
    return to_measure, to_fit


def _passages_of_round(training: Sequence[str], round_number: int) -> list[str]:
    """Each round takes the next passages, and a small corpus is gone through again."""
    start = round_number * _PASSAGES_PER_ROUND
    endless_passages = itertools.cycle(training)
    passages = itertools.islice(endless_passages, start, start + _PASSAGES_PER_ROUND)
    return list(passages)
