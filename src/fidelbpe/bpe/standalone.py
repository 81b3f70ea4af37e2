"""The trainer alone: count a stream of texts on all cores, and train, with no pipeline around it."""

import functools
import itertools
import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl
import pyarrow as pa

from fidelbpe.bpe import chat, recipes
from fidelbpe.bpe.count import counts, mixing
from fidelbpe.bpe.count.counting import Counting
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.bpe.training import Counted, Training
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.read import reading
from fidelbpe.errors import InputError
from fidelbpe.text import string_arrays
from fidelbpe.tokenizer import Tokenizer

T = TypeVar("T")
log = logging.getLogger(__name__)
# One reader can feed no more, and each worker holds a table of its own.
_MAX_WORKERS = 8
_BATCH_CHARACTERS = 4_000_000


def train(texts: Iterable[str] | None, config: Config) -> Tokenizer:
    """Train on the texts, or else on the config's `data`."""
    recipe, settings = recipes.named(config.recipe), chat.with_template_read(config.train)
    recipe.check(settings, config.vocab_size)
    if settings.grow:
        raise InputError("grow starts from a name's latest release, so it needs the pipeline: `fidelbpe train`.")
    counting = recipe.counting(settings)
    batches = map(counting.prepared, _from_files(config) if texts is None else _from_texts(texts))
    sample = _LineSample(counting.takes_lines, settings.memory_gb, config.seed)
    chunks = _count_in_parallel(map(sample.add, batches), counting)
    if not sample.size:
        raise InputError("There is no text to train on.")
    source = Counted(_once(counting.words, [chunks]), _once(counting.phrases, sample.finish()), rate=sample.rate)
    del chunks
    trained = recipe.learn(
        Training([source], config.vocab_size, settings, recipe.special_tokens(settings), config.seed)
    )
    for note in [*recipe.ignored(settings), *trained.notes]:
        warnings.warn(note, stacklevel=4)
    return Tokenizer(trained.backend, chat_template=chat.template_of(settings))


def _once(convert: Callable[[T], pl.DataFrame], tables: list[T]) -> Iterator[pl.DataFrame]:
    """Lets go of each table as it is used."""
    while tables:
        yield convert(tables.pop())
    pa.default_memory_pool().release_unused()


def _from_files(config: Config) -> Iterator[string_arrays.Texts]:
    listings = [listing.list_files(location, config.input) for location in config.data]
    for found in listings:
        for name in found.passed_over:
            log.warning("Passed over %s", name)
        yield from reading.texts(found.files, config.input)


def _from_texts(texts: Iterable[str]) -> Iterator[string_arrays.Texts]:
    batch, size = [], 0
    try:
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise InputError(f"Item {number} of texts is {type(text).__name__}, not a string.")
            batch.append(text)
            if (size := size + len(text) + 1) > _BATCH_CHARACTERS:
                yield string_arrays.as_arrow(batch)
                batch, size = [], 0
        yield string_arrays.as_arrow(batch)
    except UnicodeEncodeError:
        raise InputError("A text holds half of a surrogate pair, which UTF-8 can't store.") from None


def _count_in_parallel(batches: Iterable[string_arrays.Texts], counting: Counting) -> Tally:
    """Each worker has a tally of its own. Reading stays on this thread, and only a little ahead of the counting."""
    tallies = [Tally() for _ in range(min(pl.thread_pool_size(), _MAX_WORKERS))]
    pending: deque[Future[object]] = deque()
    with ThreadPoolExecutor(len(tallies)) as pool:
        for batch, tally in zip(batches, itertools.cycle(tallies)):
            if len(pending) == len(tallies):
                pending.popleft().result()
            if counting.word_pattern:
                pending.append(pool.submit(counts.add_chunks, tally, batch))
        for future in pending:
            future.result()
    return functools.reduce(Tally.absorb, tallies)


class _LineSample:
    """The lines that the pipeline would sample, found without knowing the corpus's size beforehand."""

    def __init__(self, is_wanted: bool, memory_gb: float, seed: int) -> None:
        self._is_wanted, self._memory_gb, self._seed = is_wanted, memory_gb, seed
        self._tables: list[pl.DataFrame] = []
        self._thinned_at = self.rate = 1.0
        self.size = 0

    def add(self, batch: string_arrays.Texts) -> string_arrays.Texts:
        batch = string_arrays.as_arrow(batch)
        self.size += len(string_arrays.buffers(batch)[0])
        if self._is_wanted:
            [self.rate] = mixing.line_rates([1], [self.size], self._memory_gb)
            self._tables.append(counts.sample_lines(batch, self.rate, self._seed))
            if self.rate < 0.7 * self._thinned_at:
                self._thin()
        return batch

    def finish(self) -> list[pl.DataFrame]:
        if self.rate < self._thinned_at:
            self._thin()
        return self._tables

    def _thin(self) -> None:
        for number, table in enumerate(self._tables):
            self._tables[number] = counts.resample(table, self.rate, self._seed)
        self._thinned_at = self.rate
