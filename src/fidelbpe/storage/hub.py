"""The Hugging Face Hub: what its errors mean, and downloads from it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
        if status in (401, 403, 404):
            raise InputError(f"{refusal} (the Hub answered {status}).") from None
        reason = f"it answered {status}" if status else credentials.scrubbed(str(cause).partition("\n")[0].rstrip("."))
        # An HTML error page during card validation surfaces as a JSON error.
        if faults.is_passing(cause) or isinstance(cause, json.JSONDecodeError):
            raise TransientError(f"Can't reach the Hub for {repo}: {reason}.") from None
        raise StorageError(f"The Hub failed for {repo}: {reason}.") from None


def _cause(error: BaseException) -> BaseException:
    """A download that fails for any reason is reported as a miss in the local cache."""
    return (error.__cause__ or error) if isinstance(error, hf_errors.LocalEntryNotFoundError) else error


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

    with explained(repo, f"{model} is not a path here, nor a Hub model that you can read. Check it, or set HF_TOKEN"):
        files = next(filter(None, map(fetch, model_files)), None)
        if files is None:
            raise InputError(f"{model} is not a path here, and the Hub has no tokenizer.json for it.")
        for name in companions:
            files |= fetch(name)
        return files
