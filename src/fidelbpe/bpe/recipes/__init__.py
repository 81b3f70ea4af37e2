"""The kinds of tokenizer that can be trained. To add one, write a module with a RECIPE and list it here."""

import importlib
from typing import TYPE_CHECKING

from fidelbpe.errors import InputError, suggestion

if TYPE_CHECKING:
    from fidelbpe.bpe.recipes.recipe import Recipe

# The modules are named and not imported, so that `--help` can list the recipes without loading the learner.
RECIPES = {
    "balanced": "fidelbpe.bpe.recipes.balanced",
    "phrase": "fidelbpe.bpe.recipes.phrase",
    "compact": "fidelbpe.bpe.recipes.compact",
    "word": "fidelbpe.bpe.recipes.word",
    "gpt2": "fidelbpe.bpe.recipes.gpt2",
    "char": "fidelbpe.bpe.recipes.char",
    "sentencepiece": "fidelbpe.bpe.recipes.sentencepiece",
}


def named(name: str) -> "Recipe":
    if name not in RECIPES:
        raise InputError(f"recipe can't be {name!r}. {suggestion(name, RECIPES)}")
    module = importlib.import_module(RECIPES[name])
    return module.RECIPE
