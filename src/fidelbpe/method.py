"""How a tokenizer is learned: afresh by a recipe, or by appending to a base.

A Method holds no name and no path, so it can be part of a checkpoint's key.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.bpe import recipes
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.count.mixing import Mix
from fidelbpe.bpe.learn.journal import Journal
from fidelbpe.bpe.training import SubsetCounts, Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.extension import families
from fidelbpe.tokenizer.stored import StoredModel


@dataclass(frozen=True)
class BaseSplitting:
    """A rule for counting: cut the text into pieces as the base does, and count those with letters of the script."""

    base: StoredModel
    script: str


@dataclass(frozen=True)
class Afresh:
    """Learn a whole vocabulary by one of our recipes."""

    recipe: str
    vocab_size: int
    settings: Train
    mix: Mix
    seed: int

    @property
    def splitting(self) -> Counting:
        return recipes.named(self.recipe).counting(self.settings)

    @property
    def tokens_to_learn(self) -> int:
        return self.vocab_size

    def learn(self, counts: Sequence[SubsetCounts], journal: Journal) -> Trained:
        recipe = recipes.named(self.recipe)
        training = Training(
            counts,
            size=self.vocab_size,
            settings=self.settings,
            special_tokens=recipe.special_tokens(self.settings),
            seed=self.seed,
            journal=journal,
        )
        return recipe.learn(training)


@dataclass(frozen=True)
class Appending:
    """Keep every id of an existing tokenizer, the *base*, and learn more tokens after them."""

    base: StoredModel
    add: int  # How many tokens to learn.
    has_new_text: bool  # If not, the base has learned from this very text, and stays as it is.
    script: str
    by_association: bool  # As the recipe `balanced` learns.
    splitting: Counting | BaseSplitting  # A base that one of our recipes made is counted by that recipe's rule.
    settings: Train
    mix: Mix
    seed: int

    @property
    def tokens_to_learn(self) -> int:
        return self.add

    def learn(self, counts: Sequence[SubsetCounts], journal: Journal) -> Trained:
        if not self.has_new_text:
            return Trained(self.base.open().backend, notes=[])
        base = self.base.stock()  # As a Tokenizer of the library `tokenizers`.
        base_size = base.get_vocab_size()
        # The base has its own reserved tokens.
        settings = self.settings.model_copy(update={"reserved_tokens": 0})
        training = Training(
            counts,
            size=base_size + self.add,
            settings=settings,
            seed=self.seed,
            journal=journal,
            by_association=self.by_association,
        )
        trained = families.extend(base, self.script, training)
        learned_nothing = trained.backend.size == base_size
        # Under `train.grow` that is no mistake: a week's new text may earn no token.
        if learned_nothing and not settings.grow:
            raise InputError(f"The corpus has too little {self.script} text to learn a token. Check extend.script.")
        return trained


Method = Afresh | Appending
