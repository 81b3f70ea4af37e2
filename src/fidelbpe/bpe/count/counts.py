"""Tables of piece counts: all that the learner needs to know of a corpus.

A table has the columns `piece` and `count`. One that is made from lines also has `document`, a hash of the text that
the line is from.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow.compute as pc

from fidelbpe.bpe.count import chunking, numbers, splitting
from fidelbpe.bpe.count.tally import Tally
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.text import contacts, string_arrays
from fidelbpe.text.compiled import grown
from fidelbpe.text.string_arrays import Texts

SCHEMA = pl.Schema({"piece": pl.String, "count": pl.Int64})
_ROWS_PER_REGEX_BATCH = 500_000


def count_chunks(texts: string_arrays.Texts) -> Tally:
    tally = Tally()
    add_chunks(tally, texts)
    return tally


def add_chunks(tally: Tally, texts: string_arrays.Texts) -> None:
    chunks, _ = chunking.chunks(texts)
    tally.add(chunks)


def split_chunks(tally: Tally, pattern: str) -> pl.DataFrame:
    """Turn a tally of chunks into a table of pieces. This uses the tally up.

    A plain word is a piece already. Each other chunk is split by the pattern, and its count goes to its pieces.
    """
    chunks = tally.texts()
    chunk_counts = tally.counts()
    needs_splitting = ~chunking.are_plain_words(chunks)
    to_split = pl.DataFrame({"piece": chunks.filter(needs_splitting), "count": chunk_counts[needs_splitting]})
    # `chunk_counts` is a view, so this takes those chunks out of the tally. Their pieces go into it below.
    chunk_counts[needs_splitting] = 0

    for batch in to_split.iter_slices(_ROWS_PER_REGEX_BATCH):
        pieces = extract(batch, splitting.for_chunks(pattern))
        if splitting.groups_thousands(pattern):
            digit_groups, first_groups = numbers.cut(pieces["piece"])
            group_counts = np.repeat(pieces["count"].to_numpy(), np.diff(first_groups))
            tally.add(digit_groups, group_counts)
        else:
            _add_table(tally, pieces)
    return tally.table().filter(pl.col("count") > 0)


def extract(table: pl.DataFrame, pattern: str) -> pl.DataFrame:
    """One row for each match in each piece. The match becomes the row's `piece`, and the other columns are copied."""
    all_matches = pl.col("piece").str.extract_all(pattern)
    match_lists = table.lazy().with_columns(piece=all_matches)
    matches = match_lists.explode("piece")
    matches = matches.drop_nulls("piece")  # A piece with no match has left a null.
    return matches.collect(engine="streaming")


def sample_lines(texts: string_arrays.Texts, *, rate: float, seed: int) -> pl.DataFrame:
    """About `rate` of the lines. A lower rate gives a subset of them, however the texts are batched."""
    documents = string_arrays.as_arrow(texts)
    document_hashes = string_arrays.hashes(documents).astype(np.uint32)
    lines_by_document = pc.split_pattern(documents, "\n")
    line_counts = pc.list_value_length(lines_by_document).to_numpy()
    lines = lines_by_document.flatten()
    table = pl.DataFrame(
        {
            "piece": lines,
            "count": np.ones(len(lines), np.int64),
            "document": np.repeat(document_hashes, line_counts),
        }
    )
    return resample(table, rate=rate, seed=seed)


def resample(lines: pl.DataFrame, *, rate: float, seed: int) -> pl.DataFrame:
    """The lines that `sample_lines` keeps at this rate."""
    if rate >= 1:
        return lines
    is_sampled = string_arrays.draws(lines["piece"], seed) < rate
    return lines.filter(is_sampled)


def total(tables: Iterable[pl.DataFrame], *, are_distinct: bool = False) -> pl.DataFrame:
    """Add tables up as they come, so that memory follows the distinct pieces.

    `are_distinct` says that no table repeats a piece, so that a single table is its own total.
    """
    remaining = iter(tables)
    first_two = list(itertools.islice(remaining, 2))  # Enough to tell whether there is only one table.
    if are_distinct and len(first_two) == 1:
        return first_two[0]
    tally = Tally()
    for table in itertools.chain(first_two, remaining):
        _add_table(tally, table)
    return tally.table()


def total_with_documents(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Like `total`, with one `document` for each piece. So a line that many documents repeat counts as from one."""
    tally = Tally()
    documents = np.zeros(0, np.uint32)  # The hash of each piece's document, by the piece's number in the tally.
    for table in tables:
        piece_numbers = _add_table(tally, table)
        if tally.size > len(documents):
            documents = grown(documents, used=len(documents), more=tally.size - len(documents))
        # Each piece keeps the highest of its hashes, since that doesn't depend on the order of the tables.
        np.maximum.at(documents, piece_numbers, table["document"].to_numpy())
    return tally.table().with_columns(document=documents[: tally.size])


def _add_table(tally: Tally, table: pl.DataFrame) -> np.ndarray:
    """Returns the number that the tally has for each row's piece."""
    return tally.add(table["piece"], table["count"].to_numpy())


def thin(table: pl.DataFrame, *, max_symbols: int, in_bytes: bool, seed: int) -> tuple[pl.DataFrame, int]:
    """Fit the table into `max_symbols` by sampling its rarest pieces, keeping expected counts as they are.

    A piece whose count is below a threshold stays with the chance count / threshold, and then gets the threshold as its
    count. Returns the table and that threshold, which is 1 if everything fits.
    """
    pieces = table["piece"]
    lengths = pieces.str.len_bytes() if in_bytes else pieces.str.len_chars()
    symbol_counts = lengths.to_numpy().astype(np.int64) + 1  # With the boundary that follows each piece.
    if symbol_counts.sum() <= max_symbols:
        return table, 1

    # A piece's priority is the highest threshold at which it stays: its count divided by a random number in (0, 1].
    priorities = table["count"].to_numpy() / (1 - string_arrays.draws(pieces, seed))
    # Take pieces from the highest priority down until the next won't fit. The threshold is just above that one's.
    highest_first = np.argsort(-priorities)
    symbols_so_far = np.cumsum(symbol_counts[highest_first])
    fitting_count = np.searchsorted(symbols_so_far, max_symbols, side="right")
    del symbols_so_far  # Filtering needs the memory.
    first_left_out = highest_first[fitting_count]
    threshold = int(priorities[first_left_out]) + 1
    kept = table.filter(priorities >= threshold)
    raised_counts = pl.col("count").clip(lower_bound=threshold)
    return kept.with_columns(count=raised_counts), threshold


@dataclass(frozen=True)
class Counting:
    """Words are counted in all the text. Lines take far more memory, so they are sampled."""

    word_pattern: str | None = None  # Without it, no words are counted.
    phrase_pattern: str | None = None  # Without it, lines stay whole.
    takes_lines: bool = False
    lowercase: bool = False
    skips_contacts: bool = False

    def prepared(self, texts: Texts) -> Texts:
        """The texts as the tokenizer's normalizer will leave them, and without what must not be learned."""
        if self.skips_contacts:
            texts = contacts.cut_out(pl.Series(texts))
        if self.lowercase:
            texts = pl.Series(texts).str.to_lowercase()
        return texts

    def words(self, chunks: Tally) -> pl.DataFrame:
        if self.word_pattern:
            return split_chunks(chunks, self.word_pattern)
        return SCHEMA.to_frame()  # An empty table.

    def phrases(self, lines: pl.DataFrame) -> pl.DataFrame:
        if self.phrase_pattern:
            return extract(lines, self.phrase_pattern)
        return lines


@dataclass(frozen=True)
class ShardCounts(Result):
    """The stored tables of (`piece`, `count`) for one shard of text. A table that the recipe doesn't need is None."""

    words: Ref | None
    phrases: Ref | None
