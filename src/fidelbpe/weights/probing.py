"""Running a model on passages: what each prediction costs, and the state from which its head makes it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from fidelbpe.extension import stock_loading
from fidelbpe.weights.building import Kind

_TOKENS_PER_BATCH = 1024
_LOGITS_PER_BATCH = 50_000_000
_MAX_POSITIONS = 512
_POSITIONS_FOR_SPECIAL_TOKENS = 4
_PROMPT_TOKENS = 10
_MASK_EVERY = 5
_ENCODER_SHARE = 0.25
_NO_OPENING: list[int] = []
_BITS_PER_UNKNOWN_BYTE = 8
_IDS_FOR_SCALE = 256


@dataclass(frozen=True)
class Readings:
    """What a model made of some passages. Each tensor has a row for each token that it predicted."""

    # What the head was given, scaled so that a state times a row is a logit. Empty if the head can't be watched.
    states: torch.Tensor
    targets: torch.Tensor  # The id of the right token.
    is_first: torch.Tensor  # It starts its text, so nothing has shown the language yet.
    target_logits: torch.Tensor
    old_totals: torch.Tensor  # The log-sum-exp of the old tokens' logits.
    bits: float  # The cost of the passages. If only some tokens were masked, it is scaled up to stand for all.
    text_bytes: int

    @property
    def bits_per_byte(self) -> float:
        return self.bits / max(self.text_bytes, 1)


@dataclass(frozen=True)
class _Example:
    """One passage, as a model is fed it."""

    inputs: list[int]
    targets: dict[int, int]  # The id to predict at each position that is scored.
    text_bytes: int
    weight: float = 1  # How many of the passage's tokens each target stands for.
    encoder_inputs: Sequence[int] = ()
    unknown_bytes: int = 0  # Of the text that its unknown tokens stand for.


class _Predictions(NamedTuple):
    """The outcome of one batch, with a row for each target."""

    states: torch.Tensor
    target_logits: torch.Tensor
    old_totals: torch.Tensor
    nats: torch.Tensor  # The cost of the target.


class Probe:
    """Runs a model whose ids below `old_size` are its base's."""

    def __init__(self, model: Any, kind: Kind, *, old_size: int) -> None:
        self._model = model
        self._kind = kind
        self._old_size = old_size
        self._max_tokens = _most_tokens(model)

    @torch.inference_mode()
    def read(self, tokenizer: Any, passages: Sequence[str], *, vary_start: bool = False) -> Readings:
        """Run the model on the passages.

        With `vary_start` they don't all start alike: a causal model gets BOS before one passage, EOS before the
        next and so on, and a masked model gets its first mask at different places.
        """
        examples = []
        for number, passage in enumerate(passages):
            example = self._example(tokenizer, passage, variant=number if vary_start else 0)
            if example.targets:
                examples.append(example)
        if not examples:  # The tokenizer drops all of this text.
            return _unread(passages)
        examples.sort(key=lambda example: len(example.inputs))  # So that a batch needs little padding.

        targets = []
        is_first = []
        weights = []
        for example in examples:
            for position, target in example.targets.items():
                targets.append(target)
                is_first.append(self._kind == "causal" and position == 0)
                weights.append(example.weight)

        pad_id = _pad_id(tokenizer)
        predictions = [self._predict(batch, pad_id=pad_id) for batch in self._batches(examples)]
        nats = torch.cat([of_batch.nats for of_batch in predictions]).cpu()
        states = torch.cat([of_batch.states for of_batch in predictions])
        target_logits = torch.cat([of_batch.target_logits for of_batch in predictions])
        old_totals = torch.cat([of_batch.old_totals for of_batch in predictions])
        total_nats = (nats * torch.tensor(weights)).sum()
        # Predicting "unknown" tells no letter, so those letters cost what they do when written out.
        unknown_bits = _BITS_PER_UNKNOWN_BYTE * sum(example.unknown_bytes for example in examples)
        return Readings(
            states=states.cpu(),
            targets=torch.tensor(targets),
            is_first=torch.tensor(is_first),
            target_logits=target_logits.cpu(),
            old_totals=old_totals.cpu(),
            bits=float(total_nats) / math.log(2) + unknown_bits,
            text_bytes=sum(example.text_bytes for example in examples),
        )

    @torch.inference_mode()
    def continuations(self, tokenizer: Any, passages: Sequence[str], *, max_new_tokens: int) -> list[str]:
        """Text that a causal model finds ordinary: the start of each passage, with sampled old tokens after it."""
        if self._kind != "causal":
            return []
        # Prompts of one length need no padding.
        encoded = [_plain_ids(tokenizer, passage) for passage in passages]
        encoded = [ids for ids in encoded if len(ids) >= _PROMPT_TOKENS]
        if not encoded:
            return []
        prompts = torch.tensor([ids[:_PROMPT_TOKENS] for ids in encoded], device=self._model.device)
        new_ids = list(range(self._old_size, self._head_rows()))
        sampling = stock_loading.quiet_transformers().GenerationConfig(
            do_sample=True,
            top_k=0,  # Sample from all tokens, and not only the likeliest few.
            max_new_tokens=min(max_new_tokens, self._max_tokens - _PROMPT_TOKENS),
            suppress_tokens=new_ids,
            pad_token_id=_pad_id(tokenizer),
        )
        torch.manual_seed(0)
        try:
            generated = self._model.generate(
                prompts, attention_mask=torch.ones_like(prompts), generation_config=sampling
            )
        except Exception:  # Some models can be run and can't generate. Calibration then has less text.
            return []
        return tokenizer.batch_decode(generated)

    def _head_rows(self) -> int:
        return self._model.config.get_text_config().vocab_size

    def _example(self, tokenizer: Any, passage: str, *, variant: int) -> _Example:
        text = _cut(passage, self._max_tokens)
        if self._kind == "masked":
            return _masked_example(tokenizer, text, variant)
        if self._kind == "encoder-decoder":
            return _encoder_decoder_example(tokenizer, text, self._model.config)
        return _causal_example(tokenizer, text, variant)

    def _batches(self, examples: list[_Example]) -> Iterator[list[_Example]]:
        """Batches that keep to the limits on tokens and on logits. `examples` must have the shortest first."""
        max_targets = _LOGITS_PER_BATCH // self._head_rows()
        batch: list[_Example] = []
        targets_in_batch = 0
        for example in examples:
            # This example is the longest so far, so the rest of the batch would be padded to its length.
            tokens_with_it = (len(batch) + 1) * len(example.inputs)
            targets_with_it = targets_in_batch + len(example.targets)
            fits = tokens_with_it <= _TOKENS_PER_BATCH and targets_with_it <= max_targets
            if batch and not fits:
                yield batch
                batch = []
                targets_in_batch = 0
            batch.append(example)
            targets_in_batch += len(example.targets)
        yield batch

    def _predict(self, batch: list[_Example], *, pad_id: int) -> _Predictions:
        rows = []
        positions = []
        targets = []
        for row, example in enumerate(batch):
            for position, target in example.targets.items():
                rows.append(row)
                positions.append(position)
                targets.append(target)

        logits, scored_states = self._run(self._model_inputs(batch, pad_id=pad_id), rows, positions)
        target_logits = logits[range(len(targets)), targets]  # From each row, the column of its target.
        old_totals = logits[:, : self._old_size].logsumexp(dim=1)
        new_totals = logits[:, self._old_size :].logsumexp(dim=1)
        nats = torch.logaddexp(old_totals, new_totals) - target_logits
        return _Predictions(states=scored_states, target_logits=target_logits, old_totals=old_totals, nats=nats)

    def _run(self, inputs: dict[str, torch.Tensor], rows: list[int], positions: list[int]) -> tuple[torch.Tensor, ...]:
        """The logits and the states at those places of the batch, with a row for each."""
        # With a large vocabulary the head is most of the work, so it is given only the states that are scored.
        head_inputs = []
        batch_shape = inputs.get("decoder_input_ids", inputs["input_ids"]).shape

        def keep_scored_states(_head: Any, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor | None:
            all_states = arguments[0]
            if all_states.shape[:-1] != batch_shape:
                return None
            head_inputs.append(all_states[rows, positions])
            return head_inputs[0].unsqueeze(0)  # The head takes this in place of `all_states`, as a batch of one.

        head = self._model.get_output_embeddings()
        with head.register_forward_pre_hook(keep_scored_states):
            all_logits = self._model(**inputs).logits
        if not head_inputs:  # The model uses its head in a way of its own.
            return all_logits[rows, positions].float(), torch.empty(0)

        logits = all_logits[0].float()
        states = head_inputs[0].float()
        if states.shape[1] != head.weight.shape[1]:
            return logits, torch.empty(0)
        first_rows = head.weight[:_IDS_FOR_SCALE].float()
        scale = _logit_scale(states @ first_rows.T, logits[:, :_IDS_FOR_SCALE])
        return logits, states * scale

    def _model_inputs(self, batch: list[_Example], *, pad_id: int) -> dict[str, torch.Tensor]:
        ids, mask = self._padded([example.inputs for example in batch], pad_id)
        if self._kind != "encoder-decoder":
            return {"input_ids": ids, "attention_mask": mask}
        # An encoder needs at least one token, so an empty input becomes one of padding.
        encoder_inputs = [example.encoder_inputs or [pad_id] for example in batch]
        encoder_ids, encoder_mask = self._padded(encoder_inputs, pad_id)
        return {
            "input_ids": encoder_ids,
            "attention_mask": encoder_mask,
            "decoder_input_ids": ids,
            "decoder_attention_mask": mask,
        }

    def _padded(self, sequences: Sequence[Sequence[int]], pad_id: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The ids, padded on the right, and their attention mask."""
        width = max(len(sequence) for sequence in sequences)
        ids = []
        mask = []
        for sequence in sequences:
            padding = width - len(sequence)
            ids.append(list(sequence) + [pad_id] * padding)
            mask.append([1] * len(sequence) + [0] * padding)
        device = self._model.device
        return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def _unread(passages: Sequence[str]) -> Readings:
    text_bytes = sum(len(passage.encode()) for passage in passages)
    empty = torch.empty(0)
    return Readings(
        states=empty,
        targets=empty.long(),
        is_first=empty.bool(),
        target_logits=empty,
        old_totals=empty,
        bits=_BITS_PER_UNKNOWN_BYTE * text_bytes,
        text_bytes=text_bytes,
    )


def _logit_scale(products: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """What some models multiply their head's output by. Each id's mean is taken off first, and its bias with it."""
    products = products - products.mean(dim=0)
    logits = logits - logits.mean(dim=0)
    scale = (products * logits).sum() / products.square().sum()
    return scale.nan_to_num(nan=1)


@torch.inference_mode()
def vectors(model: Any, tokenizer: Any, passages: Sequence[str]) -> torch.Tensor:
    """For each passage, the mean of the last states of its tokens."""
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    means = []
    for passage in passages:
        ids = tokenizer.encode(_cut(passage, _most_tokens(model))) or [_pad_id(tokenizer)]
        inputs = torch.tensor([ids], device=model.device)
        states = encoder(input_ids=inputs, attention_mask=torch.ones_like(inputs))[0]
        means.append(states[0].float().mean(dim=0))
    return torch.stack(means).cpu()


@torch.inference_mode()
def outputs(model: Any, ids: list[int]) -> torch.Tensor:
    """A row for each id: its logits if the model has a head that predicts tokens, or else its last state."""
    batch = torch.tensor([ids], device=model.device)
    inputs = {"input_ids": batch, "attention_mask": torch.ones_like(batch)}
    if model.get_output_embeddings() is None:
        model = model.get_encoder() if model.config.is_encoder_decoder else model.base_model
    elif model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = batch
    return model(**inputs)[0][0].float().cpu()


def _most_tokens(model: Any) -> int:
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", None) or _MAX_POSITIONS
    if positions < 0:  # It has no limit.
        positions = _MAX_POSITIONS
    return min(positions, _MAX_POSITIONS) - _POSITIONS_FOR_SPECIAL_TOKENS


def _cut(passage: str, most_tokens: int) -> str:
    """Two tokenizers must be scored on the same text, so it is cut by bytes. A token is at least one byte long."""
    start = passage.encode()[:most_tokens].decode(errors="ignore")
    return passage if start == passage else _without_last_word(start)


def _without_last_word(text: str) -> str:
    """For a text that was cut, since half a word has tokens that no real text does."""
    whole_words, _, _ = text.rpartition(" ")
    return whole_words or text


def _unknown_bytes(tokenizer: Any, text: str) -> int:
    """The bytes of the visible characters that the tokenizer reads as unknown, or drops."""
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    known_places: set[int] = set()
    for token_id, (start, end) in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
        if token_id != tokenizer.unk_token_id:
            known_places.update(range(start, end))
    unknown = [character for place, character in enumerate(text) if place not in known_places]
    return sum(len(character.encode()) for character in unknown if not character.isspace())


def _causal_example(tokenizer: Any, text: str, variant: int) -> _Example:
    """Users open a text with BOS, with EOS or with nothing. A newline stands in if there is neither marker."""
    marker_ids = (tokenizer.bos_token_id, tokenizer.eos_token_id)
    marker_openings = [[marker_id] for marker_id in marker_ids if marker_id is not None]
    newline = _plain_ids(tokenizer, "\n")
    openings = [*marker_openings, _NO_OPENING] if marker_openings else [newline, _NO_OPENING]
    opening = openings[variant % len(openings)]

    ids = opening + _plain_ids(tokenizer, text)
    unknown_bytes = _unknown_bytes(tokenizer, text)
    return _Example(ids[:-1], _next_tokens(ids), text_bytes=len(text.encode()), unknown_bytes=unknown_bytes)


def _masked_example(tokenizer: Any, text: str, variant: int) -> _Example:
    """Every fifth token of the text is masked, for the model to predict."""
    ids = tokenizer.encode(text)
    # The unknown token is special, but it stands for text, so it is scored.
    marker_ids = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    text_positions = [position for position, token_id in enumerate(ids) if token_id not in marker_ids]
    if not text_positions:
        return _Example(inputs=ids, targets={}, text_bytes=len(text.encode()))

    # The text's length is a cheap way to start the masks at different places in different passages.
    possible_starts = min(_MASK_EVERY, len(text_positions))
    first_masked = (len(text) + variant) % possible_starts
    mask_id = _pad_id(tokenizer) if tokenizer.mask_token_id is None else tokenizer.mask_token_id
    inputs = list(ids)
    targets = {}
    for position in text_positions[first_masked::_MASK_EVERY]:
        inputs[position] = mask_id
        targets[position] = ids[position]
    weight = len(text_positions) / len(targets)
    unknown_bytes = _unknown_bytes(tokenizer, text)
    return _Example(inputs, targets, text_bytes=len(text.encode()), weight=weight, unknown_bytes=unknown_bytes)


def _encoder_decoder_example(tokenizer: Any, text: str, config: Any) -> _Example:
    """The encoder reads the start of the text, and the decoder predicts the rest."""
    cut = int(len(text) * _ENCODER_SHARE)
    given = _without_last_word(text[:cut])
    rest = text.removeprefix(given)
    start_id = getattr(config, "decoder_start_token_id", None)
    if start_id is None:
        start_id = _pad_id(tokenizer)
    ids = [start_id, *_plain_ids(tokenizer, rest)]
    return _Example(
        inputs=ids[:-1],
        targets=_next_tokens(ids),
        text_bytes=len(rest.encode()),
        encoder_inputs=tokenizer.encode(given),
        unknown_bytes=_unknown_bytes(tokenizer, rest),
    )


def _next_tokens(ids: list[int]) -> dict[int, int]:
    """For each position but the last, the id that follows it."""
    return dict(enumerate(ids[1:]))


def _plain_ids(tokenizer: Any, text: str) -> list[int]:
    return tokenizer.encode(text, add_special_tokens=False)


def _pad_id(tokenizer: Any) -> int:
    """Padding is masked out, so any id will do for a tokenizer that has none."""
    return tokenizer.pad_token_id or 0
