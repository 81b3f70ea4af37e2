"""`dedupe.lines`: finding the lines that recur across documents, such as menus and footers, and removing them.

A line's *key* is the same whatever numbers it has. Its *spread* is how many documents have it.
"""

import polars as pl

from fidelbpe.config.cleaning import DEFAULT_SPREAD
from fidelbpe.text import string_arrays

# The memory of a task that adds up the counts grows with this.
_TEXT_BYTES_PER_PARTITION = 500_000_000
# A line of this many bytes is a sentence, and a page's rarest sentence is its own.
_SENTENCE_BYTES = 60
# A line that is at most this many times as widespread as that sentence came with it, as in a page that was copied.
_SAME_SPREAD = 2
# A longer line may be a paragraph of an article that many pages carry, so it stays in one of them.
_LONG_LINE_BYTES = 400
_NUMBER = r"[\d\x{1369}-\x{137c}]+(?:[.,:/-]\d+)*"


def lines_of(texts: pl.Series) -> pl.DataFrame:
    """A row for each `line`, with its `key` (none if blank), its `document` and that document's `fingerprint`."""
    documents = pl.DataFrame({"line": texts.str.split("\n"), "fingerprint": string_arrays.hashes(texts)})
    lines = documents.with_row_index("document").explode("line")
    plain_lines = lines["line"].str.strip_chars().str.replace_all(_NUMBER, "0")
    keys = pl.Series(string_arrays.hashes(plain_lines))
    return lines.with_columns(key=pl.when(plain_lines != "").then(keys))


def counted(lines: pl.DataFrame) -> pl.DataFrame:
    """The `spread` of each key, and its `keeper`: the document with the lowest fingerprint among those that have it."""
    once_in_each_document = lines.drop_nulls("key").select("document", "key", "fingerprint").unique()
    counts = once_in_each_document.group_by("key").agg(spread=pl.len(), keeper=pl.col("fingerprint").min())
    return counts.sort("key")


def partitions_for(text_bytes: int) -> int:
    """A power of two, so that a growing corpus seldom has to be counted again."""
    whole_partitions = text_bytes // _TEXT_BYTES_PER_PARTITION
    return 1 << whole_partitions.bit_length()


def in_partition(counts: pl.DataFrame, *, partition: int, partitions: int) -> pl.DataFrame:
    return counts.filter(pl.col("key") % partitions == partition)


def added_up(counts_of_shards: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """For each shard, the totals of its own keys, without those that are in one document alone."""
    totals = pl.concat(counts_of_shards).group_by("key").agg(pl.col("spread").sum(), pl.col("keeper").min())
    repeated = totals.filter(pl.col("spread") > 1)
    numbered = [counts.select("key", shard=pl.lit(number)) for number, counts in enumerate(counts_of_shards)]
    with_totals = pl.concat(numbered).join(repeated, on="key", maintain_order="left")
    by_shard = with_totals.partition_by("shard", as_dict=True, include_key=False)
    return [by_shard.get((number,), repeated.clear()) for number in range(len(counts_of_shards))]


def _marked(lines: pl.DataFrame, counts: pl.DataFrame, *, least_spread: int) -> pl.DataFrame:
    """The lines, with `is_recurring` true for those to remove. No document loses all its text."""
    lines = lines.join(counts, on="key", how="left", maintain_order="left")
    spread = pl.when(pl.col("key").is_not_null()).then(pl.col("spread").fill_null(1))  # A blank line has none.
    line_bytes = pl.col("line").str.len_bytes()

    sentence_spread = pl.when(line_bytes >= _SENTENCE_BYTES).then(spread)
    own_spread = pl.coalesce(sentence_spread.min().over("document"), spread.min().over("document"))
    is_widespread = (spread >= least_spread) & (spread > _SAME_SPREAD * own_spread)
    is_kept_here = (line_bytes >= _LONG_LINE_BYTES) & (pl.col("keeper") == pl.col("fingerprint"))
    return lines.with_columns(is_recurring=(is_widespread & ~is_kept_here).fill_null(False))


def removed(texts: pl.Series, counts: pl.DataFrame, *, least_spread: int) -> pl.Series:
    """The texts without their recurring lines. One that has none stays exactly as it is."""
    marked_lines = _marked(lines_of(texts), counts, least_spread=least_spread)
    changed_lines = marked_lines.filter(pl.col("is_recurring").any().over("document"))
    own_lines = changed_lines.filter(~pl.col("is_recurring"))
    changed = own_lines.group_by("document", maintain_order=True).agg(pl.col("line").str.join("\n"))
    if changed.is_empty():
        return texts
    return texts.clone().scatter(changed["document"], changed["line"].str.strip_chars("\n"))


def count_with_recurring(texts: pl.Series) -> int:
    """How many of the texts would lose a line, if they were the whole corpus."""
    lines = lines_of(texts)
    marked_lines = _marked(lines, counted(lines), least_spread=DEFAULT_SPREAD)
    return marked_lines.filter("is_recurring")["document"].n_unique()
