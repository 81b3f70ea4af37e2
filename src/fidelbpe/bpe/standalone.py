"""The trainer alone: count a stream of texts on all cores, and train, with no pipeline around it."""

import logging
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from fidelbpe import backends, strings
from fidelbpe.bpe import counts, mixing, recipes, training
from fidelbpe.config import Config
from fidelbpe.corpus import listing, reading
from fidelbpe.errors import InputError
from fidelbpe.tokenizer import Tokenizer

log = logging.getLogger(__name__)
_BATCH_CHARACTERS = 4_000_000


def train(texts: Iterable[str] | None, config: Config) -> Tokenizer:
    rule = training.Rule(config.recipe, config.train.digits, config.train.lowercase, config.seed)
    batches = map(rule.prepared, _from_files(config) if texts is None else _from_texts(texts))
    sample = _LineSample(rule, config.train.memory_gb)
    chunks = counts.total(_count_in_parallel(map(sample.add, batches), rule))
    if not sample.size:
        raise InputError("There is no text to train on.")
    source = training.Counted(_once(rule.words, [chunks]), _once(rule.phrases, sample.finish()), rate=sample.rate)
    del chunks
    trained = training.train([source], config.recipe, config.vocab_size, config.train, config.seed, recipes.Journal())
    tokenizer = Tokenizer(backends.of(trained.model))
    for note in trained.notes + training.shortfall_notes(config.vocab_size, tokenizer.vocab_size):
        warnings.warn(note, stacklevel=3)
    return tokenizer


def _once(convert: Callable[[pl.DataFrame], pl.DataFrame], tables: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Lets go of each table as it is used."""
    while tables:
        yield convert(tables.pop())


def _from_files(config: Config) -> Iterator[pl.Series]:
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


def _count_in_parallel(batches: Iterable[strings.Texts], rule: training.Rule) -> Iterator[pl.DataFrame]:
    """Reads only a little ahead of the workers, so memory doesn't grow with the corpus."""
    workers = os.cpu_count() or 1
    pending: deque[Future[pl.DataFrame]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for batch in batches:
            if rule.needs_words:
                pending.append(pool.submit(counts.count_chunks, batch))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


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
