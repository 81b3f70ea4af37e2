"""The Hugging Face Hub: what its errors mean, and downloads from it. A model is `owner/name`, or `owner/name@rev`."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from http import HTTPStatus
from pathlib import Path

from fidelbpe.errors import FidelError, InputError, StorageError, TransientError, missing_extra
from fidelbpe.storage import credentials, faults

# The client reads this when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
try:
    import huggingface_hub as hf
    from huggingface_hub import errors as hf_errors
except ImportError:
    raise missing_extra("hub", "The Hugging Face Hub") from None

TIMEOUT_SECONDS = 60
# The Hub limits requests in windows of five minutes, so no longer wait can be needed.
_LONGEST_WAIT_SECONDS = 330
_REFUSAL_STATUSES = {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND}


# Errors


@contextmanager
def explained(repo: str, refusal: str) -> Iterator[None]:
    """Turn what the client raises into our errors. `refusal` is the message for a repository that is closed to us."""
    # The client sets no timeout of its own.
    hf.get_session().timeout = TIMEOUT_SECONDS
    try:
        with hf.utils.disable_progress_bars():
            yield
    except FidelError:
        raise
    except Exception as error:
        raise _our_error(_real_cause(error), repo=repo, refusal=refusal) from None


def _real_cause(error: BaseException) -> BaseException:
    """The client reports a download that failed for any reason as a miss in its local cache."""
    if isinstance(error, hf_errors.LocalEntryNotFoundError) and error.__cause__:
        return error.__cause__
    return error


def _our_error(error: BaseException, *, repo: str, refusal: str) -> FidelError:
    status = faults.status_of(error)
    if status in _REFUSAL_STATUSES:
        return InputError(f"{refusal} (the Hub answered {_answer(error)}).")

    if status:
        reason = f"it answered {_answer(error)}"
    else:
        on_one_line = " ".join(str(error).split())
        reason = credentials.scrubbed(on_one_line.rstrip("."))
    # When a busy Hub answers the validation of a card with an HTML page, the client fails to parse that as JSON.
    is_transient = faults.is_transient(error) or isinstance(error, json.JSONDecodeError)
    if not is_transient:
        return StorageError(f"The Hub failed for {repo}: {reason}.")

    fault = TransientError(f"Can't reach the Hub for {repo}: {reason}.")
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        fault.retry_after = min(_asked_wait_seconds(error), _LONGEST_WAIT_SECONDS)
    return fault


def _answer(error: BaseException) -> str:
    """The HTTP status, with the Hub's own words unless they are a page of HTML."""
    status = faults.status_of(error)
    server_message = getattr(error, "server_message", None) or ""
    words = credentials.scrubbed(server_message.strip().rstrip("."))
    if not words or "<" in words:
        return str(status)
    return f"{status}: {words}"


def _asked_wait_seconds(error: BaseException) -> int:
    """How long until the rate limit ends, if the answer says so."""
    headers = error.response.headers  # type: ignore[attr-defined]
    rate_limit = hf.utils.parse_ratelimit_headers(headers)
    if rate_limit:
        return rate_limit.reset_in_seconds
    retry_after = headers.get("Retry-After", "")
    return int(retry_after) if retry_after.isdecimal() else 0


# Downloads


@faults.retrying
def download(model: str, model_files: Sequence[str], companions: Sequence[str]) -> dict[str, bytes]:
    """The first of `model_files` that the repository has, then those of `companions` that it has."""
    with _reading(model):
        files = _download_first(model, model_files)
        if not files:
            raise InputError(f"{model} is not a path here, and the Hub has no tokenizer.json for it.")
        for name in companions:
            data = _read_if_there(model, name)
            if data is not None:
                files[name] = data
        return files


def download_matching(model: str, is_wanted: Callable[[str], bool]) -> dict[str, bytes]:
    files = {}
    for name in file_names(model):
        if is_wanted(name):
            folder = download_folder(model, [name])
            files[name] = (folder / name).read_bytes()
    return files


@faults.retrying
def download_folder(model: str, names: Sequence[str]) -> Path:
    """Download these files, and return the folder of the client's cache that stands for the repository."""
    with _reading(model):
        paths = [_download_to_cache(model, name) for name in names]
    # Go up from a file to the repository's own folder: one level from "a.json", and two from "onnx/a.json".
    depth_in_repository = names[0].count("/")
    return paths[0].parents[depth_in_repository]


@faults.retrying
def file_names(model: str) -> list[str]:
    """The files of the repository. Offline, only those in the client's cache."""
    repo, revision = _repo_and_revision(model)
    with _reading(model):
        if not hf.is_offline_mode():
            return hf.list_repo_files(repo, revision=revision)
        # Offline, this downloads nothing, and only finds the folder.
        cached_folder = Path(hf.snapshot_download(repo, revision=revision, allow_patterns="config.json"))
        cached_files = [path for path in cached_folder.rglob("*") if path.is_file()]
        return [path.relative_to(cached_folder).as_posix() for path in cached_files]


def _download_first(model: str, names: Sequence[str]) -> dict[str, bytes]:
    """The first of these files that the repository has, under its name, or nothing if it has none."""
    for name in names:
        data = _read_if_there(model, name)
        if data is not None:
            return {name: data}
    return {}


def _read_if_there(model: str, name: str) -> bytes | None:
    try:
        return _download_to_cache(model, name).read_bytes()
    except hf_errors.EntryNotFoundError as error:
        status = faults.status_of(_real_cause(error))
        # Offline, a file that the repository lacks looks the same as one that was never fetched.
        if status == HTTPStatus.NOT_FOUND or hf.is_offline_mode():
            return None
        raise


def _download_to_cache(model: str, name: str) -> Path:
    repo, revision = _repo_and_revision(model)
    return Path(hf.hf_hub_download(repo, name, revision=revision))


def _repo_and_revision(model: str) -> tuple[str, str | None]:
    repo, _, revision = model.partition("@")
    return repo, revision or None


def _reading(model: str) -> AbstractContextManager[None]:
    """`explained`, with the message for a model that can't be downloaded."""
    repo, _ = _repo_and_revision(model)
    refusal = (
        f"{model} is not a path here, nor a Hub model that you can read. "
        "Check it; if it is gated, accept its terms and set HF_TOKEN"
    )
    return explained(repo, refusal)
