"""What a filesystem raises, as errors that say whether to try again, and the one place that does so."""

import errno
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import tenacity

from fidelbpe.errors import FidelError, StorageError, TransientError
from fidelbpe.storage import credentials
from fidelbpe.storage.urls import is_url

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

ATTEMPTS = 5
FIRST_WAIT_SECONDS = 1.0
# s3fs reports a server's error as EREMOTEIO where the system has it.
_REMOTE_IO = getattr(errno, "EREMOTEIO", errno.EIO)
_PASSING_ERRNOS = {errno.EIO, _REMOTE_IO, errno.ESTALE, errno.ETIMEDOUT, errno.EBUSY, errno.EAGAIN}
_PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
# These libraries share no base class for network faults. One that is not loaded can't have raised any.
_NETWORK_FAULTS = {
    "builtins": ("ConnectionError", "TimeoutError"),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "botocore.exceptions": ("ConnectionError", "HTTPClientError", "IncompleteReadError"),
    "fsspec.exceptions": ("FSTimeoutError",),
    "httpx": ("TransportError",),
    "httpx2": ("TransportError",),
}


def _wait(state: tenacity.RetryCallState) -> float:
    """Twice as long each time, or as long as the server asked."""
    error = state.outcome and state.outcome.exception()
    return max(FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1), getattr(error, "retry_after", 0))


def _is_hopeless(state: tenacity.RetryCallState) -> bool:
    """A server that keeps each attempt waiting gets only two."""
    working_seconds = (state.seconds_since_start or 0) - state.idle_for
    return state.attempt_number >= (2 if working_seconds > 20 else ATTEMPTS)


# Nothing that this wraps may call another function that it wraps, or the attempts would multiply.
retrying = tenacity.retry(
    retry=tenacity.retry_if_exception_type(TransientError),
    wait=_wait,
    stop=_is_hopeless,
    before_sleep=lambda state: log.warning("%s Trying again.", state.outcome and state.outcome.exception()),
    reraise=True,
)


def operation(function: Callable[Concatenate[str, P], T]) -> Callable[Concatenate[str, P], T]:
    """Explain the errors of a function on a location, and retry the passing ones."""

    @retrying
    @wraps(function)
    def wrapper(location: str, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with explained(location):
            return function(location, *args, **kwargs)

    return wrapper


@contextmanager
def explained(location: str) -> Iterator[None]:
    """Turn what a filesystem raises into our errors. FileNotFoundError passes, as callers expect it."""
    try:
        yield
    except FidelError:
        raise
    except FileNotFoundError as error:
        if fault := _hidden_fault(error):
            raise _error_for(location, fault) from None
        raise FileNotFoundError(errno.ENOENT, "No such file", location) from None
    except Exception as error:
        if not isinstance(error, OSError) and not is_url(location):
            raise
        raise _error_for(location, error) from None


def _hidden_fault(error: OSError) -> BaseException | None:
    """fsspec's HTTP filesystem reports every failure as a missing file, even one that will pass."""
    return error.__cause__ if error.__cause__ and is_passing(error.__cause__) else None


def is_passing(error: BaseException) -> bool:
    """Whether trying again may help."""
    loaded = ((sys.modules[module], names) for module, names in _NETWORK_FAULTS.items() if module in sys.modules)
    network_faults = tuple(getattr(module, name) for module, names in loaded for name in names)
    return (
        isinstance(error, network_faults)
        or getattr(error, "errno", None) in _PASSING_ERRNOS
        or status_of(error) in _PASSING_STATUSES
    )


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error, if there is one."""
    return getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)


def _error_for(location: str, error: BaseException) -> StorageError:
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return StorageError(f"The disk that holds {location} is full. Free some space and run again.")
    if status := status_of(error):
        reason = f"it answered {status}"
    else:
        reason = credentials.scrubbed(getattr(error, "strerror", None) or str(error) or type(error).__name__)
    if is_passing(error):
        return TransientError(f"Can't reach {location}: {reason.rstrip('.')}.")
    return StorageError(f"Can't use {location}: {reason.rstrip('.')}.")
