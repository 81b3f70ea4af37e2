"""The rows that a model has under a new tokenizer. A token that the base has keeps its own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from fidelbpe.extension.mapping import TokenMap
from fidelbpe.weights.layout import Layout
from fidelbpe.weights.model_folder import ModelFolder

# The noise for a new token that the base reads as unknown, as a share of the spread of the first old rows.
_NOISE_IF_UNKNOWN = 0.3
_ROWS_FOR_SPREAD = 4096

# For some of the stored tensors, the rows from the first new token on. They take the place of the mean of pieces.
FittedRows = Mapping[str, torch.Tensor]


@dataclass(frozen=True)
class Change:
    """A model, and how its rows are to change."""

    base: ModelFolder
    layout: Layout
    token_map: TokenMap
    unknown_id: int | None  # The base's.
    most_rows: int | None = None  # Padding is left out if it would go past this.

    @property
    def row_count(self) -> int:
        """New tokens fill the base's spare rows first. If it was padded to a multiple, the result is too."""
        token_map = self.token_map
        if token_map.keeps_ids and token_map.size <= self.layout.rows:
            return self.layout.rows
        multiple = self.layout.multiple(token_count=token_map.base_size)
        padded = math.ceil(token_map.size / multiple) * multiple
        return token_map.size if self.most_rows and padded > self.most_rows else padded

    def old_rows(self, name: str) -> torch.Tensor:
        """A stored tensor, with its axis of tokens first."""
        return self.base.tensor(name).movedim(self.layout.axes[name].number, 0)

    def kept_ids(self, name: str) -> tuple[list[int], list[int]]:
        """The new ids and the old ids of the tokens whose rows in that tensor stay as they are."""
        axis = self.layout.axes[name]
        old_count = self.base.tensors[name].shape[axis.number] - axis.extra_rows
        pairs = {new_id: old_id for old_id, new_id in self.token_map.new_ids.items() if old_id < old_count}
        if self.token_map.keeps_ids:
            pairs |= {spare_id: spare_id for spare_id in range(self.token_map.size, old_count)}
        for extra in range(axis.extra_rows):
            pairs[self.row_count + extra] = old_count + extra
        return list(pairs), list(pairs.values())

    def tensor(self, name: str, fitted: FittedRows) -> torch.Tensor:
        """The tensor to store in place of the base's."""
        axis = self.layout.axes[name]
        old = self.old_rows(name)
        token_rows = old[: self.token_map.base_size]
        spare_rows = old[self.token_map.base_size :]

        rows = old.new_empty((self.row_count + axis.extra_rows, *old.shape[1:]))
        # A model has learned never to predict its spare rows, so new padding is made like them.
        rows[:] = _mean(spare_rows if len(spare_rows) else token_rows)
        # This is left only for a token that the base's tokenizer has, and its model has no row for.
        rows[: self.token_map.size] = _mean(token_rows)
        new_ids, old_ids = self.kept_ids(name)
        rows[new_ids] = old[old_ids]

        pieces = self.token_map.pieces
        if pieces:
            rows[list(pieces)] = mean_of_pieces(token_rows, list(pieces.values()), unknown_id=self.unknown_id).to(rows)
        if name in fitted:
            first_new_id = self.token_map.base_size
            rows[first_new_id : first_new_id + len(fitted[name])] = fitted[name].to(rows)
        return rows.movedim(0, axis.number).contiguous()


def _mean(rows: torch.Tensor) -> torch.Tensor:
    """A table of whole numbers, such as each token's experts, has no mean. Its first row will do."""
    return rows.float().mean(dim=0) if rows.is_floating_point() else rows[0]


def mean_of_pieces(old: torch.Tensor, pieces: list[list[int]], *, unknown_id: int | None) -> torch.Tensor:
    """For each new token, the mean of the rows of the old tokens that spell it. `old` is a matrix, or a bias."""
    mean_of_all = _mean(old)
    means = []
    is_unknown = []
    for piece_ids in pieces:
        ids_with_rows = [piece_id for piece_id in piece_ids if piece_id < len(old)]
        means.append(_mean(old[ids_with_rows]) if ids_with_rows else mean_of_all)
        is_unknown.append(not ids_with_rows or unknown_id in ids_with_rows)
    rows = torch.stack(means)
    is_bias = mean_of_all.numel() == 1
    if is_bias or not old.is_floating_point():
        return rows

    # Tokens that the base can't spell would all start the same, so noise sets them apart.
    spread = old[:_ROWS_FOR_SPREAD].float().std(dim=0)
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(rows.shape, generator=generator) * spread
    rows[is_unknown] += _NOISE_IF_UNKNOWN * noise[is_unknown]
    return rows
