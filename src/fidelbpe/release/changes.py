"""What has changed since the release that is being served, to explain why a gate refused the candidate."""

import json

from fidelbpe.config.settings import Config
from fidelbpe.release import diffing, provenance, redacting, served, training_config
from fidelbpe.release.candidate import Candidate
from fidelbpe.release.decision import Change
from fidelbpe.release.served import Release
from fidelbpe.storage.manifests import CONFIG_FILE

# The sections and keys that shape a tokenizer. The sizes and the files themselves are compared apart from these.
_SHAPING = ("recipe", "seed", "input", "normalize", "dedupe", "train", "extend")
_LONGEST_SHOWN_VALUE = 60


def since(release: Release, candidate: Candidate) -> list[Change]:
    in_full = served.in_full(candidate.store, candidate.name, release.version) or release
    return [*_of_size(release, candidate), *_of_settings(in_full, candidate), *_of_files(in_full, candidate)]


def _of_size(release: Release, candidate: Candidate) -> list[Change]:
    if release.tokenizer is None:
        return []
    then = release.tokenizer.vocab_size
    now = candidate.tokenizer.vocab_size
    if now == then:
        return []
    what = f"The vocabulary went from {then:,} tokens to {now:,}."
    if now > then:
        return [Change(what, mend=None)]
    if candidate.config.extend:
        return [Change(what, mend=f"Add {then - now:,} more tokens.")]
    if candidate.config.vocab_size < then:
        return [Change(what, mend=f"Set vocab_size to {then} or more.")]
    return [Change(what, mend=f"Give it more text, since this corpus is too small for {then:,} tokens.")]


def _of_settings(release: Release, candidate: Candidate) -> list[Change]:
    old_file = release.file(CONFIG_FILE)
    if old_file is None:
        return []
    new_file = training_config.render(candidate.config, version=release.version, inputs=candidate.inputs)
    changes = []
    for key, values in diffing.changed_settings(old_file, new_file).items():
        section, *_ = key.split(".")
        if section in _SHAPING and not redacting.is_left_out(values["old"]):
            then = _shown(values["old"])
            now = _shown(values["new"])
            changes.append(Change(f"The setting {key} went from {then} to {now}.", mend=f"Set {key} back to {then}."))
    if release.config and _weights(release.config) != _weights(candidate.config):
        changes.append(Change("The sources have other weights.", mend="Give the sources the weights that they had."))
    return changes


def _weights(config: Config) -> list[float]:
    return sorted(source.weight for source in config.sources if source.weight != 1)


def _shown(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN_VALUE else f"{text[:_LONGEST_SHOWN_VALUE]}…"


def _of_files(release: Release, candidate: Candidate) -> list[Change]:
    if not release.inputs:
        return []
    files = provenance.differences(release.inputs, candidate.inputs)
    changes = []
    if files.removed:
        what = f"These files are gone: {provenance.first_few(files.removed)}."
        changes.append(Change(what, mend="Give it the files that are gone, too."))
    if files.changed:
        what = f"These files have changed: {provenance.first_few(files.changed)}."
        changes.append(Change(what, mend="Check that the changed files are whole."))
    if files.added:
        what = f"These files are new: {provenance.first_few(files.added)}."
        changes.append(Change(what, mend="If the new text is of another kind, raise vocab_size to make room for it."))
    return changes
