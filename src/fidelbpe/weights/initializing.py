"""Choosing the rows that new tokens start from, and measuring them against the alternatives."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fidelbpe.errors import InputError
from fidelbpe.extension import stock_loading
from fidelbpe.extension.inheriting import NEW_TOKENS_FILE
from fidelbpe.storage.versioned import Json
from fidelbpe.weights import calibration, embeddings
from fidelbpe.weights.checkpoint_files import ModelFolder
from fidelbpe.weights.embeddings import Layout
from fidelbpe.weights.probing import Probe, Readings

# Model-written passages in other languages. Every fourth is measured on, and the rest keep new tokens out of them.
_OTHER_LANGUAGES = Path(__file__).with_suffix(".txt")
_ROUNDS, _PASSAGES_PER_ROUND, _MEASURED_PASSAGES = 3, 64, 40
# A fit on few states holds only on those, so the model writes more text of its own.
_SAMPLES_PER_PASSAGE, _SAMPLED_TOKENS = 2, 48
PIECES, CALIBRATED = "mean of pieces", "calibrated"


@dataclass(frozen=True)
class Start:
    first: int
    rows: dict[str, torch.Tensor]  # For each stored tensor that has a row for each token.
    method: str
    figures: dict[str, Json]  # Bits per byte, by method and then by text.


def initialize(
    folder: ModelFolder, release: Mapping[str, bytes], training: Sequence[str], held_out: Sequence[str], calibrate: bool
) -> Start:
    """`release` has the extended tokenizer's files. The texts are passages of about a sentence."""
    layout, tokenizer = embeddings.layout_of(folder), stock_loading.auto_tokenizer(release)
    pieces = json.loads(release[NEW_TOKENS_FILE])["old_ids"]
    first = min(map(int, pieces))
    if first > layout.rows:
        raise InputError(f"The base's tokenizer has {first:,} tokens, and its model has rows for only {layout.rows:,}.")
    unknown = tokenizer.unk_token_id
    rows = {
        name: embeddings.mean_of_pieces(folder.tensor(name), list(pieces.values()), unknown) for name in layout.stored
    }
    if not (calibrate and layout.has_head):
        return Start(first, rows, PIECES, {})
    return _Trial(folder, layout, tokenizer, first, rows).best(training, held_out[:_MEASURED_PASSAGES])


class _Trial:
    def __init__(
        self, folder: ModelFolder, layout: Layout, tokenizer: Any, first: int, rows: dict[str, torch.Tensor]
    ) -> None:
        self._layout, self._tokenizer, self._first, self._pieces = layout, tokenizer, first, rows
        transformers, device = (
            stock_loading.quiet_transformers(),
            torch.accelerator.current_accelerator(check_available=True),
        )
        loader = getattr(transformers, embeddings.AUTO_CLASSES[layout.kind])
        model = loader.from_pretrained(folder.path, dtype="auto" if device else torch.float32, use_safetensors=True)
        self._probe = Probe(model.to(device or "cpu").eval(), layout.kind, first)
        self._old_tokenizer = transformers.AutoTokenizer.from_pretrained(folder.path, trust_remote_code=False)
        self._head = next(name for name, role in layout.stored.items() if role == "output")
        self._dtype = folder.tensor(self._head).dtype

    def best(self, training: Sequence[str], held_out: Sequence[str]) -> Start:
        passages = [text.strip() for text in _OTHER_LANGUAGES.read_text("utf-8").split("\n\n")]
        texts = {"held-out": held_out, "other languages": passages[::4]}
        counts = Counter(
            itertools.chain.from_iterable(self._tokenizer(list(training), add_special_tokens=False)["input_ids"])
        )
        figures = {"base": self._measure(self._old_tokenizer, texts)}
        self._probe.model.resize_token_embeddings(
            max(self._layout.rows, self._first + len(self._pieces[self._head])), mean_resizing=False
        )
        self._install(self._pieces)
        figures[PIECES] = self._measure(self._tokenizer, texts)
        figures["unigram table"] = {name: self._unigram_bits(counts, some) for name, some in texts.items()}
        rows = self._calibrated(training, [text for at, text in enumerate(passages) if at % 4], counts)
        figures[CALIBRATED] = self._measure(self._tokenizer, texts)
        is_better = figures[CALIBRATED]["held-out"] < figures[PIECES]["held-out"]
        return Start(self._first, rows if is_better else self._pieces, CALIBRATED if is_better else PIECES, figures)

    def _calibrated(self, training: Sequence[str], others: list[str], counts: Counter[int]) -> dict[str, torch.Tensor]:
        """Tied rows are inputs too, so each fit moves the states that it was made for. A few rounds settle that."""
        new_ids = range(self._first, self._first + len(self._pieces[self._head]))
        frequency = torch.tensor([counts[number] + 0.5 for number in new_ids])
        spelled = self._tokenizer.convert_ids_to_tokens(list(new_ids))
        starts_word = torch.tensor([float(token.startswith(("Ġ", "▁", "##"))) for token in spelled])
        sampled = self._probe.continuations(self._old_tokenizer, others * _SAMPLES_PER_PASSAGE, _SAMPLED_TOKENS)
        other = self._probe.read(self._tokenizer, [*others, *sampled, *self._as_chats(others)], vary_start=True)
        # With no bias, a row alone makes its logit.
        rows = self._pieces | {
            name: torch.zeros(len(new_ids)) for name, role in self._layout.stored.items() if role == "bias"
        }
        own: list[Readings] = []
        for number in range(_ROUNDS):
            some = list(
                itertools.islice(
                    itertools.cycle(training), number * _PASSAGES_PER_ROUND, (number + 1) * _PASSAGES_PER_ROUND
                )
            )
            own.append(self._probe.read(self._tokenizer, some, vary_start=True))
            # After the first fit, the states from before it are no longer typical.
            recent = own[1:] if self._layout.is_tied and number else own
            fitted = calibration.fit(recent, other, self._first, self._pieces[self._head], frequency, starts_word)
            rows |= {name: fitted.to(self._dtype) for name, role in self._layout.stored.items() if role == "output"}
            self._install(rows)
        return rows

    def _as_chats(self, passages: list[str]) -> list[str]:
        if not isinstance(self._tokenizer.chat_template, str) or self._layout.kind != "causal":
            return []
        turns = zip(passages[::6], passages[1::6], strict=False)
        chats = (
            [{"role": "user", "content": asked[:80]}, {"role": "assistant", "content": answer[:120]}]
            for asked, answer in turns
        )
        return [self._tokenizer.apply_chat_template(chat, tokenize=False) for chat in chats]

    @torch.no_grad()
    def _install(self, rows: Mapping[str, torch.Tensor]) -> None:
        by_role = {role: rows[name] for name, role in self._layout.stored.items()}
        tensors = self._probe.model.state_dict(keep_vars=True)
        for name, role in self._layout.roles.items():
            if role in by_role:
                stored = next((key for key in rows if f".{name}".endswith(f".{key}")), None)
                new, target = rows[stored] if stored else by_role[role], tensors[name]
                (target.view(-1) if role == "bias" else target)[self._first : self._first + len(new)] = new.to(target)

    def _measure(self, tokenizer: Any, texts: Mapping[str, Sequence[str]]) -> Json:
        return {name: round(self._probe.read(tokenizer, some).bits_per_byte, 4) for name, some in texts.items()}

    def _unigram_bits(self, counts: Counter[int], passages: Sequence[str]) -> float:
        """What the corpus's token frequencies alone can do, with no model."""
        total = counts.total() + 0.05 * len(self._tokenizer)
        ids = itertools.chain.from_iterable(self._tokenizer(list(passages), add_special_tokens=False)["input_ids"])
        return round(
            -sum(math.log2((counts[token] + 0.05) / total) for token in ids) / len("".join(passages).encode()), 4
        )
