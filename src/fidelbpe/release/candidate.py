"""A tokenizer that has been measured and exported, and may become a release."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from fidelbpe import storage
from fidelbpe.bpe import recipes
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit
from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.evaluation import metrics
from fidelbpe.evaluation.metrics import Measured
from fidelbpe.evaluation.samples import Layout, Sample
from fidelbpe.evaluation.tables import SIZE_ROLE
from fidelbpe.release import catalog
from fidelbpe.storage import digests
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.urls import join
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer.stored import Bundle, StoredModel

METRICS_FILE = "training_metrics.json"


@dataclass(frozen=True)
class Candidate:
    config: Config = field(repr=False)
    out: str
    identity: str
    bundle: Mapping[str, Ref]
    metrics: Json = field(repr=False, compare=False)
    models: Mapping[str, StoredModel]  # This tokenizer, then those shown beside it.
    sample: Ref
    groups: list[str]
    seen: Sequence[Ref]  # Fingerprints of the documents and lines that training may have met.

    @property
    def model(self) -> StoredModel:
        return next(iter(self.models.values()))

    @property
    def home(self) -> str:
        return catalog.home(self.out, self.config.name)

    def version(self) -> str | None:
        """The whole release that this candidate already is, if any.

        A tokenizer that was rolled back counts as that release, whatever else has changed around it.
        """
        known, pointer = catalog.versions(self.home), catalog.pointer(self.home)
        alike = [
            name for name, found in known.items() if found["files"].get(self.model.filename) == self.model.file.sha256
        ]
        same = [name for name in alike if known[name]["identity"] == self.identity]
        if not same and pointer["version"] not in alike:
            same = [name for name in alike if name in pointer["withdrawn"]]
        return next((name for name in reversed(same) if catalog.is_whole(join(self.home, name))), None)

    def trained_on(self) -> pl.Series:
        return pl.concat(ref.table() for ref in self.seen)["fingerprint"]

    def is_done(self) -> bool:
        pointer = catalog.pointer(self.home)
        version = self.version()
        return version is not None and version in (pointer["version"], *pointer["withdrawn"])


def assemble(
    config: Config,
    sources: Sequence[SourceRecord],
    seen: Ref,
    entrants: Mapping[str, tuple[str, StoredModel]],
    layout: Layout,
    sample: Sample,
    measured: Measured,
    bundle: Bundle,
) -> Candidate:
    """`entrants` has the role and model of each tokenizer that was measured, this one first."""
    labels = [
        {"name": name, "role": role, "rare_tokens": model.rare_tokens} for name, (role, model) in entrants.items()
    ]
    shown = {name: model for name, (role, model) in entrants.items() if role != SIZE_ROLE}
    figures = {
        "name": config.name,
        "recipe": "extend" if config.extend else config.recipe,
        "tokenizers": metrics.named(json.loads(measured.figures.read()), labels, list(layout.views)),
        "corpus": list(map(audit.of_source, sources)),
        "notes": [*next(iter(shown.values())).notes, *_caveats(config, sources)],
        "left_out": bundle.left_out,
        "gate_failures": [f"{form} is broken: {why}" for form, why in bundle.broken.items()],
    }
    content = [ref.sha256 for ref in (*bundle.files.values(), measured.figures)]
    identity = digests.fingerprint([content, config.publish.license])
    all_seen = [seen, *(pack.seen_lines for source in sources for pack in source.split)]
    out = storage.absolute(config.out)
    return Candidate(config, out, identity, bundle.files, figures, shown, sample.lines, layout.names, all_seen)


def losses(config: Config) -> list[str]:
    """What the tokenizer can't give back by design. An extension loses what its base does, and no more."""
    return [] if config.extend else recipes.named(config.recipe).losses(config.train)


def _caveats(config: Config, sources: Sequence[SourceRecord]) -> list[str]:
    notes = [
        f"Nothing of '{source.found.name}' is held out, so its figures come from training text and are too good."
        for source in sources
        if any(pack.training.documents for pack in source.split)
        and not any(pack.held_out.documents for pack in source.split)
    ]
    if lost := losses(config):
        notes.append(f"This tokenizer is lossy: it loses {' and '.join(lost)}.")
    return notes
