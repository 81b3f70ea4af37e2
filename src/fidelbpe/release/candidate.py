"""A tokenizer that has been measured and exported, and may become a release."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fidelbpe import storage
from fidelbpe.bpe import recipes
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit, shards
from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.evaluation import metrics
from fidelbpe.evaluation.metrics import Measured
from fidelbpe.evaluation.samples import Layout, Sample
from fidelbpe.release import provenance
from fidelbpe.release.evidence import Evidence
from fidelbpe.report.tables import SIZE_ROLE
from fidelbpe.storage import digests
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.tokenizer.forms import compressed, packed
from fidelbpe.tokenizer.stored import Bundle, StoredModel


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
    sketches: Sequence[Ref]
    inputs: list[Json] = field(repr=False, compare=False)

    @property
    def model(self) -> StoredModel:
        return next(iter(self.models.values()))

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self.model.open()

    @cached_property
    def evidence(self) -> Evidence:
        sketches = shards.read(self.sketches)["sketch"]
        return Evidence(self.sample.table(), self.groups, shards.read(self.seen)["fingerprint"], sketches)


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
        "doubtful_tokens": bundle.doubtful,
        "left_out": bundle.left_out,
        "gate_failures": [f"{form} is broken: {why}" for form, why in bundle.broken.items()],
    }
    # Compressed bytes depend on the library that Python was built with, so their settings stand for them.
    plain = [ref for name, ref in bundle.files.items() if name not in (*compressed.FORM.names, packed.FILE)]
    content = [ref.sha256 for ref in (*plain, measured.figures)]
    identity = digests.fingerprint([content, config.compress.model_dump(), config.publish.license])
    packs = [pack for source in sources for pack in source.split]
    return Candidate(
        config=config,
        out=storage.absolute(config.out),
        identity=identity,
        bundle=bundle.files,
        metrics=figures,
        models=shown,
        sample=sample.lines,
        groups=layout.names,
        seen=[seen, *(pack.seen_lines for pack in packs)],
        sketches=[pack.sketches for pack in packs],
        inputs=provenance.inputs_of(sources),
    )


def losses(config: Config) -> list[str]:
    """What the tokenizer can't give back by design. An extension loses what its base does, and no more."""
    return [] if config.extend else recipes.named(config.recipe).losses(config.train)


def _caveats(config: Config, sources: Sequence[SourceRecord]) -> list[str]:
    notes = [
        f"Nothing of '{source.found.name}' is held out, so its figures come from training text and are too good."
        for source in sources
        if any(part.training.documents for part in source.parts())
        and not any(part.held_out.documents for part in source.parts())
    ]
    if lost := losses(config):
        notes.append(f"This tokenizer is lossy: it loses {' and '.join(lost)}.")
    return notes
