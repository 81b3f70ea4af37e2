"""Tables of piece counts: all that the learner needs to know of a corpus."""

import itertools
from collections.abc import Iterable

import numpy as np
import polars as pl
import pyarrow.compute as pc

from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.count.chunking import are_plain_words, chunks
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.text import string_arrays
from fidelbpe.text.compiled import grown

_REGEX_BATCH_ROWS = 500_000
SCHEMA = pl.Schema({"piece": pl.String, "count": pl.Int64})


def add_chunks(tally: Tally, texts: string_arrays.Texts) -> Tally:
    tally.add(chunks(texts)[0])
    return tally


def count_chunks(texts: string_arrays.Texts) -> Tally:
    return add_chunks(Tally(), texts)


def split_chunks(tally: Tally, pattern: str) -> pl.DataFrame:
    """Turn chunk counts into piece counts. The regex sees only distinct chunks that are more than a plain word."""
    texts, counted = tally.texts(), tally.counts()
    is_mixed = ~are_plain_words(texts)
    mixed = pl.DataFrame({"piece": texts.filter(is_mixed), "count": counted[is_mixed]})
    counted[is_mixed] = 0
    for part in mixed.iter_slices(_REGEX_BATCH_ROWS):
        pieces = extract(part, splitting.for_chunks(pattern))
        pieces = _in_thousands(pieces) if splitting.groups_thousands(pattern) else pieces
        tally.add(pieces["piece"], pieces["count"].to_numpy())
    return tally.table().filter(pl.col("count") > 0)


def _in_thousands(pieces: pl.DataFrame) -> pl.DataFrame:
    is_long = pieces["piece"].str.contains(r"^\p{N}{4}")
    numbers = pieces.filter(is_long).group_by("piece", maintain_order=True).sum()
    groups = pl.Series(map(splitting.in_thousands, numbers["piece"]), dtype=pl.List(pl.String))
    return pl.concat([pieces.filter(~is_long), numbers.with_columns(piece=groups).explode("piece").drop_nulls("piece")])


def extract(table: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """One row for each match in each piece."""
    matches = table.lazy().with_columns(pl.col("piece").str.extract_all(pattern))
    return matches.explode("piece").drop_nulls("piece").collect(engine="streaming")


def sample_lines(texts: string_arrays.Texts, rate: float, seed: int) -> pl.DataFrame:
    """About `rate` of the lines, each with a hash of its `document`. A lower rate gives a subset, in any batching."""
    documents = string_arrays.as_arrow(texts)
    lines = pc.split_pattern(documents, "\n")
    hashes = np.repeat(string_arrays.hashes(documents).astype(np.uint32), pc.list_value_length(lines).to_numpy())
    table = pl.DataFrame({"piece": lines.flatten(), "count": np.ones(len(hashes), np.int64), "document": hashes})
    return resample(table, rate, seed)


def resample(lines: pl.DataFrame, rate: float, seed: int) -> pl.DataFrame:
    return lines.filter(string_arrays.draws(lines["piece"], seed) < rate) if rate < 1 else lines


def total_with_documents(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Like `total`. A piece that many documents repeat keeps only one of them, so that a template counts as one."""
    tally, documents = Tally(), np.zeros(0, np.uint32)
    for table in tables:
        numbers = tally.add(table["piece"], table["count"].to_numpy())
        documents = grown(documents, len(documents), max(int(numbers.max(initial=-1)) + 1 - len(documents), 0))
        np.maximum.at(documents, numbers, table["document"].to_numpy())
    return tally.table().with_columns(document=documents[: len(tally.counts())])


def total(tables: Iterable[pl.DataFrame], are_distinct: bool = False) -> pl.DataFrame:
    """Add tables up as they come, so that memory follows the distinct pieces.

    `are_distinct` says that no table repeats a piece, so that a single table is its own total.
    """
    tally, remaining = Tally(), iter(tables)
    first = list(itertools.islice(remaining, 2))
    if len(first) == 1 and are_distinct:
        return first[0]
    for table in itertools.chain(first, remaining):
        tally.add(table["piece"], table["count"].to_numpy())
    return tally.table()


def thin(table: pl.DataFrame, max_symbols: int, in_bytes: bool, seed: int) -> tuple[pl.DataFrame, int]:
    """Fit the table into `max_symbols` by sampling its rarest pieces, keeping expected counts as they are.

    Returns it with the count below which pieces were sampled, which is 1 if none were.
    """
    pieces = table["piece"].str
    lengths = (pieces.len_bytes() if in_bytes else pieces.len_chars()).to_numpy().astype(np.int64) + 1
    if lengths.sum() <= max_symbols:
        return table, 1
    odds = table["count"].to_numpy() / (1 - string_arrays.draws(table["piece"], seed))
    ranked = np.argsort(-odds)
    threshold = int(odds[ranked[np.searchsorted(np.cumsum(lengths[ranked]), max_symbols, "right")]]) + 1
    return table.filter(odds >= threshold).with_columns(pl.col("count").clip(threshold)), threshold
