"""The trainer alone: count a stream of texts on all cores, and train, with no pipeline around it."""

import itertools
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import polars as pl
import pyarrow as pa

from fidelbpe.bpe import chat, recipes
from fidelbpe.bpe.count import counts, mixing
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.bpe.training import SubsetCounts, Training
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import listing
from fidelbpe.corpus.read import in_memory, reading
from fidelbpe.errors import InputError
from fidelbpe.text import grouping, string_arrays
from fidelbpe.tokenizer import Tokenizer

T = TypeVar("T")

# One reader can't keep more workers busy, and each worker holds a tally of its own.
_MAX_WORKERS = 8
_BYTES_PER_BATCH = 4_000_000
_CHARACTERS_PER_BATCH = 4_000_000
# The sample of lines is thinned each time that its rate has fallen to this share of what it was.
_THINNING_STEP = 0.7
# A warning names the user's line, which is above this module, `api.train` and its decorator.
_USERS_STACK_LEVEL = 4
_SHOWN_OMISSIONS = 20


def train(texts: Any, config: Config) -> Tokenizer:
    """Train on the texts, or else on the config's `data`."""
    recipe = recipes.named(config.recipe)
    settings = chat.with_template_read(config.train)
    recipe.check(settings, config.vocab_size)
    if settings.grow:
        raise InputError("grow starts from a name's latest release, so it needs the pipeline: `fidelbpe train`.")

    omissions: list[str] = []
    if texts is None:
        batches = _joined(_batches_from_files(config, warn=omissions.append))
    else:
        batches = _batches_from_texts(in_memory.texts(texts, config.input.columns, warn=omissions.append))
    source = _count(batches, recipe.counting(settings), memory_gb=settings.memory_gb, seed=config.seed)
    training = Training(
        sources=[source],
        size=config.vocab_size,
        settings=settings,
        special_tokens=recipe.special_tokens(settings),
        seed=config.seed,
    )
    trained = recipe.learn(training)

    for note in _first_few(omissions) + recipe.ignored(settings) + trained.notes:
        warnings.warn(note, stacklevel=_USERS_STACK_LEVEL)
    return Tokenizer(trained.backend, chat_template=chat.template_of(settings))


def _first_few(omissions: list[str]) -> list[str]:
    if len(omissions) <= _SHOWN_OMISSIONS:
        return omissions
    return [*omissions[:_SHOWN_OMISSIONS], f"There are {len(omissions) - _SHOWN_OMISSIONS:,} more such omissions."]


def _batches_from_files(config: Config, *, warn: Callable[[str], None]) -> Iterator[pa.Array]:
    # Every location is listed first, so that a wrong one is refused before any work.
    listings = [listing.list_files(location, config.input) for location in config.data]
    for file_listing in listings:
        for name in file_listing.passed_over:
            warn(f"Passed over {name}")
        yield from reading.texts(file_listing.files, config.input, warn=warn)


def _joined(batches: Iterable[pa.Array]) -> Iterator[string_arrays.Texts]:
    """A worker waits for the GIL at each step of a batch, so it does better with fewer and larger ones."""
    groups = grouping.by_size(batches, size_of=lambda batch: batch.nbytes, limit=_BYTES_PER_BATCH)
    return map(pa.chunked_array, groups)


def _batches_from_texts(texts: Iterable[str]) -> Iterator[string_arrays.Texts]:
    # With the + 1, empty texts fill a batch too.
    groups = grouping.by_size(texts, size_of=lambda text: len(text) + 1, limit=_CHARACTERS_PER_BATCH)
    try:
        yield from map(string_arrays.as_arrow, groups)
    except UnicodeEncodeError:
        raise InputError("A text holds half of a surrogate pair, which UTF-8 can't store.") from None


def _count(batches: Iterable[string_arrays.Texts], counting: Counting, *, memory_gb: float, seed: int) -> SubsetCounts:
    """Each worker prepares a batch, and counts it into a tally of its own. Reading stays on this thread."""
    worker_count = min(pl.thread_pool_size(), _MAX_WORKERS)
    tallies = [Tally() for _ in range(worker_count)]
    sample = _LineSample(memory_gb=memory_gb, seed=seed)

    def count_batch(batch: string_arrays.Texts, tally: Tally) -> string_arrays.Texts:
        prepared = string_arrays.as_arrow(counting.prepared(batch))
        if counting.word_pattern:
            counts.add_chunks(tally, prepared)
        return prepared

    bytes_read = 0
    for prepared in _in_turn(count_batch, batches, tallies):
        bytes_read += _byte_count(prepared)
        if counting.takes_lines:
            sample.add(prepared, bytes_read=bytes_read)
    if bytes_read == 0:
        raise InputError("There is no text to train on.")

    phrases = _converted_meanwhile(sample.finish(), counting.phrases)
    all_chunks = tallies[0]
    for tally in tallies[1:]:
        all_chunks.absorb(tally)
    return SubsetCounts(
        words=_converted_lazily([all_chunks], counting.words),
        phrases=phrases,
        rate=sample.rate,
    )


def _in_turn(
    work: Callable[[string_arrays.Texts, Tally], T], batches: Iterable[string_arrays.Texts], tallies: list[Tally]
) -> Iterator[T]:
    """The result for each batch, in order. The batches are dealt out to the tallies, which have a thread each."""
    pending: deque[Future[T]] = deque()
    with ThreadPoolExecutor(len(tallies)) as pool:
        for batch, tally in zip(batches, itertools.cycle(tallies)):
            if len(pending) == len(tallies):
                # The oldest job uses this tally, so it must end first. That also keeps reading from running ahead.
                yield pending.popleft().result()
            pending.append(pool.submit(work, batch, tally))
        for job in pending:
            yield job.result()


def _converted_meanwhile(tables: list[T], convert: Callable[[T], pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Another thread converts them, while the recipe is busy with the words."""
    pool = ThreadPoolExecutor(1)
    jobs = [pool.submit(convert, table) for table in tables]
    pool.shutdown(wait=False)
    tables.clear()  # So that each table's memory is free once it has been converted.
    return _converted_lazily(jobs, convert=lambda job: job.result())


def _byte_count(texts: string_arrays.Texts) -> int:
    data, _ = string_arrays.buffers(texts)
    return len(data)


def _converted_lazily(tables: list[T], convert: Callable[[T], pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Empties the list as it goes, so that each table's memory is free once the recipe has read it."""
    while tables:
        yield convert(tables.pop())
    pa.default_memory_pool().release_unused()


class _LineSample:
    """The lines that the pipeline would sample, found without knowing the corpus's size beforehand.

    The rate falls as more text is read. A lower rate keeps a subset, so earlier batches can be thinned to match.
    """

    def __init__(self, *, memory_gb: float, seed: int) -> None:
        self.rate = 1.0
        self._memory_gb = memory_gb
        self._seed = seed
        self._tables: list[pl.DataFrame] = []
        self._rate_when_last_thinned = 1.0

    def add(self, batch: string_arrays.Texts, *, bytes_read: int) -> None:
        """`bytes_read` is the size of all the batches so far, with this one."""
        # All the text is one source, so there is one weight and one rate.
        [self.rate] = mixing.line_rates(weights=[1], sizes=[bytes_read], memory_gb=self._memory_gb)
        self._tables.append(counts.sample_lines(batch, rate=self.rate, seed=self._seed))
        if self.rate < _THINNING_STEP * self._rate_when_last_thinned:
            self._thin()

    def finish(self) -> list[pl.DataFrame]:
        if self.rate < self._rate_when_last_thinned:
            self._thin()
        return self._tables

    def _thin(self) -> None:
        # In place, so that no more than one table is in memory twice.
        for number, table in enumerate(self._tables):
            self._tables[number] = counts.resample(table, rate=self.rate, seed=self._seed)
        self._rate_when_last_thinned = self.rate
