"""What a run with `train.grow` starts from: a release that is being served, and the text that is new to it."""

import logging
from collections.abc import Sequence

import polars as pl
import yaml

from fidelbpe.config import parsing
from fidelbpe.config.settings import Config
from fidelbpe.corpus.dedupe import signatures
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.errors import InputError
from fidelbpe.evaluation import comparison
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
    if record is None or record.sketches is None:
        return True

    # What the release held out is no more new than what it trained on.
    held_out_sketches = signatures.sketches(comparison.as_documents(record.sample)["text"])
    known_keys = pl.concat([record.sketches, pl.Series(held_out_sketches.ravel())])
    for source in corpus.sources:
        for batch in source.deduplicated:
            keys = batch.sketches.table()["sketch"]
            is_known_key = keys.is_in(known_keys.implode()).to_numpy()
            # A document has a row of keys, and is known if any of them is.
            is_known = is_known_key.reshape(-1, signatures.SKETCH_BANDS).any(axis=1)
            if not is_known.all():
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
    return bases.from_files(release.version, files, add=config.train.grow, script=script)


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
