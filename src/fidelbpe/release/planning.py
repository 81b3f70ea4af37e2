"""All that can be checked before a run does any work."""

from dataclasses import dataclass

from fidelbpe.bpe import recipes
from fidelbpe.config.settings import Config
from fidelbpe.corpus import sources
from fidelbpe.corpus.sources import SourceFiles
from fidelbpe.models import bases
from fidelbpe.tokenizer import Tokenizer, loading


@dataclass(frozen=True)
class Plan:
    """A config whose inputs have been found and whose other tokenizers have loaded."""

    config: Config
    inputs: list[SourceFiles]
    base: dict[str, bytes]
    rivals: dict[str, Tokenizer]


def plan(config: Config) -> Plan:
    recipe = recipes.named(config.recipe)
    if not config.extend:
        recipe.check(config.train, min((config.vocab_size, *config.evaluate.sizes)))
    config = sources.with_data(config)
    rivals = {model: loading.load(model) for model in config.evaluate.compare}
    return Plan(config, sources.find(config), bases.read(config), rivals)
