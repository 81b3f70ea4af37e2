"""A tokenizer that has been measured and exported, and may become a release."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from fidelbpe import storage
from fidelbpe.bpe import recipes
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit, shards
from fidelbpe.corpus.find.sources import unique
from fidelbpe.corpus.prepared import Corpus, SourceResults
from fidelbpe.evaluation import samples
from fidelbpe.evaluation.measuring import StoredMeasurements
from fidelbpe.evaluation.metrics import Metrics, Role, Scoreboard
from fidelbpe.evaluation.samples import Sample
from fidelbpe.release import provenance, redacting
from fidelbpe.release.evidence import Evidence
from fidelbpe.report import sizing
from fidelbpe.storage import digests
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.manifests import InputRecord
from fidelbpe.text import language_codes
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.forms import compressed, packed
from fidelbpe.tokenizer.stored import Bundle, StoredModel


@dataclass(frozen=True)
class Contender:
    """A tokenizer to measure: trained in this run, or brought from outside."""

    name: str
    role: Role
    model: StoredModel
    public_name: str | None = None  # What a release calls it, if its name is that of a file or a folder.


@dataclass(frozen=True)
class Growth:
    """Where a run with `train.grow` started."""

    served: list[str]  # The versions that were being served.
    base: str | None  # The one of them that it adds tokens to. None if there was no release yet.


@dataclass(frozen=True)
class PublicFacts:
    """The candidate's fields of the same names, with no sentence, file name or folder of the user's."""

    config: Config
    metrics: Metrics
    inputs: list[InputRecord]
    group_names: list[str]


@dataclass(frozen=True)
class Candidate:
    config: Config = field(repr=False)
    store: str
    identity: str  # The digest of all that makes it this release and no other.
    model: StoredModel
    bundle: Bundle
    metrics: Metrics = field(repr=False)
    rivals: dict[str, StoredModel]  # Those that its full report shows beside it, by name.
    inputs: list[InputRecord] = field(repr=False)
    public: PublicFacts = field(repr=False)
    text_digest: str
    growth: Growth | None
    # The parts of its Evidence, which is kept so that the next run's gate can compare the two fairly.
    sample: Ref  # The lines that it was measured on.
    training_sample: Ref
    group_names: list[str]  # A group is the sample's lines from one subset or one evaluation file.
    seen: list[Ref]  # Fingerprints of the documents and lines that it trained on.
    sketches: list[Ref]  # Parts of those documents' MinHashes, to know near copies by.

    @property
    def name(self) -> str:
        return self.config.name

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.model.open()

    def grew_from(self, version: str) -> bool:
        return self.growth is not None and self.growth.base == version

    @cached_property
    def lines(self) -> pl.DataFrame:
        return self.evidence.lines()

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(
            sample=self.sample.table(),
            training_sample=self.training_sample.table(),
            groups=self.group_names,
            fingerprints=shards.read(self.seen)["fingerprint"],
            sketches=shards.read(self.sketches)["sketch"],
        )


def assemble(
    config: Config,
    corpus: Corpus,
    *,
    contenders: Sequence[Contender],
    measurements: StoredMeasurements,
    sample: Sample,
    training_sample: Sample,
    bundle: Bundle,
    growth: Growth | None,
    notes: Sequence[str],
) -> Candidate:
    """`contenders` are the tokenizers that were measured, ours first."""
    ours, *others = contenders
    model = replace(ours.model, notes=[*ours.model.notes, *notes])
    contenders = [replace(ours, model=model), *others]
    metrics = _metrics(config, corpus, contenders, measurements, bundle)
    rivals = {}
    for figures, contender in zip(metrics.tokenizers.others, contenders[1:], strict=True):
        if contender.role != Role.SIZE:  # That is only ours again.
            rivals[figures.name] = contender.model

    public_corpus = corpus.with_public_names()
    public_contenders = [replace(contender, name=contender.public_name or contender.name) for contender in contenders]
    public = PublicFacts(
        config=redacting.public_config(config),
        metrics=redacting.without_quotations(_metrics(config, public_corpus, public_contenders, measurements, bundle)),
        inputs=redacting.by_digest(provenance.inputs_of(public_corpus.sources)),
        group_names=samples.layout(public_corpus).names,
    )

    batches = [batch for source in corpus.sources for batch in source.deduplicated]
    seen_lines = [batch.seen_lines for batch in batches]
    return Candidate(
        config=config,
        store=storage.absolute(config.out),
        identity=_identity(config, bundle, measurements),
        model=model,
        bundle=bundle,
        metrics=metrics,
        rivals=rivals,
        inputs=provenance.inputs_of(corpus.sources),
        public=public,
        text_digest=corpus.text_digest,
        growth=growth,
        sample=sample.lines,
        training_sample=training_sample.lines,
        group_names=samples.layout(corpus).names,
        seen=[corpus.seen, *seen_lines],
        sketches=[batch.sketches for batch in batches],
    )


def _metrics(
    config: Config, corpus: Corpus, contenders: Sequence[Contender], measurements: StoredMeasurements, bundle: Bundle
) -> Metrics:
    """The measurements, under the names that the corpus and the contenders have."""
    names = unique([contender.name for contender in contenders])
    views = list(samples.layout(corpus).views)
    figures = []
    for name, contender, measurement in zip(names, contenders, measurements.read(), strict=True):
        figures.append(measurement.named(name, contender.role, views=views, rare_tokens=contender.model.rare_tokens))
    scoreboard = Scoreboard(
        ours=figures[0],
        others=figures[1:],
        languages=samples.languages_of_views(corpus),
        parts=samples.parts(corpus, has_reference=bool(config.evaluate.reference)),
    )
    notes = contenders[0].model.notes + _caveats(config, corpus.sources)
    if config.evaluate.model_size and scoreboard.with_role(Role.SIZE):
        notes.append(sizing.recommendation(scoreboard, config.evaluate.model_size))
    return Metrics(
        name=config.name,
        recipe="extend" if config.extend else config.recipe,
        tokenizers=scoreboard,
        corpus=audit.of_sources(corpus.sources),
        notes=notes,
        doubtful_tokens=bundle.doubtful,
        left_out=bundle.left_out,
        model_size=config.evaluate.model_size,
    )


def losses(config: Config) -> list[str]:
    """What the tokenizer can't give back by design. An extension loses what its base does, and no more."""
    if config.extend:
        return []
    return recipes.named(config.recipe).losses(config.train)


def _identity(config: Config, bundle: Bundle, measurements: StoredMeasurements) -> str:
    """A digest of the files, the figures and the licence. A rerun that gets the same one has nothing new to publish."""
    # Compressed bytes depend on the library that Python was built with, so their settings stand for them.
    compressed_files = {*compressed.FORM.names, packed.FILE}
    file_digests = [ref.sha256 for name, ref in bundle.files.items() if name not in compressed_files]
    file_digests.append(measurements.file.sha256)
    return digests.fingerprint([file_digests, config.compress.model_dump(), config.publish.license])


def _caveats(config: Config, sources: Sequence[SourceResults]) -> list[str]:
    notes = []
    for source in sources:
        is_trained_on = any(split.training.documents for split in source.splits())
        has_held_out = any(split.held_out.documents for split in source.splits())
        if is_trained_on and not has_held_out:
            notes.append(
                f"Nothing of '{source.name}' is held out, so its figures come from training text and are too good."
            )
        mixed_languages = audit.unlabelled_mixture(source)
        if mixed_languages:
            *others, last = [language_codes.name_of(lang) for lang in mixed_languages]
            notes.append(
                f"'{source.name}' mixes {', '.join(others)} and {last}, and is measured as a whole. "
                "To measure each language, turn on normalize.detect_language."
            )
    lost = losses(config)
    if lost:
        notes.append(f"This tokenizer is lossy: it loses {' and '.join(lost)}.")
    return notes
