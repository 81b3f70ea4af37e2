"""`phrase`, changed in the ways that made a small model better. docs/benchmarks.md has the measurements.

It prefers pairs whose halves predict each other. And it has no tokens for other spellings of the full stop, since a
model that is trained on normalized text would never meet them.
"""

from dataclasses import replace

from fidelbpe.bpe.recipes import phrase
from fidelbpe.bpe.training import Trained, Training


def _learn(training: Training) -> Trained:
    # The copy makes its own notes.
    balanced = replace(training, by_association=True, respells_full_stop=False, notes=[])
    return phrase.RECIPE.learn(balanced)


RECIPE = replace(phrase.RECIPE, name="balanced", learn=_learn)
