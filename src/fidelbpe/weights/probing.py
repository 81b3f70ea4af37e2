"""Running a model on passages: what each prediction costs, and the state from which its head makes it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from fidelbpe.weights.embeddings import Kind

_TOKENS_PER_BATCH, _LOGITS_PER_BATCH = 1024, 50_000_000
_MASK_EVERY = 5


@dataclass(frozen=True)
class Readings:
    """One row for each predicted token."""

    states: torch.Tensor
    targets: torch.Tensor
    is_first: torch.Tensor  # Nothing before it shows the language.
    target_logits: torch.Tensor
    old_totals: torch.Tensor  # The log-sum-exp of the old tokens' logits.
    bits: float  # Scaled up to the whole text, where only some tokens are masked.
    text_bytes: int

    @property
    def bits_per_byte(self) -> float:
        return self.bits / max(self.text_bytes, 1)


@dataclass(frozen=True)
class _Example:
    inputs: list[int]
    targets: dict[int, int]  # By position.
    text_bytes: int
    weight: float = 1
    encoder_inputs: Sequence[int] = ()


class Probe:
    def __init__(self, model: Any, kind: Kind, old_size: int) -> None:
        self.model, self._kind, self._old_size = model, kind, old_size
        config = model.config.get_text_config()
        self._longest = min(getattr(config, "max_position_embeddings", None) or 512, 512) - 4

    @torch.inference_mode()
    def read(self, tokenizer: Any, passages: Sequence[str], vary_start: bool = False) -> Readings:
        """`vary_start` begins the passages in the several ways that texts are fed to a causal model."""
        examples = [self._example(tokenizer, text, number * vary_start) for number, text in enumerate(passages)]
        examples = sorted((one for one in examples if one.targets), key=lambda one: len(one.inputs))
        parts = [self._forward(batch, tokenizer.pad_token_id or 0) for batch in self._batches(examples)]
        states, target_logits, old_totals, totals = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
        targets = torch.tensor([token for one in examples for token in one.targets.values()])
        is_first = torch.tensor([at == 0 and self._kind == "causal" for one in examples for at in one.targets])
        weights = torch.tensor([one.weight for one in examples for _ in one.targets])
        bits = float(((totals - target_logits) * weights).sum()) / math.log(2)
        return Readings(
            states, targets, is_first, target_logits, old_totals, bits, sum(one.text_bytes for one in examples)
        )

    @torch.inference_mode()
    def continuations(self, tokenizer: Any, openings: Sequence[str], length: int) -> list[str]:
        """Text that the model itself finds ordinary: each opening with up to `length` sampled tokens after it."""
        if self._kind != "causal":
            return []
        prompts = [tokenizer.encode(text, add_special_tokens=False) for text in openings]
        width = min(map(len, prompts))
        ids = torch.tensor([prompt[:width] for prompt in prompts], device=self.model.device)
        sampling = transformers.GenerationConfig(
            do_sample=True,
            top_k=0,
            max_new_tokens=min(length, self._longest - width),
            suppress_tokens=list(range(self._old_size, self.model.get_output_embeddings().weight.shape[0])),
            pad_token_id=tokenizer.pad_token_id or 0,
        )
        torch.manual_seed(0)
        ids = self.model.generate(ids, attention_mask=torch.ones_like(ids), generation_config=sampling)
        return tokenizer.batch_decode(ids)

    def _example(self, tokenizer: Any, text: str, variant: int) -> _Example:
        def plain(some: str) -> list[int]:
            return tokenizer.encode(some, add_special_tokens=False)

        # The same text is scored under either tokenizer, so it is cut by its bytes.
        text = text.encode()[: self._longest].decode(errors="ignore")
        if self._kind == "masked":
            ids = tokenizer.encode(text)
            inner = [
                at
                for at, token in enumerate(ids)
                if token == tokenizer.unk_token_id or token not in tokenizer.all_special_ids
            ]
            masked = {
                at: ids[at] for at in inner[(len(text) + variant) % min(_MASK_EVERY, len(inner) or 1) :: _MASK_EVERY]
            }
            inputs = [tokenizer.mask_token_id if at in masked else token for at, token in enumerate(ids)]
            return _Example(inputs, masked, len(text.encode()), len(inner) / max(len(masked), 1))
        if self._kind == "encoder-decoder":
            given, rest = text[: len(text) // 4], text[len(text) // 4 :]
            config = self.model.config
            ids = [getattr(config, "decoder_start_token_id", None) or tokenizer.pad_token_id or 0, *plain(rest)]
            return _Example(
                ids[:-1], dict(enumerate(ids[1:])), len(rest.encode()), encoder_inputs=tokenizer.encode(given)
            )
        starts = [[token] for token in (tokenizer.bos_token_id, tokenizer.eos_token_id) if token is not None]
        start = [*(starts or [plain("\n")]), []][variant % (len(starts) + 1 or 2)]
        ids = [*start, *plain(text)]
        return _Example(ids[:-1], dict(enumerate(ids[1:])), len(text.encode()))

    def _batches(self, examples: list[_Example]) -> Iterator[list[_Example]]:
        most_targets = _LOGITS_PER_BATCH // self.model.get_output_embeddings().weight.shape[0]
        batch: list[_Example] = []
        for example in examples:
            targets = sum(len(one.targets) for one in (*batch, example))
            if batch and ((len(batch) + 1) * len(example.inputs) > _TOKENS_PER_BATCH or targets > most_targets):
                yield batch
                batch = []
            batch.append(example)
        yield batch

    def _forward(self, batch: list[_Example], padding: int) -> tuple[torch.Tensor, ...]:
        """The head is given only the states that predict something, which saves most of a large vocabulary's cost."""
        rows = [row for row, one in enumerate(batch) for _ in one.targets]
        columns, seen = [at for one in batch for at in one.targets], []

        def keep_wanted(_: Any, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor:
            seen.append(arguments[0][rows, columns])
            return seen[0][None]

        inputs = self._padded([one.inputs for one in batch], padding)
        if self._kind == "encoder-decoder":
            decoder = {f"decoder_{name}": tensor for name, tensor in inputs.items()}
            inputs = self._padded([one.encoder_inputs or [padding] for one in batch], padding) | decoder
        with self.model.get_output_embeddings().register_forward_pre_hook(keep_wanted):
            logits = self.model(**inputs).logits[0].float()
        targets = [token for one in batch for token in one.targets.values()]
        old_totals = logits[:, : self._old_size].logsumexp(1)
        totals = torch.logaddexp(old_totals, logits[:, self._old_size :].logsumexp(1))
        return seen[0].float(), logits[range(len(targets)), targets], old_totals, totals

    def _padded(self, sequences: Sequence[Sequence[int]], padding: int) -> dict[str, torch.Tensor]:
        width = max(map(len, sequences))
        ids = [[*one, *[padding] * (width - len(one))] for one in sequences]
        mask = [[1] * len(one) + [0] * (width - len(one)) for one in sequences]
        return {
            name: torch.tensor(rows, device=self.model.device)
            for name, rows in (("input_ids", ids), ("attention_mask", mask))
        }
