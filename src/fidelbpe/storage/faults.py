"""What a filesystem raises, turned into errors that say whether to try again; and the one place that tries again."""

import errno
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from http import HTTPStatus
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
# A server that hangs makes every attempt slow, so it gets fewer of them.
_SLOW_ATTEMPTS = 2
_SLOW_SECONDS = 20

_DISK_FULL_ERRNOS = {errno.ENOSPC, errno.EDQUOT}
_TRANSIENT_ERRNOS = {
    errno.EIO,
    errno.ESTALE,
    errno.ETIMEDOUT,
    errno.EBUSY,
    errno.EAGAIN,
    # s3fs reports a server's error as EREMOTEIO, on the systems that have it.
    getattr(errno, "EREMOTEIO", errno.EIO),
}
_TRANSIENT_STATUSES = {
    HTTPStatus.REQUEST_TIMEOUT,
    HTTPStatus.TOO_MANY_REQUESTS,
    HTTPStatus.INTERNAL_SERVER_ERROR,
    HTTPStatus.BAD_GATEWAY,
    HTTPStatus.SERVICE_UNAVAILABLE,
    HTTPStatus.GATEWAY_TIMEOUT,
}
# These libraries share no base class for network faults. The classes are given by name, so that none is imported.
_NETWORK_FAULTS = {
    "builtins": ("ConnectionError", "TimeoutError"),
    "aiohttp": ("ClientConnectionError", "ClientPayloadError"),
    "botocore.exceptions": ("ConnectionError", "HTTPClientError", "IncompleteReadError"),
    "fsspec.exceptions": ("FSTimeoutError",),
    "httpx": ("TransportError",),
    "httpx2": ("TransportError",),
}


def _last_error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _seconds_to_wait(state: tenacity.RetryCallState) -> float:
    """Twice as long each time, or as long as the server asked if that is longer."""
    backoff_seconds = FIRST_WAIT_SECONDS * 2 ** (state.attempt_number - 1)
    asked_seconds = getattr(_last_error(state), "retry_after", 0)
    return max(backoff_seconds, asked_seconds)


def _should_give_up(state: tenacity.RetryCallState) -> bool:
    elapsed_seconds = state.seconds_since_start or 0
    seconds_in_attempts = elapsed_seconds - state.idle_for
    if seconds_in_attempts > _SLOW_SECONDS:
        return state.attempt_number >= _SLOW_ATTEMPTS
    return state.attempt_number >= ATTEMPTS


def _warn_of_retry(state: tenacity.RetryCallState) -> None:
    log.warning("%s Trying again.", _last_error(state))


# One function with this decorator must not call another, or their attempts would multiply.
retrying = tenacity.retry(
    retry=tenacity.retry_if_exception_type(TransientError),
    wait=_seconds_to_wait,
    stop=_should_give_up,
    before_sleep=_warn_of_retry,
    reraise=True,
)


def operation(function: Callable[Concatenate[str, P], T]) -> Callable[Concatenate[str, P], T]:
    """Decorate a function whose first argument is a location: explain its errors, and retry the transient ones."""

    @retrying
    @wraps(function)
    def wrapper(location: str, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with explained(location):
            return function(location, *args, **kwargs)

    return wrapper


@contextmanager
def explained(location: str) -> Iterator[None]:
    """Turn what a filesystem raises into our errors. A missing file stays a FileNotFoundError, which callers catch."""
    try:
        yield
    except FidelError:
        raise
    except FileNotFoundError as error:
        # fsspec's HTTP filesystem reports every failure as a missing file, with the real fault as its cause.
        cause = error.__cause__
        if cause and is_transient(cause):
            raise _storage_error(location, cause) from None
        raise FileNotFoundError(errno.ENOENT, "No such file", location) from None
    except Exception as error:
        # A remote filesystem may raise anything. On a disk, all but an OSError is a bug and keeps its traceback.
        if isinstance(error, OSError) or is_url(location):
            raise _storage_error(location, error) from None
        raise


def is_transient(error: BaseException) -> bool:
    """Whether trying again may help."""
    return (
        isinstance(error, _network_fault_classes())
        or getattr(error, "errno", None) in _TRANSIENT_ERRNOS
        or status_of(error) in _TRANSIENT_STATUSES
    )


def _network_fault_classes() -> tuple[type, ...]:
    """The classes in `_NETWORK_FAULTS` whose library is loaded. A library that is not can't have raised anything."""
    classes = []
    for module_name, class_names in _NETWORK_FAULTS.items():
        if module_name in sys.modules:
            module = sys.modules[module_name]
            classes += [getattr(module, name) for name in class_names]
    return tuple(classes)


def status_of(error: BaseException) -> int | None:
    """The HTTP status behind an error, if there is one. aiohttp keeps it on the error, and httpx on the response."""
    status = getattr(error, "status", None)
    if status:
        return status
    response = getattr(error, "response", None)
    return getattr(response, "status_code", None)


def _storage_error(location: str, error: BaseException) -> StorageError:
    if getattr(error, "errno", None) in _DISK_FULL_ERRNOS:
        return StorageError(f"The disk that holds {location} is full. Free some space and run again.")
    if is_transient(error):
        return TransientError(f"Can't reach {location}: {_reason(error)}.")
    return StorageError(f"Can't use {location}: {_reason(error)}.")


def _reason(error: BaseException) -> str:
    status = status_of(error)
    if status:
        return f"it answered {status}"
    message = getattr(error, "strerror", None)  # An OSError's words, without its number and its path.
    if not message:
        message = str(error)
    if not message:
        message = type(error).__name__
    return credentials.scrubbed(message).rstrip(".")
