"""A repository on the Hugging Face Hub, as a place that serves releases.

Each release is one commit and a tag with its version. The release that the branch `main` holds is the latest.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fidelbpe.errors import InputError
from fidelbpe.release import catalog, redacting
from fidelbpe.storage import digests, faults, manifests
from fidelbpe.storage.hub import TIMEOUT_SECONDS, explained, hf
from fidelbpe.storage.manifests import MANIFEST, Pointer
from fidelbpe.storage.urls import basename

# The Hub puts these in every new repository.
_FILES_OF_AN_EMPTY_REPOSITORY = {".gitattributes"}


class _ReleaseOnMain(NamedTuple):
    version: str
    files: set[str]
    withdrawn: list[str]  # Those that had been rolled back when it was made.


class _FilesOnMain(NamedTuple):
    ours: set[str]  # Those that the latest release wrote.
    theirs: set[str]  # Those that somebody has added.


@dataclass(frozen=True)
class Repository:
    """A `places.Place`, where the methods are described."""

    label: str  # The repository's id, OWNER/NAME.
    private: bool

    @faults.retrying
    def check(self) -> None:
        """Raise now what `serve` would raise after the training. This creates the repository if it is missing."""
        with self._explaining_errors():
            self._open_for_publishing()
            # Only asking to upload a file shows whether the token may write. Nothing is uploaded.
            trial_upload = hf.CommitOperationAdd(MANIFEST, b"{}")
            hf.HfApi().preupload_lfs_files(self.label, [trial_upload])

    @faults.retrying
    def pointer(self) -> Pointer:
        with self._explaining_errors():
            latest = self._release_on_main()
            if latest is None:
                return Pointer(version=None, withdrawn=[])
            # A release that is newer than the one on `main` has been rolled back.
            latest_number = manifests.number(latest.version)
            newer = [tag for tag in self._version_tags() if manifests.number(tag) > latest_number]
            return Pointer(version=latest.version, withdrawn=latest.withdrawn + newer)

    @faults.retrying
    def versions(self) -> list[str]:
        with self._explaining_errors():
            return self._version_tags()

    def address(self, version: str) -> str:
        return f"{self.label}@{version}"

    @faults.retrying
    def read(self, version: str, file: str) -> bytes | None:
        with self._explaining_errors():
            if version in self._version_tags():
                return self._download(file, tag=version)
            # A publish that was cut short has its commit on `main`, but no tag yet.
            return self._download(file)

    @faults.retrying
    def serves(self, folder: str) -> bool:
        """Whether the release in that folder of the store is on `main`, and has its tag."""
        version = basename(folder)
        with self._explaining_errors():
            latest = self._release_on_main()
            if latest is None or latest.version != version:
                return False
            return version in self._version_tags()

    def serve(self, folder: str, withdrawn: Sequence[str], *, replacing: str | None) -> None:
        """`withdrawn` is not stored here, since `pointer` works it out from the tags and the manifest."""
        version = basename(folder)
        files = redacting.fit_to_send(catalog.read(folder))
        catalog.check_unchanged(self.label, self.pointer(), expected=(replacing, version))
        self._commit(version, files)

    def point_at(self, version: str, withdrawn: Sequence[str]) -> None:
        if self.pointer().version == version:
            return
        files = self._files_of(version)
        if files is None:
            raise InputError(f"{self.address(version)} is damaged: its files don't match its manifest.")
        self._commit(version, redacting.fit_to_send(files))

    def has_whole(self, version: str) -> bool:
        return self._files_of(version) is not None

    def _files_of(self, version: str) -> dict[str, bytes] | None:
        """None if the release is not all here."""
        manifest_file = self.read(version, MANIFEST)
        if manifest_file is None:
            return None
        files = {MANIFEST: manifest_file}
        for name, digest in manifests.parse(manifest_file, self.address(version)).files.items():
            data = self.read(version, name)
            if data is None or digests.sha256(data) != digest:
                return None
            files[name] = data
        return files

    @faults.retrying
    def _commit(self, version: str, files: dict[str, bytes]) -> None:
        with self._explaining_errors():
            on_main = self._open_for_publishing()
            in_the_way = sorted(on_main.theirs & files.keys())
            if in_the_way:
                raise InputError(
                    f"{self.label} has files that fidelbpe did not write and would replace: {', '.join(in_the_way)}. "
                    "Remove them, or name another repository."
                )

            operations: list[hf.CommitOperation] = []
            for name, content in files.items():
                operations.append(hf.CommitOperationAdd(name, content))
            # Files of the previous release that this one doesn't have.
            for stale_name in sorted(on_main.ours - files.keys()):
                operations.append(hf.CommitOperationDelete(stale_name))

            api = hf.HfApi()
            commit = api.create_commit(self.label, operations, commit_message=f"Release {version}")
            api.create_tag(self.label, tag=version, revision=commit.oid, exist_ok=True)

    def _open_for_publishing(self) -> _FilesOnMain:
        """Create the repository if it is missing, and refuse one that publishing would expose or overwrite."""
        if not hf.get_token():
            raise InputError("Publishing to the Hub needs a token. Set HF_TOKEN, or run `hf auth login`.")
        api = hf.HfApi()
        api.create_repo(self.label, private=self.private, exist_ok=True)
        info = api.model_info(self.label, timeout=TIMEOUT_SECONDS)
        if self.private and not info.private:
            raise InputError(
                f"{self.label} is public, so nothing was uploaded. To publish there, set publish.private=false."
            )

        files = _file_names(info) - _FILES_OF_AN_EMPTY_REPOSITORY
        if not files:
            return _FilesOnMain(ours=set(), theirs=set())
        latest = self._release_on_main()
        if latest is None:
            raise InputError(
                f"{self.label} is not empty and holds no release of fidelbpe, so nothing was uploaded. "
                "Name a new repository in publish.hub."
            )
        return _FilesOnMain(ours=files & latest.files, theirs=files - latest.files)

    def _release_on_main(self) -> _ReleaseOnMain | None:
        content = self._download(MANIFEST)
        if content is None or not manifests.is_ours(content):
            return None
        manifest = manifests.parse(content, f"{self.label}/{MANIFEST}")
        return _ReleaseOnMain(version=manifest.version, files={MANIFEST, *manifest.files}, withdrawn=manifest.withdrawn)

    def _download(self, file: str, *, tag: str | None = None) -> bytes | None:
        """The file at that tag, or else on `main`. None if it isn't there."""
        # When the Hub is down, a download answers from the client's cache. This call fails instead, so it goes first.
        info = hf.HfApi().model_info(self.label, revision=tag, timeout=TIMEOUT_SECONDS)
        if file not in _file_names(info):
            return None
        path = hf.hf_hub_download(self.label, file, revision=tag, force_download=True)
        return Path(path).read_bytes()

    def _version_tags(self) -> list[str]:
        tags = hf.HfApi().list_repo_refs(self.label).tags
        return [tag.name for tag in tags if manifests.VERSION.fullmatch(tag.name)]

    def _explaining_errors(self) -> AbstractContextManager[None]:
        refusal = f"Can't publish to {self.label}. Check that HF_TOKEN has write access to it"
        return explained(self.label, refusal)


def _file_names(info: hf.ModelInfo) -> set[str]:
    files = info.siblings or []  # The Hub's word for a repository's files.
    return {file.rfilename for file in files}
