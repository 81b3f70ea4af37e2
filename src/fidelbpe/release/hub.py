"""The Hugging Face Hub, to load from and to publish to."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from fidelbpe import storage
from fidelbpe.errors import FidelError, InputError, StorageError, TransientError, missing_extra
from fidelbpe.release.catalog import MANIFEST
from fidelbpe.urls import redact

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
try:
    import huggingface_hub as hf
    from huggingface_hub import errors as hf_errors
except ImportError:
    raise missing_extra("hub", "The Hugging Face Hub") from None

TIMEOUT_SECONDS = 60


@contextmanager
def _explained(repo: str, refusal: str) -> Iterator[None]:
    # The client sets no timeout of its own.
    hf.get_session().timeout = TIMEOUT_SECONDS
    try:
        with hf.utils.disable_progress_bars():
            yield
    except FidelError:
        raise
    except Exception as error:
        cause, status = _cause(error), _status(error)
        if status in (401, 403, 404):
            raise InputError(f"{refusal} (the Hub answered {status}).") from None
        reason = f"it answered {status}" if status else redact(str(cause).partition("\n")[0].rstrip("."))
        # An HTML error page during card validation surfaces as a JSON error.
        if storage.is_passing(cause) or isinstance(cause, json.JSONDecodeError):
            raise TransientError(f"Can't reach the Hub for {repo}: {reason}.") from None
        raise StorageError(f"The Hub failed for {repo}: {reason}.") from None


def _cause(error: BaseException) -> BaseException:
    """A download that fails for any reason is reported as a miss in the local cache."""
    return (error.__cause__ or error) if isinstance(error, hf_errors.LocalEntryNotFoundError) else error


def _status(error: BaseException) -> int | None:
    return getattr(getattr(_cause(error), "response", None), "status_code", None)


@storage.retrying
def download(model: str, model_files: Sequence[str], companions: Sequence[str]) -> dict[str, bytes]:
    """The first of `model_files` that the repository has, then its companions."""
    repo, _, revision = model.partition("@")

    def fetch(name: str) -> dict[str, bytes]:
        try:
            return {name: Path(hf.hf_hub_download(repo, name, revision=revision or None)).read_bytes()}
        except hf_errors.EntryNotFoundError as error:
            # Offline, a file that the repository lacks looks the same as one that was never fetched.
            if _status(error) == 404 or hf.is_offline_mode():
                return {}
            raise

    with _explained(repo, f"{model} is not a path here, nor a Hub model that you can read. Check it, or set HF_TOKEN"):
        files = next(filter(None, map(fetch, model_files)), None)
        if files is None:
            raise InputError(f"{model} is not a path here, and the Hub has no tokenizer.json for it.")
        for name in companions:
            files |= fetch(name)
        return files


@storage.retrying
def publish(repo: str, version: str, files: Mapping[str, bytes], private: bool, ours: Sequence[str]) -> None:
    """One commit, then a tag. Of the files named in `ours`, those that this release lacks are deleted."""
    if not hf.get_token():
        raise InputError("Publishing to the Hub needs a token. Set HF_TOKEN, or run `hf auth login`.")
    api = hf.HfApi()
    with _explained(repo, f"Can't publish to {repo}. Check that HF_TOKEN has write access to it"):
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
