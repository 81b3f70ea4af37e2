"""The entry points of the Python API. Heavy libraries load only when one needs them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fidelbpe.errors import InputError
from fidelbpe.text import garbage
from fidelbpe.tokenizer import Tokenizer

if TYPE_CHECKING:
    import polars as pl

Location = str | os.PathLike[str]


def load(model: Location | Any) -> Tokenizer:
    """Load a release folder, `releases/NAME`, a tokenizer file in any exported form, a URL or a Hub id.

    A tokenizer of `tokenizers` or `transformers` is copied, and stays as it is.
    """
    from fidelbpe.tokenizer import loading

    if isinstance(model, str | os.PathLike):
        return loading.load(os.fspath(model))
    return loading.from_object(model)


@garbage.collected_seldom()
def train(
    texts: Iterable[str] | Any = None,
    *,
    files: Location | Sequence[Location] | None = None,
    vocab_size: int = 32_000,
    recipe: str = "balanced",
    columns: Sequence[str] = (),
    input: Mapping[str, Any] | None = None,
    seed: int = 0,
    **settings: Any,
) -> Tokenizer:
    """Train on the texts, or on files, folders, globs and URLs, as they are: nothing is cleaned or dropped.

    `texts` may be strings, a Series, a DataFrame or a `datasets` set. `input` has keys of the config's `input` section.
    `settings` are those of the config's `train` section, such as `special_tokens` or `digits`.
    """
    from fidelbpe.bpe import standalone
    from fidelbpe.config import merging

    has_texts = texts is not None
    has_files = files is not None
    if has_texts == has_files:
        raise InputError("Give either texts or files=[...].")
    if isinstance(texts, str | bytes):
        raise InputError("texts is one string. Give a list of strings, or files=[...] for paths.")
    config = merging.validated(
        {
            "data": _as_paths(files),
            "vocab_size": vocab_size,
            "recipe": recipe,
            "seed": seed,
            "input": {"columns": columns, **(input or {})},
            "train": settings,
        }
    )
    return standalone.train(texts, config)


def prepare(
    files: Location | Sequence[Location] | None = None,
    *,
    config: Location | Mapping[str, Any] | None = None,
    out: Location | None = None,
) -> "pl.LazyFrame":
    """Read, clean and deduplicate a corpus, as `fidelbpe prepare` does. Its rows stay in the checkpoints in `out`.

    `config` is a config file, or its keys as a dictionary. `files` and `out` take the place of its own.
    """
    from fidelbpe.config import merging
    from fidelbpe.server import environment

    environment.configure()
    from fidelbpe.flows.prepare import prepare_to_table

    overrides: dict[str, Any] = {}
    if files is not None:
        overrides["data"] = _as_some_paths(files)
    if out is not None:
        overrides["out"] = os.fspath(out)
    if config is None or isinstance(config, Mapping):
        return prepare_to_table(merging.validated({**(config or {}), **overrides}), config_file=None)
    config_file = os.fspath(config)
    return prepare_to_table(merging.load(config_file, overrides), config_file=config_file)


def evaluate(
    models: Any,
    files: Location | Sequence[Location],
    *,
    reference: Location | None = None,
    columns: Sequence[str] = (),
    input: Mapping[str, Any] | None = None,
    **settings: Any,
) -> "pl.DataFrame":
    """Measure tokenizers on files, as `fidelbpe evaluate` does. The table has a row for each tokenizer and text.

    `models` is anything that `load` takes, a list of such, or a dictionary that gives each a name.
    `settings` are those of the config's `evaluate` section, such as `sample_mb`.
    """
    from fidelbpe.config import merging
    from fidelbpe.evaluation import on_files

    reference_path = None if reference is None else os.fspath(reference)
    config = merging.validated(
        {
            "input": {"columns": columns, **(input or {})},
            "evaluate": {"files": _as_some_paths(files), "reference": reference_path, **settings},
        }
    )
    tokenizers = {name: load(model) for name, model in _by_name(models).items()}
    if not tokenizers:
        raise InputError("models is empty. Name at least one tokenizer.")
    return on_files.as_table(on_files.measure(tokenizers, config))


def _by_name(models: Any) -> Mapping[str, Any]:
    from fidelbpe.corpus.find import sources
    from fidelbpe.storage import credentials

    if isinstance(models, Mapping):
        return models
    listed = list(models) if isinstance(models, list | tuple) else [models]
    names = []
    for model in listed:
        if isinstance(model, str | os.PathLike):
            names.append(credentials.stripped(os.fspath(model)))
        else:
            names.append(getattr(model, "name_or_path", None) or "tokenizer")
    return dict(zip(sources.unique(names), listed, strict=True))


def _as_some_paths(files: Location | Sequence[Location]) -> list[str]:
    """An empty list, as from a glob that matched nothing, must not stand for the default data."""
    paths = _as_paths(files)
    if not paths:
        raise InputError("files is empty. Name at least one file, folder, glob or URL.")
    return paths


def _as_paths(files: Location | Sequence[Location] | None) -> list[str]:
    if isinstance(files, str | os.PathLike):
        return [os.fspath(files)]
    if not files:
        return []
    return [os.fspath(file) for file in files]
