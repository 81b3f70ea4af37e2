"""The Prefect server that a command talks to: the configured one, or one that it has launched."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings

from fidelbpe.errors import InputError, TransientError
from fidelbpe.server import environment
from fidelbpe.server.processes import ServerProcess
from fidelbpe.storage import credentials, faults

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 10


@contextmanager
def for_one_run(temporary: ServerProcess | None) -> Iterator[None]:
    """The configured server, or else the temporary one."""
    _hide_prefects_log()
    if PREFECT_API_URL.value():
        # It was launched before Prefect had read its profile, which names another.
        if temporary:
            temporary.process.kill()
        check_configured()
        yield
        return
    assert temporary, "one is launched unless the environment has PREFECT_API_URL"
    log.info("Starting a temporary Prefect server. --no-server skips this, and `fidelbpe serve` keeps one with a UI.")
    with to_our_own(temporary):
        yield


def _hide_prefects_log() -> None:
    """Prefect would print each task's state, and a traceback for each mistake. The run's log still gets them."""
    root_logger = logging.getLogger()
    for handler in root_logger.handlers:
        handler.addFilter(_is_not_from_prefect)


def _is_not_from_prefect(record: logging.LogRecord) -> bool:
    return not record.name.startswith("prefect")


def check_configured() -> None:
    """Refuse a server that is down or that won't let us in."""
    environment.bypass_proxy(PREFECT_API_URL.value())
    address = credentials.stripped(PREFECT_API_URL.value())
    error = _error_from_server()
    if error is None:
        return
    if faults.status_of(error) in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        raise InputError(
            f"The Prefect server at {address} needs credentials. Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY "
            "for Prefect Cloud, or pass --no-server."
        )
    raise TransientError(
        f"Can't reach the Prefect server at {address}. Start it, unset PREFECT_API_URL, or pass --no-server."
    )


def _error_from_server() -> Exception | None:
    with get_client(sync_client=True) as client:
        error = client.api_healthcheck()
        if error is not None:
            return error
        # The health check needs no credentials, so only a real request shows whether ours will do.
        try:
            client.read_flows(limit=1)
        except PrefectHTTPStatusError as refusal:
            return refusal
    return None


def is_healthy() -> bool:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck() is None  # It returns its error, and doesn't raise it.


@contextmanager
def to_our_own(server: ServerProcess) -> Iterator[None]:
    """Wait for a server that we launched, and point Prefect at it."""
    with temporary_settings({PREFECT_API_URL: f"{server.address}/api"}):
        server.wait_until(is_healthy)
        check_configured()
        try:
            yield
        finally:
            # Logs and events are sent in the background. At exit, the last would find the server gone.
            APILogWorker.drain_all(_DRAIN_SECONDS)
            EventsWorker.drain_all(_DRAIN_SECONDS)
