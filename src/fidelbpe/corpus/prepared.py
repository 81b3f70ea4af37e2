"""A corpus after ingest, normalize and dedupe: each source's results, and the subsets that training weighs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.corpus.quotes import Duplicate
from fidelbpe.corpus.shards import Cleaned, Deduplicated, FileReport, Ingested, Shard, Split
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.text.language_codes import UNKNOWN

# A rarer label in a source is likely a mistake. As a subset of its own, `train.temperature` would give it much weight.
_LEAST_SUBSET_SHARE = 0.02


@dataclass(frozen=True)
class SourceResults:
    """A source or an evaluation file, and its results from each stage that has run."""

    found: SourceFiles
    ingested: Sequence[Ingested]
    cleaned: Sequence[Cleaned] = ()
    deduplicated: Sequence[Deduplicated] = ()
    duplicates: Mapping[str, Duplicate] = field(default_factory=dict)  # An example of each kind, by its reason.

    @property
    def name(self) -> str:
        return self.found.name

    def file_reports(self) -> list[tuple[InputFile, FileReport]]:
        reports = [report for result in self.ingested for report in result.files]
        return list(zip(self.found.files, reports, strict=True))

    def renamed(self, name: str) -> "SourceResults":
        source = self.found.source.model_copy(update={"name": name})
        return replace(self, found=replace(self.found, source=source))

    def raw_shards(self) -> list[Shard]:
        return [shard for result in self.ingested for shard in result.shards]

    def splits(self) -> list[Split]:
        return [split for batch in self.deduplicated for split in batch.splits]

    def kept_shards(self) -> list[Shard]:
        """What the last stage that ran has kept."""
        if self.deduplicated:
            training = [split.training for split in self.splits()]
            held_out = [split.held_out for split in self.splits()]
            return training + held_out
        if self.cleaned:
            return [result.shard for result in self.cleaned]
        return self.raw_shards()


@dataclass(frozen=True)
class Subset:
    """A source's text in one language: the unit that is weighted, held out and measured."""

    label: str | None  # Its documents' language, or `und` if the detector knew none. None if they have no label.
    source: SourceResults
    splits: list[Split]
    qualifier: str  # Such as " in tir", if its source has other subsets too.

    @property
    def lang(self) -> str | None:
        return None if self.label == UNKNOWN else self.label

    @property
    def name(self) -> str:
        return self.source.name + self.qualifier

    @property
    def weight(self) -> float:
        return self.source.found.source.weight

    @property
    def training(self) -> list[Shard]:
        return [split.training for split in self.splits]

    @property
    def held_out(self) -> list[Shard]:
        return [split.held_out for split in self.splits]

    @property
    def training_bytes(self) -> int:
        return sum(shard.bytes for shard in self.training)

    @property
    def has_held_out(self) -> bool:
        return any(shard.documents for shard in self.held_out)


@dataclass(frozen=True)
class Corpus:
    """What one tokenizer learns from and is measured on."""

    subsets: list[Subset]
    evaluation_files: list[SourceResults]
    seen: Ref  # The fingerprints of the documents that training may meet.
    text_digest: str  # The same for the same documents, in whatever files and however often.
    written_by: Mapping[Shard, object]  # The task behind each training shard, for the run's graph in Prefect.

    @classmethod
    def without_text(cls, evaluation_files: list[SourceResults]) -> "Corpus":
        """For a run that learns from nothing."""
        return cls([], evaluation_files, seen=Ref("", ""), text_digest="", written_by={})

    @property
    def sources(self) -> list[SourceResults]:
        """Each source once, though it may have several subsets. A source holds lists, so it can't go in a set."""
        by_identity = {id(subset.source): subset.source for subset in self.subsets}
        return list(by_identity.values())

    @property
    def languages(self) -> list[str]:
        labels = [subset.lang for subset in self.subsets if subset.lang]
        return list(dict.fromkeys(labels))  # Each once, in order.

    @property
    def trainable(self) -> list[Subset]:
        return [subset for subset in self.subsets if subset.training_bytes]

    def writers(self) -> list[object]:
        """The tasks that wrote these subsets."""
        return [self.written_by[shard] for subset in self.subsets for shard in subset.training]

    def in_language(self, lang: str) -> "Corpus":
        subsets = [subset for subset in self.subsets if subset.lang == lang]
        return replace(self, subsets=subsets)

    def with_public_names(self) -> "Corpus":
        """The same corpus, with a number in place of each name that was taken from a file or a folder."""
        renamed = {}
        for number, source in enumerate(self.sources, start=1):
            renamed[source.name] = source if source.found.is_named_by_user else source.renamed(f"source {number}")
        subsets = [replace(subset, source=renamed[subset.source.name]) for subset in self.subsets]

        evaluation_files = []
        for number, file in enumerate(self.evaluation_files, start=1):
            evaluation_files.append(file.renamed(f"evaluation file {number}"))
        return replace(self, subsets=subsets, evaluation_files=evaluation_files)


def subsets_of(source: SourceResults) -> list[Subset]:
    """A subset for each of the source's main languages, the largest first. Rarer languages join the largest."""
    languages = _main_languages(source)
    largest_language = languages[0]
    splits_by_language: dict[str | None, list[Split]] = {lang: [] for lang in languages}
    for split in source.splits():
        if split.lang in languages:
            splits_by_language[split.lang].append(split)
        else:
            splits_by_language[largest_language].append(split)

    subsets = []
    for lang, splits in splits_by_language.items():
        qualifier = "" if len(languages) == 1 else _qualifier(lang)
        subsets.append(Subset(lang, source, splits, qualifier))
    return subsets


def _qualifier(lang: str | None) -> str:
    return f" in {lang}" if lang else " with no label"


def _main_languages(source: SourceResults) -> list[str | None]:
    """The labels that have enough of the source's text, the largest first. None is the label of unlabelled text."""
    bytes_by_language = Counter[str | None]()
    for split in source.splits():
        bytes_by_language[split.lang] += split.training.bytes + split.held_out.bytes
    least_bytes = _LEAST_SUBSET_SHARE * bytes_by_language.total()
    languages = [lang for lang, size in bytes_by_language.most_common() if size >= least_bytes]
    if not languages:
        return [None]  # The source is empty, or has only rare labels. It still makes one subset, with no language.
    return languages
