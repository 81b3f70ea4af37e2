"""The Hugging Face Hub: what its errors mean, and downloads from it."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from fidelbpe.errors import FidelError, InputError, StorageError, TransientError, missing_extra
from fidelbpe.storage import credentials, faults

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
try:
    import huggingface_hub as hf
    from huggingface_hub import errors as hf_errors
except ImportError:
    raise missing_extra("hub", "The Hugging Face Hub") from None

TIMEOUT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 330


@contextmanager
def explained(repo: str, refusal: str) -> Iterator[None]:
    # The client sets no timeout of its own.
    hf.get_session().timeout = TIMEOUT_SECONDS
    try:
        with hf.utils.disable_progress_bars():
            yield
    except FidelError:
        raise
    except Exception as error:
        cause, status = _cause(error), _status(error)
        said = credentials.scrubbed((getattr(cause, "server_message", None) or "").strip().rstrip("."))
        answer = f"answered {status}: {said}" if said and "<" not in said else f"answered {status}"
        if status in (401, 403, 404):
            raise InputError(f"{refusal} (the Hub {answer}).") from None
        reason = f"it {answer}" if status else credentials.scrubbed(" ".join(str(cause).split()).rstrip("."))
        # An HTML error page during card validation surfaces as a JSON error.
        if faults.is_passing(cause) or isinstance(cause, json.JSONDecodeError):
            fault = TransientError(f"Can't reach the Hub for {repo}: {reason}.")
            fault.retry_after = _reset_seconds(cause) if status == 429 else 0
            raise fault from None
        raise StorageError(f"The Hub failed for {repo}: {reason}.") from None


def _cause(error: BaseException) -> BaseException:
    """A download that fails for any reason is reported as a miss in the local cache."""
    return (error.__cause__ or error) if isinstance(error, hf_errors.LocalEntryNotFoundError) else error


def _reset_seconds(error: BaseException) -> float:
    """A 429 states when its window ends, and a window lasts five minutes."""
    headers = error.response.headers  # type: ignore[attr-defined]
    stated = re.search(r"\bt=(\d+)", headers.get("RateLimit", "")) or re.fullmatch(
        r"(\d+)", headers.get("Retry-After", "")
    )
    return min(int(stated[1]), _LONGEST_WAIT_SECONDS) if stated else 0


def _status(error: BaseException) -> int | None:
    return faults.status_of(_cause(error))


@faults.retrying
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

    with _reading(model):
        files = next(filter(None, map(fetch, model_files)), None)
        if files is None:
            raise InputError(f"{model} is not a path here, and the Hub has no tokenizer.json for it.")
        for name in companions:
            files |= fetch(name)
        return files


@faults.retrying
def file_names(model: str) -> list[str]:
    repo, _, revision = model.partition("@")
    with _reading(model):
        if hf.is_offline_mode():
            cached = Path(hf.snapshot_download(repo, revision=revision or None, allow_patterns="config.json"))
            return [file.relative_to(cached).as_posix() for file in cached.rglob("*") if file.is_file()]
        return hf.list_repo_files(repo, revision=revision or None)


def download_matching(model: str, is_wanted: Callable[[str], bool]) -> dict[str, bytes]:
    names = list(filter(is_wanted, file_names(model)))
    return {name: (download_folder(model, [name]) / name).read_bytes() for name in names}


@faults.retrying
def download_folder(model: str, names: Sequence[str]) -> Path:
    """The folder of the client's cache that has these files."""
    repo, _, revision = model.partition("@")
    with _reading(model):
        paths = [Path(hf.hf_hub_download(repo, name, revision=revision or None)) for name in names]
    return paths[0].parents[names[0].count("/")]


def _reading(model: str) -> AbstractContextManager[None]:
    advice = "Check it; if it is gated, accept its terms and set HF_TOKEN"
    refusal = f"{model} is not a path here, nor a Hub model that you can read. {advice}"
    return explained(model.partition("@")[0], refusal)
