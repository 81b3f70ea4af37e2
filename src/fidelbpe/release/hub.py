"""Publishing to the Hugging Face Hub."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fidelbpe.errors import InputError
from fidelbpe.storage import faults
from fidelbpe.storage.hub import TIMEOUT_SECONDS, explained, hf
from fidelbpe.storage.manifests import MANIFEST


@faults.retrying
def publish(repo: str, version: str, files: Mapping[str, bytes], private: bool, ours: Sequence[str]) -> None:
    """One commit, then a tag. Of the files named in `ours`, those that this release lacks are deleted."""
    if not hf.get_token():
        raise InputError("Publishing to the Hub needs a token. Set HF_TOKEN, or run `hf auth login`.")
    api = hf.HfApi()
    with explained(repo, f"Can't publish to {repo}. Check that HF_TOKEN has write access to it"):
        api.create_repo(repo, private=private, exist_ok=True)
        info = api.model_info(repo, timeout=TIMEOUT_SECONDS)
        if private and not info.private:
            raise InputError(f"{repo} is public, so nothing was uploaded. To publish there, set publish.private=false.")
        there = {file.rfilename for file in info.siblings or []}
        is_tagged = any(tag.name == version for tag in api.list_repo_refs(repo).tags)
        # After a rollback the tag is there, and `main` holds a later release.
        if is_tagged and MANIFEST in there and Path(hf.hf_hub_download(repo, MANIFEST)).read_bytes() == files[MANIFEST]:
            return
        stale = sorted(there & set(ours) - set(files))
        operations: list[hf.CommitOperation] = [
            *(hf.CommitOperationAdd(name, data) for name, data in files.items()),
            *map(hf.CommitOperationDelete, stale),
        ]
        commit = api.create_commit(repo, operations, commit_message=f"Release {version}")
        api.create_tag(repo, tag=version, revision=commit.oid, exist_ok=True)
