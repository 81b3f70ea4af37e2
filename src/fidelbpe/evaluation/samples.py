"""Bounded samples of text to evaluate on: lines, each with its `group`, its `document`'s fingerprint and its `file`.

A *group* is the text of one subset or of one evaluation file. A *view* is a set of groups with figures of its own.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from fidelbpe.corpus import audit
from fidelbpe.corpus.dedupe import signatures
from fidelbpe.corpus.find.sources import unique
from fidelbpe.corpus.prepared import Corpus, Subset
from fidelbpe.corpus.shards import DIGEST_LENGTH, Shard
from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.text import string_arrays

SCHEMA = pl.Schema({"document": pl.UInt64, "file": pl.String, "text": pl.String})
_DRAWN_SCHEMA = pl.Schema({"id": pl.String, "text": pl.String, "draw": pl.Float64})
_LONGEST_LINE = 100_000  # In characters.


@dataclass(frozen=True)
class Group:
    shards: list[Shard]
    is_file: bool


@dataclass(frozen=True)
class SampleLayout:
    groups: list[Group]
    names: list[str]  # Of the groups.
    views: dict[str, list[int]]  # The numbers of each view's groups, by the view's name.
    first_file: int  # The group of the first evaluation file, which is `evaluate.reference` if that is set.


@dataclass(frozen=True)
class Sample(Result):
    lines: Ref
    file_documents: dict[int, int]  # How many documents each evaluation file has in all, by its group.


def layout(corpus: Corpus) -> SampleLayout:
    """A group for each subset and for each evaluation file. Each group is a view, and so is each pool of them."""
    groups = []
    names = []
    for subset in corpus.subsets:
        if subset.has_held_out:
            groups.append(Group(subset.held_out, is_file=False))
            names.append(f"{subset.name} held-out")
        else:
            groups.append(Group(subset.training, is_file=False))
            names.append(f"{subset.name} training text")
    for file in corpus.evaluation_files:
        groups.append(Group(file.raw_shards(), is_file=True))
        names.append(file.name)
    names = unique(names)

    # The pools come first, since the headline figures are for the first view.
    pools = {name: members for name, members in _pools(corpus.subsets).items() if len(members) > 1}
    # A source may be called "all".
    pool_names = unique([*names, *pools])[len(names) :]
    views = dict(zip(pool_names, pools.values(), strict=True))
    for number, name in enumerate(names):
        views[name] = [number]
    return SampleLayout(groups, names, views, first_file=len(corpus.subsets))


def languages_of_views(corpus: Corpus) -> dict[str, str]:
    """The language of each view whose text is known to be in one, or `und` if the detector found it to be in none."""
    languages = [_language_of(subset) for subset in corpus.subsets]
    languages += [audit.main_language(file) for file in corpus.evaluation_files]
    by_view = {}
    for view, groups in layout(corpus).views.items():
        first, *others = (languages[group] for group in groups)
        if first and all(other == first for other in others):
            by_view[view] = first
    return by_view


def _language_of(subset: Subset) -> str | None:
    if subset.label:
        return subset.label
    # The detector's sample is of the whole source, so it says nothing of a part of it.
    is_the_whole_source = len(subset.splits) == len(subset.source.splits())
    return audit.main_language(subset.source) if is_the_whole_source else None


def parts(corpus: Corpus, *, has_reference: bool) -> list[str]:
    """The views that have each text once: one for each labelled language, and one for each other subset or file.

    The reference is only there to state costs against, and is left out.
    """
    whole = layout(corpus)
    labels = [subset.lang for subset in corpus.subsets]
    taken = {whole.first_file} if has_reference else set()
    chosen = []
    for view, groups in whole.views.items():  # A language's pool comes before its groups.
        if len(groups) > 1:
            own_labels = {labels[group] for group in groups}
            if len(own_labels) > 1 or None in own_labels:
                continue
        if taken.isdisjoint(groups):
            chosen.append(view)
            taken.update(groups)
    return chosen


def as_training_text(group_name: str) -> str:
    """What to call the training text that goes with a group of held-out text."""
    if group_name.endswith(" held-out"):
        return group_name.removesuffix(" held-out") + " training text"
    return group_name


def _pools(subsets: list[Subset]) -> dict[str, list[int]]:
    """The groups to measure together, by the pool's name: all held-out text, and that of each language."""
    pools: defaultdict[str, list[int]] = defaultdict(list)
    for number, subset in enumerate(subsets):
        if subset.has_held_out:
            pools["all held-out"].append(number)
            if subset.lang:
                pools[f"held-out in {subset.lang}"].append(number)
    return pools


def all_training_text(corpus: Corpus) -> Group:
    shards = []
    for subset in corpus.subsets:
        shards += subset.training
    return Group(shards, is_file=False)


def training_groups(corpus: Corpus) -> list[Group]:
    """Each subset's training text, for the gate. It is empty where `layout` has that text already."""
    groups = []
    for subset in corpus.subsets:
        shards = subset.training if subset.has_held_out else []
        groups.append(Group(shards, is_file=False))
    return groups


def draw(batches: Iterable[pl.DataFrame], *, max_bytes: float, seed: int) -> pl.DataFrame:
    """The lines of a random choice of documents. The same seed gives the same lines, in whatever order batches come."""
    kept = _DRAWN_SCHEMA.to_frame()
    for documents in batches:
        # The draws under `seed` chose the lines that training counts, so this takes another seed.
        drawn = documents.select("id", "text", draw=pl.Series(string_arrays.draws(documents["text"], seed + 1)))
        shuffled = pl.concat([kept, drawn]).sort("draw", maintain_order=True)
        kept = _first_bytes(shuffled, max_bytes)
    file_digests = kept["id"].str.head(DIGEST_LENGTH)
    documents = _as_documents(kept["text"]).with_columns(file=file_digests)
    return _first_bytes(_as_lines(documents), max_bytes)


def take_start(batches: Iterable[string_arrays.Texts], *, max_bytes: float) -> tuple[pl.DataFrame, int]:
    """The first lines, which keeps parallel files in step, and how many documents there are in all."""
    kept = SCHEMA.to_frame()
    document_count = 0
    for texts in batches:
        document_count += len(texts)
        kept_bytes = kept["text"].str.len_bytes().sum()
        if kept_bytes < max_bytes:
            documents = _as_documents(pl.Series(texts))
            kept = pl.concat([kept, documents])
    lines = _first_bytes(_as_lines(kept), max_bytes)
    return lines, document_count


def join_groups(groups: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One table of all the lines, each with the number of its `group`."""
    numbered = []
    for number, lines in enumerate(groups):
        numbered.append(lines.with_columns(group=pl.lit(number, pl.Int32)))
    return pl.concat(numbered)


def _as_documents(texts: pl.Series) -> pl.DataFrame:
    fingerprints = signatures.fingerprints(texts)
    no_files = [None] * len(texts)
    return pl.DataFrame({"document": fingerprints, "file": no_files, "text": texts}, SCHEMA)


def _as_lines(documents: pl.DataFrame) -> pl.DataFrame:
    """A row for each line of the documents that is not empty."""
    text = pl.col("text")
    lists_of_lines = documents.with_columns(text.str.split("\n"))
    all_lines = lists_of_lines.explode("text")
    lines = all_lines.filter(text != "")

    # A very long line is cut into parts, so that it can't fill the sample alone.
    # One of 250,000 characters becomes three rows, which start at 0, 100,000 and 200,000.
    starts = pl.int_ranges(0, text.str.len_chars(), _LONGEST_LINE)
    lines_with_starts = lines.with_columns(start=starts)
    row_for_each_start = lines_with_starts.explode("start")
    part = text.str.slice(pl.col("start"), _LONGEST_LINE)
    return row_for_each_start.select("document", "file", part)


def _first_bytes(table: pl.DataFrame, max_bytes: float) -> pl.DataFrame:
    """The rows that start within the first `max_bytes` of text."""
    sizes = pl.col("text").str.len_bytes().cast(pl.Int64)
    starts = sizes.cum_sum() - sizes
    return table.filter(starts < max_bytes)
