"""The two entry points of the Python API. Heavy libraries load only when one needs them."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from fidelbpe.errors import InputError
from fidelbpe.tokenizer import Tokenizer

Location = str | os.PathLike[str]
# How many new objects start a garbage collection while training. Python's own threshold is at most a few thousand.
_TRAINING_GC_THRESHOLD = 1_000_000


def load(model: Location) -> Tokenizer:
    """Load a release folder, `releases/NAME`, a tokenizer file in any exported form, a URL or a Hub id."""
    from fidelbpe.tokenizer import loading

    return loading.load(os.fspath(model))


@contextmanager
def _fewer_garbage_collections() -> Iterator[None]:
    """Numba makes many lasting objects as it loads. Scanning them at each collection takes a seventh of a run."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_TRAINING_GC_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_fewer_garbage_collections()
def train(
    texts: Iterable[str] | Any = None,
    *,
    files: Location | Sequence[Location] | None = None,
    vocab_size: int = 32_000,
    recipe: str = "phrase",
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


def _as_paths(files: Location | Sequence[Location] | None) -> list[str]:
    if isinstance(files, str | os.PathLike):
        return [os.fspath(files)]
    if not files:
        return []
    return [os.fspath(file) for file in files]
