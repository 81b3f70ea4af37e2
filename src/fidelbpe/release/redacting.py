"""What a release leaves out. People share it, so it holds no sentence, file name or folder of the user's.

The store's records have the same facts in full.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fidelbpe.config.settings import Config
from fidelbpe.corpus.audit import FileAudit, SourceAudit
from fidelbpe.corpus.find.sources import DEFAULT_DATA
from fidelbpe.corpus.shards import RuleEffect
from fidelbpe.evaluation import samples
from fidelbpe.evaluation.metrics import Metrics, Previous, TokenizerMetrics
from fidelbpe.extension import base_files
from fidelbpe.storage import digests, manifests, versioned
from fidelbpe.storage.manifests import CARD_FILE, CONFIG_FILE, MANIFEST, METRICS_FILE, REPORT_FILE, InputRecord
from fidelbpe.tokenizer import loading

# It takes the place of a setting's value.
LEFT_OUT = "(left out)"
_DIGEST_SHOWN = 12
_FRONT_MATTER = re.compile(rb"---\n.*?\n---\n", re.DOTALL)


def by_digest(inputs: Sequence[InputRecord]) -> list[InputRecord]:
    return [replace(file, name=file.sha256[:_DIGEST_SHOWN]) for file in inputs]


def without_quotations(metrics: Metrics) -> Metrics:
    """The metrics must have public names for their sources and tokenizers already."""
    scoreboard = replace(
        metrics.tokenizers,
        ours=_without_failures(metrics.ours),
        others=[_without_failures(other) for other in metrics.tokenizers.others],
    )
    return replace(metrics, tokenizers=scoreboard, corpus=[_counts_of(audit) for audit in metrics.corpus])


def _without_failures(tokenizer: TokenizerMetrics) -> TokenizerMetrics:
    texts = {name: replace(figures, failures=[]) for name, figures in tokenizer.texts.items()}
    return replace(tokenizer, texts=texts)


def _counts_of(audit: SourceAudit) -> SourceAudit:
    files = []
    for number, file in enumerate(audit.files, start=1):
        # A column's name may be a sentence, where the first row of a table was taken for its header.
        files.append(FileAudit(name=f"file {number}", documents=file.documents, fields=[], left_out=[]))
    rules = {rule: RuleEffect(effect.documents, before="", after="") for rule, effect in audit.rules.items()}
    return replace(audit, files=files, rules=rules, drop_examples={}, drop_details={}, passed_over=[])


def with_public_names(previous: Previous, *, names: Sequence[str], public_names: Sequence[str]) -> Previous:
    """Our own texts get their public names, and those of the earlier release a number."""
    public_name_of = {}
    for name, public_name in zip(names, public_names, strict=True):
        public_name_of[samples.as_training_text(name)] = samples.as_training_text(public_name)
        public_name_of[name] = public_name

    texts = {}
    their_count = 0
    for name, compared in previous.texts.items():
        if name in public_name_of:
            texts[public_name_of[name]] = compared
        else:
            their_count += 1
            texts[f"text {their_count} of {previous.version}"] = compared
    return replace(previous, texts=texts)


def public_config(config: Config) -> Config:
    """The config with LEFT_OUT for each location, and for `train.forbid`, which may list what must stay private."""
    evaluate = config.evaluate
    evaluate_changes = {
        "files": _each_left_out(evaluate.files),
        "reference": LEFT_OUT if evaluate.reference else None,
        "compare": tuple(_public_model(model) for model in evaluate.compare),
    }
    changes = {
        "data": () if config.data == (DEFAULT_DATA,) else _each_left_out(config.data),
        "sources": tuple(source.model_copy(update={"path": LEFT_OUT}) for source in config.sources),
        "train": config.train.model_copy(update={"forbid": _each_left_out(config.train.forbid)}),
        "evaluate": evaluate.model_copy(update=evaluate_changes),
    }
    if config.extend:
        changes["extend"] = config.extend.model_copy(update={"base": _public_model(config.extend.base)})
    return config.model_copy(update=changes)


def _each_left_out(values: Sequence[str]) -> tuple[str, ...]:
    return (LEFT_OUT,) * len(values)


def _public_model(model: str) -> str:
    return model if base_files.is_public(model) else LEFT_OUT


def is_left_out(setting: object) -> bool:
    """Whether the value of a setting is LEFT_OUT, or has it somewhere inside."""
    return json.dumps(LEFT_OUT) in json.dumps(setting)


def fit_to_send(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """A release's files, for a destination. Up to 0.2.0, those that describe a tokenizer quoted its text."""
    manifest = manifests.parse(files[MANIFEST], MANIFEST)
    if manifest.is_redacted:
        return dict(files)

    left_out = (METRICS_FILE, CONFIG_FILE, REPORT_FILE, MANIFEST)
    kept = {name: data for name, data in files.items() if name not in left_out}
    front_matter = _FRONT_MATTER.match(files[CARD_FILE])  # It has the licence.
    card = f"\nThis is release `{manifest.version}`, made by fidelbpe. Its report quotes its text, and is left out.\n"
    kept[CARD_FILE] = (front_matter[0] if front_matter else b"") + card.encode()
    if loading.CONFIG_FILE in kept:
        tokenizer_config = json.loads(kept[loading.CONFIG_FILE])
        kept[loading.CONFIG_FILE] = versioned.dumps(base_files.without_paths(tokenizer_config))

    inputs = [replace(file, source="") for file in by_digest(manifest.inputs)]
    file_digests = {name: digests.sha256(kept[name]) for name in sorted(kept)}
    kept[MANIFEST] = replace(manifest, files=file_digests, inputs=inputs, is_redacted=True).to_bytes()
    return kept
