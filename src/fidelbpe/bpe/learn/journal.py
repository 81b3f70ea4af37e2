"""The merges learned so far, from which a run that was killed goes on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fidelbpe.bpe.learn import association
from fidelbpe.bpe.learn.learner import learn
from fidelbpe.bpe.learn.sequences import Merge, Sequences
from fidelbpe.bpe.learn.vocabulary import Vocabulary


@dataclass
class Journal:
    """A recipe learns in named *passes*. Whoever makes the journal decides where and how often they are saved."""

    # By name, ready to be written as JSON: (left id, right id) for each merge of a `run`, or the tokens of a `step`.
    passes: dict[str, list[Any]] = field(default_factory=dict)
    on_merge: Callable[[Vocabulary], None] = lambda _: None
    save: Callable[[], None] = lambda: None

    def run(
        self,
        name: str,
        vocabulary: Vocabulary,
        pieces: Sequences,
        *,
        size: int,
        min_count: int,
        by_association: bool = False,
        symbols_per_token: float = 1,
    ) -> np.ndarray:
        """One pass of `learn`, which first replays the merges that the journal has under that name."""
        recorded = self.passes.setdefault(name, [])
        if by_association:
            # A round ranks by the counts at its start, which are lost. So one that was under way is learned again.
            round_start = association.start_of_round(len(vocabulary) + len(recorded))
            del recorded[max(round_start - len(vocabulary), 0) :]
        replayed: list[Merge] = []
        for left, right in recorded:
            merged_id = vocabulary.merge(left, right)
            replayed.append((left, right, merged_id))
        if replayed:
            symbols_per_token = 1  # Expect little more shrinking: the replayed merges have done most of it.

        def record_merge() -> None:
            left, right, _ = vocabulary.merges[-1]
            recorded.append((left, right))
            self.on_merge(vocabulary)

        return learn(
            vocabulary,
            pieces.merged(replayed),
            size=size,
            min_count=min_count,
            by_association=by_association,
            symbols_per_token=symbols_per_token,
            on_merge=record_merge,
        )

    def step(self, name: str, compute: Callable[[], list[str]]) -> list[str]:
        """The tokens after a pass that is not made of merges. They are computed only if the journal lacks them."""
        if name not in self.passes:
            self.passes[name] = compute()
            self.save()
        return self.passes[name]
