"""What a run with `train.grow` starts from: a release that is being served, and the text that is new to it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import yaml

from fidelbpe.config import parsing
from fidelbpe.config.settings import Config
from fidelbpe.corpus.dedupe import signatures
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.corpus.shards import DIGEST_LENGTH
from fidelbpe.errors import InputError
from fidelbpe.extension import base_files, bases
from fidelbpe.extension.bases import Base
from fidelbpe.release import catalog, evidence, examining, provenance
from fidelbpe.release.places import Place
from fidelbpe.release.served import Release
from fidelbpe.storage import manifests

log = logging.getLogger(__name__)

# `train.grow` only adds tokens to a release, so a later change to one of these settings has no effect.
_FIXED_BY_THE_FIRST_RELEASE = (
    "recipe",
    "vocab_size",
    "train.special_tokens",
    "train.template",
    "train.lowercase",
    "train.digits",
    "train.chat_template",
    "train.reserved_tokens",
)


def release_to_grow(releases: Sequence[Release], store: Place) -> Release | None:
    """The newest of the served releases whose growth would move no id at a destination."""
    newest_first = sorted(releases, key=lambda release: manifests.number(release.version), reverse=True)
    at_destinations = [release for release in releases if release.place != store]
    for release in newest_first:
        if all(_keeps_ids(release, of=other) for other in at_destinations):
            return release
    return newest_first[0] if newest_first else None


def _keeps_ids(release: Release, *, of: Release) -> bool:
    if release.tokenizer is None or of.tokenizer is None:
        return release is of
    return examining.changed_ids(release.tokenizer, of.tokenizer) is None


def has_new_text(corpus: Corpus, release: Release, config: Config) -> bool:
    """Whether any of the deduplicated corpus is new to the release. A copy of its text is not, in whatever file."""
    our_files = provenance.digests_of(provenance.inputs_of(corpus.sources))
    if our_files <= provenance.digests_of(release.inputs):
        return False
    if release.manifest and release.manifest.text == corpus.text_digest:
        return False
    record = evidence.read(catalog.records(config.out, config.name, release.version))
    short_digests = provenance.short_digests_of(release.inputs)
    is_from_its_files = pl.col("id").str.head(DIGEST_LENGTH).is_in(short_digests)

    # Of two copies dedupe keeps the first, which may be the one in the new file.
    known = [np.empty(0, np.uint64)]
    for source in corpus.sources:
        for cleaned in source.cleaned:
            documents = cleaned.shard.file.table("id", "text").filter(is_from_its_files)
            known.append(signatures.fingerprints(documents["text"]))
    known_fingerprints = pl.Series(np.concatenate(known)).implode()

    for subset in corpus.subsets:
        for shard in subset.training:
            texts = shard.file.table("id", "text").filter(~is_from_its_files)["text"]
            documents = pl.DataFrame({"document": signatures.fingerprints(texts), "text": texts})
            documents = documents.filter(~pl.col("document").is_in(known_fingerprints))
            if documents.is_empty():
                continue
            if record is None or not record.has_met(documents).all():
                return True
    return False


def as_base(release: Release, config: Config, script: str) -> Base:
    """A release of ours as the base that `train.grow` adds tokens to."""
    if release.tokenizer is None:
        raise InputError(f"{release.address} is damaged, so it can't be grown. Use `fidelbpe rollback` first.")
    _warn_of_unused_settings(config, release)

    backend = release.tokenizer.backend
    files = {backend.filename: backend.data}
    # If the manifest is lost, nothing lists the release's files, so the usual names are tried.
    names = release.manifest.files if release.manifest else base_files.CARRIED_OVER
    for name in names:
        data = release.file(name) if base_files.is_tokenizer_file(name) else None
        if data:
            files[name] = data
    base = bases.from_files(release.version, files, add=config.train.grow, script=script)
    if base.origin and release.recipe == "balanced":
        return replace(base, origin=base.origin._replace(recipe="balanced"))
    return base


def _warn_of_unused_settings(config: Config, release: Release) -> None:
    recorded = yaml.safe_load(release.file(manifests.CONFIG_FILE) or b"{}")
    stated = config.model_dump(mode="json", exclude_unset=True)  # Without the defaults, which nobody asked for.
    # Both go by dotted keys, such as "train.digits".
    then = dict(parsing.dotted(recorded))
    now = dict(parsing.dotted(stated))
    unused = []
    for key in _FIXED_BY_THE_FIRST_RELEASE:
        is_in_both = key in then and key in now
        if is_in_both and then[key] != now[key]:
            unused.append(key)
    if unused:
        log.warning("train.grow follows %s, so these settings have no effect: %s", release.version, ", ".join(unused))
