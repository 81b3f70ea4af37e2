"""`dedupe.lines`: finding the lines that recur across documents, such as menus and footers, and removing them.

A line's *key* is the same whatever numbers it has. Its *spread* is how many documents have it.
"""

import polars as pl

from fidelbpe.config.cleaning import DEFAULT_SPREAD
from fidelbpe.text import string_arrays

# The memory of a task that adds up the counts grows with this.
_TEXT_BYTES_PER_PARTITION = 500_000_000
# A line of this many bytes may be a sentence.
_SENTENCE_BYTES = 60
# A page is a *copy* if it has hardly more text of its own than a byline, and shares more sentences than a footer has.
_BYLINE_BYTES = 150
_FOOTER_BYTES = 200
# A line that is at most this many times as widespread as a page's own text came with it.
_SAME_SPREAD = 2
# A longer line, or so many sentences, may be from an article that many pages carry, and so stay in one of them.
_PARAGRAPH_BYTES = 400
_ARTICLE_BYTES = 1000
_WIDEST_ARTICLE_SPREAD = 20  # Sentences that more pages share are a sidebar's headlines.
_DOCUMENTS_FOR_ESTIMATE = 4000
_CHARACTERS_OF_AN_EDGE = 200
_NUMBER = r"[\d\x{1369}-\x{137c}]+(?:[.,:/-]\d+)*"


def lines_of(texts: pl.Series) -> pl.DataFrame:
    """A row for each `line`, with its `key` (none if blank), its `document` and that document's `fingerprint`."""
    documents = pl.DataFrame({"line": texts.str.split("\n"), "fingerprint": string_arrays.hashes(texts)})
    lines = documents.with_row_index("document").explode("line")
    trimmed = pl.col("line").str.strip_chars()
    has_letter = trimmed.str.contains(r"\p{L}")  # A row of a table has nothing but its numbers to tell it by.
    plain_line = pl.when(has_letter).then(trimmed.str.replace_all(_NUMBER, "0")).otherwise(trimmed)
    plain_lines = lines.select(plain_line).to_series()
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
    # A blank line has no spread.
    lines = lines.with_columns(spread=pl.when(pl.col("key").is_not_null()).then(pl.col("spread").fill_null(1)))
    spread = pl.col("spread")
    line_bytes = pl.col("line").str.len_bytes()
    is_shared_sentence = (spread >= least_spread) & (line_bytes >= _SENTENCE_BYTES)

    rare_bytes = pl.when(spread < least_spread).then(line_bytes).sum().over("document")
    shared_bytes = pl.when(is_shared_sentence).then(line_bytes).sum().over("document")
    is_copy = (rare_bytes < _BYLINE_BYTES) & (shared_bytes >= _FOOTER_BYTES)
    copied_spread = pl.when(is_shared_sentence).then(spread).min().over("document")
    own_spread = pl.when(is_copy).then(copied_spread).otherwise(spread.min().over("document"))
    is_widespread = (spread >= least_spread) & (spread > _SAME_SPREAD * own_spread)

    is_keeper = is_shared_sentence & (pl.col("keeper") == pl.col("fingerprint"))
    bytes_to_keep = pl.when(is_keeper).then(line_bytes).sum().over("document", "spread")
    is_article = (bytes_to_keep >= _ARTICLE_BYTES) & (spread <= _WIDEST_ARTICLE_SPREAD)
    is_kept_here = is_keeper & ((line_bytes >= _PARAGRAPH_BYTES) | is_article)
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


def estimate_of_framed(texts: pl.Series) -> int:
    """About how many texts start or end with a recurring line. Only their edges are read, so that many can be."""
    step = len(texts) // _DOCUMENTS_FOR_ESTIMATE + 1
    sample = texts.gather_every(step)
    first_lines = sample.str.head(_CHARACTERS_OF_AN_EDGE).str.extract(r"^(.*)\n")
    last_lines = sample.str.tail(_CHARACTERS_OF_AN_EDGE).str.extract(r"\n(.*)$")
    lines = lines_of(first_lines.fill_null("") + "\n" + last_lines.fill_null(""))
    recurring = counted(lines).filter(pl.col("spread") >= DEFAULT_SPREAD)
    return lines.join(recurring, on="key")["document"].n_unique() * step
