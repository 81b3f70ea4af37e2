"""The trainer alone: count a stream of texts on all cores, and train, with no pipeline around it."""

import functools
import itertools
import logging
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import polars as pl
import pyarrow as pa

from fidelbpe import backends, strings
from fidelbpe.bpe import counts, mixing, recipes, training
from fidelbpe.bpe.tally import Tally
from fidelbpe.config import Config
from fidelbpe.corpus import listing, reading
from fidelbpe.errors import InputError
from fidelbpe.tokenizer import Tokenizer

T = TypeVar("T")
log = logging.getLogger(__name__)
# One reader can feed no more, and each worker holds a table of its own.
_MAX_WORKERS = 8
_BATCH_CHARACTERS = 4_000_000


def train(texts: Iterable[str] | None, config: Config) -> Tokenizer:
    rule = training.Rule(config.recipe, config.train.digits, config.train.lowercase, config.seed)
    batches = map(rule.prepared, _from_files(config) if texts is None else _from_texts(texts))
    sample = _LineSample(rule, config.train.memory_gb)
    chunks = _count_in_parallel(map(sample.add, batches), rule)
    if not sample.size:
        raise InputError("There is no text to train on.")
    source = training.Counted(_once(rule.words, [chunks]), _once(rule.phrases, sample.finish()), rate=sample.rate)
    del chunks
    trained = training.train([source], config.recipe, config.vocab_size, config.train, config.seed, recipes.Journal())
    tokenizer = Tokenizer(backends.of(trained.model))
    for note in trained.notes + training.shortfall_notes(config.vocab_size, tokenizer.vocab_size):
        warnings.warn(note, stacklevel=4)
    return tokenizer


def _once(convert: Callable[[T], pl.DataFrame], tables: list[T]) -> Iterator[pl.DataFrame]:
    """Lets go of each table as it is used."""
    while tables:
        yield convert(tables.pop())
    pa.default_memory_pool().release_unused()


def _from_files(config: Config) -> Iterator[strings.Texts]:
    listings = [listing.list_files(location, config.input) for location in config.data]
    for found in listings:
        for name in found.passed_over:
            log.warning("Passed over %s", name)
        yield from reading.texts(found.files, config.input)


def _from_texts(texts: Iterable[str]) -> Iterator[strings.Texts]:
    batch, size = [], 0
    try:
        for number, text in enumerate(texts):
            if not isinstance(text, str):
                raise InputError(f"Item {number} of texts is {type(text).__name__}, not a string.")
            batch.append(text)
            if (size := size + len(text) + 1) > _BATCH_CHARACTERS:
                yield strings.as_arrow(batch)
                batch, size = [], 0
        yield strings.as_arrow(batch)
    except UnicodeEncodeError:
        raise InputError("A text holds half of a surrogate pair, which UTF-8 can't store.") from None


def _count_in_parallel(batches: Iterable[strings.Texts], rule: training.Rule) -> Tally:
    """Each worker has a tally of its own. Reading stays on this thread, and only a little ahead of the counting."""
    tallies = [Tally() for _ in range(min(os.cpu_count() or 1, _MAX_WORKERS))]
    pending: deque[Future[object]] = deque()
    with ThreadPoolExecutor(len(tallies)) as pool:
        for batch, tally in zip(batches, itertools.cycle(tallies)):
            if len(pending) == len(tallies):
                pending.popleft().result()
            if rule.needs_words:
                pending.append(pool.submit(counts.add_chunks, tally, batch))
        for future in pending:
            future.result()
    return functools.reduce(Tally.absorb, tallies)


class _LineSample:
    """The lines that the pipeline would sample, found without knowing the corpus's size beforehand."""

    def __init__(self, rule: training.Rule, memory_gb: float) -> None:
        self._rule, self._memory_gb = rule, memory_gb
        self._tables: list[pl.DataFrame] = []
        self._thinned_at = self.rate = 1.0
        self.size = 0

    def add(self, batch: strings.Texts) -> strings.Texts:
        batch = strings.as_arrow(batch)
        self.size += len(strings.buffers(batch)[0])
        if self._rule.needs_lines:
            [self.rate] = mixing.line_rates([1], [self.size], self._memory_gb)
            self._tables.append(counts.sample_lines(batch, self.rate, self._rule.seed))
            if self.rate < 0.7 * self._thinned_at:
                self._thin()
        return batch

    def finish(self) -> list[pl.DataFrame]:
        if self.rate < self._thinned_at:
            self._thin()
        return self._tables

    def _thin(self) -> None:
        for number, table in enumerate(self._tables):
            self._tables[number] = counts.sample_lines(table["piece"], self.rate, self._rule.seed)
        self._thinned_at = self.rate
