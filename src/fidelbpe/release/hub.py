"""A repository on the Hugging Face Hub, as a place that serves releases. Each is one commit and a tag."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from fidelbpe.errors import InputError
from fidelbpe.release import catalog
from fidelbpe.storage import faults, manifests
from fidelbpe.storage.hub import TIMEOUT_SECONDS, explained, hf
from fidelbpe.storage.manifests import MANIFEST, Pointer
from fidelbpe.storage.urls import basename
from fidelbpe.storage.versioned import Json

_IN_EVERY_REPOSITORY = {".gitattributes"}


@dataclass(frozen=True)
class Repository:
    label: str
    private: bool

    @faults.retrying
    def check(self) -> None:
        """Creates the repository. Only asking to upload shows whether the token may write to it."""
        with self._explained():
            self._opened()
            hf.HfApi().preupload_lfs_files(self.label, [hf.CommitOperationAdd(MANIFEST, b"{}")])

    @faults.retrying
    def pointer(self) -> Pointer:
        """The tags that are newer than `main` have been rolled back."""
        with self._explained():
            served = self._manifest()
            if not served:
                return Pointer(None, [])
            number = manifests.number(served["version"])
            return Pointer(served["version"], [tag for tag in self._tags() if manifests.number(tag) > number])

    @faults.retrying
    def versions(self) -> list[str]:
        with self._explained():
            return self._tags()

    def address(self, version: str) -> str:
        return f"{self.label}@{version}"

    @faults.retrying
    def read(self, version: str, file: str) -> bytes | None:
        with self._explained():
            # A publish that was cut short has its commit, but no tag yet.
            return self._download(file, version if version in self._tags() else None)

    @faults.retrying
    def serves(self, folder: str) -> bool:
        with self._explained():
            return (self._manifest() or {}).get("version") == basename(folder) and basename(folder) in self._tags()

    def serve(self, folder: str, withdrawn: Sequence[str]) -> None:
        self._commit(basename(folder), catalog.read(folder))

    @faults.retrying
    def _commit(self, version: str, files: dict[str, bytes]) -> None:
        with self._explained():
            there, ours = self._opened()
            if theirs := sorted(there.intersection(files) - ours):
                raise InputError(
                    f"{self.label} has files that fidelbpe did not write and would replace: {', '.join(theirs)}. "
                    "Remove them, or name another repository."
                )
            operations: list[hf.CommitOperation] = [
                *(hf.CommitOperationAdd(name, data) for name, data in files.items()),
                *map(hf.CommitOperationDelete, sorted(there & ours - set(files))),
            ]
            api = hf.HfApi()
            commit = api.create_commit(self.label, operations, commit_message=f"Release {version}")
            api.create_tag(self.label, tag=version, revision=commit.oid, exist_ok=True)

    def _opened(self) -> tuple[set[str], set[str]]:
        """The files in the repository, and those that our last release there wrote."""
        if not hf.get_token():
            raise InputError("Publishing to the Hub needs a token. Set HF_TOKEN, or run `hf auth login`.")
        api = hf.HfApi()
        api.create_repo(self.label, private=self.private, exist_ok=True)
        info = api.model_info(self.label, timeout=TIMEOUT_SECONDS)
        if self.private and not info.private:
            raise InputError(
                f"{self.label} is public, so nothing was uploaded. To publish there, set publish.private=false."
            )
        there = {file.rfilename for file in info.siblings or []} - _IN_EVERY_REPOSITORY
        served = self._manifest() if MANIFEST in there else None
        if there and not served:
            raise InputError(
                f"{self.label} is not empty and holds no release of fidelbpe, so nothing was uploaded. "
                "Name a new repository in publish.hub."
            )
        return there, {MANIFEST, *served["files"]} if served else set()

    def _manifest(self) -> Json | None:
        data = self._download(MANIFEST, None)
        return manifests.parse(data, f"{self.label}/{MANIFEST}") if data and b'"fidelbpe"' in data else None

    def _download(self, file: str, revision: str | None) -> bytes | None:
        # The client answers from its cache when a download fails. This call doesn't, so it goes first.
        info = hf.HfApi().model_info(self.label, revision=revision, timeout=TIMEOUT_SECONDS)
        if all(sibling.rfilename != file for sibling in info.siblings or []):
            return None
        return Path(hf.hf_hub_download(self.label, file, revision=revision, force_download=True)).read_bytes()

    def _tags(self) -> list[str]:
        return [tag.name for tag in hf.HfApi().list_repo_refs(self.label).tags if manifests.VERSION.fullmatch(tag.name)]

    def _explained(self) -> AbstractContextManager[None]:
        return explained(self.label, f"Can't publish to {self.label}. Check that HF_TOKEN has write access to it")
