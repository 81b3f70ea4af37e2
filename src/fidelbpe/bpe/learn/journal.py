"""The merges learned so far, from which a run that was killed goes on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fidelbpe.bpe.learn.learner import learn
from fidelbpe.bpe.learn.sequences import Sequences
from fidelbpe.bpe.learn.vocabulary import Vocabulary


@dataclass
class Journal:
    passes: dict[str, list[Any]] = field(default_factory=dict)
    on_merge: Callable[[Vocabulary], None] = lambda _: None
    save: Callable[[], None] = lambda: None

    def step(self, name: str, compute: Callable[[], list[str]]) -> list[str]:
        """The tokens after a step that is not made of merges."""
        if name not in self.passes:
            self.passes[name] = compute()
            self.save()
        return self.passes[name]

    def run(
        self,
        name: str,
        vocabulary: Vocabulary,
        pieces: Sequences,
        size: int,
        min_count: int,
        symbols_per_token: float = 1,
    ) -> np.ndarray:
        """One pass of `learn`, which first replays what the journal has under that name."""
        done = self.passes.setdefault(name, [])
        replayed = [(left, right, vocabulary.merge(left, right)) for left, right in done]

        def record() -> None:
            done.append(vocabulary.merges[-1][:2])
            self.on_merge(vocabulary)

        return learn(vocabulary, pieces.merged(replayed), size, min_count, 1 if replayed else symbols_per_token, record)
