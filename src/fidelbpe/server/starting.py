"""The Prefect server that a command talks to: the configured one, or one that it starts on loopback."""

import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from http import HTTPStatus
from pathlib import Path

from prefect import get_client
from prefect.events.worker import EventsWorker
from prefect.exceptions import PrefectHTTPStatusError
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings

from fidelbpe.errors import FidelError, InputError, TransientError
from fidelbpe.server import environment
from fidelbpe.storage import credentials, faults

log = logging.getLogger(__name__)

HOST = "127.0.0.1"
ANY_PORT = 0
_START_SECONDS = 180
_POLL_SECONDS = 0.1
_DRAIN_SECONDS = 10
_STOP_SECONDS = 10
_LOG_LINES_QUOTED = 5


@contextmanager
def for_one_run() -> Iterator[None]:
    """The configured server, or else a temporary one."""
    _hide_prefects_log()
    if PREFECT_API_URL.value():
        check_configured()
        yield
        return
    log.info("Starting a temporary Prefect server. --no-server skips this, and `fidelbpe serve` keeps one with a UI.")
    with _temporary_server():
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


def lasting_server(port: int, log_file: Path) -> AbstractContextManager[str]:
    """A server with the user's own settings and database, and a UI. Yields its address."""
    return _server(port, os.environ, log_file, is_temporary=False)


@contextmanager
def _temporary_server() -> Iterator[None]:
    """A server with a database of its own, so that two runs can't clash."""
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as home:
        # The user's own settings could point it at their real database.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        variables.update(environment.DEFAULTS)
        variables["PREFECT_HOME"] = home
        variables["PREFECT_SERVER_UI_ENABLED"] = "false"
        variables["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"
        with _server(ANY_PORT, variables, Path(home, "server.log"), is_temporary=True):
            yield


@contextmanager
def _server(port: int, variables: Mapping[str, str], log_file: Path, *, is_temporary: bool) -> Iterator[str]:
    """Start a server with those environment variables, and point Prefect at it. Yields its address."""
    port = _free_port(port)
    address = f"http://{HOST}:{port}"
    api_address = f"{address}/api"
    environment.bypass_proxy(address)  # This sets `no_proxy`, which the server is given below.
    variables = {
        **variables,
        "PREFECT_API_URL": api_address,
        "PREFECT_SERVER_UI_API_URL": "/api",  # The UI would otherwise look for the API on port 4200.
        "no_proxy": os.environ["no_proxy"],
    }

    process = _launch(port, variables, log_file, is_temporary=is_temporary)
    try:
        with temporary_settings({PREFECT_API_URL: api_address}):
            _wait_until_healthy(process, port, log_file)
            check_configured()
            try:
                yield address
            finally:
                # Logs and events are sent in the background. At exit, the last would find the server gone.
                APILogWorker.drain_all(_DRAIN_SECONDS)
                EventsWorker.drain_all(_DRAIN_SECONDS)
    finally:
        _stop(process, is_temporary=is_temporary)


def _free_port(port: int) -> int:
    """That port, once it is known to be free. For ANY_PORT, the system picks one."""
    try:
        with socket.create_server((HOST, port)) as probe:
            _, free_port = probe.getsockname()
            return free_port
    except (OSError, OverflowError):
        raise InputError(
            f"{port} is not a free port. Choose another with --port, or set PREFECT_API_URL to use a running server."
        ) from None


def _launch(port: int, variables: Mapping[str, str], log_file: Path, *, is_temporary: bool) -> subprocess.Popen[bytes]:
    # That module is `prefect`'s command line, made to end when this process does.
    command = [sys.executable, "-m", "fidelbpe.server.process", "server", "start", "--host", HOST, "--port", str(port)]
    working_folder = None
    if is_temporary:
        command.append("--no-services")  # One run needs no scheduler and no automations.
        # It starts in its temporary folder, since Prefect would take settings from a .env or a prefect.toml in ours.
        working_folder = log_file.parent

    log_file.parent.mkdir(parents=True, exist_ok=True)
    with log_file.open("wb") as output:
        return subprocess.Popen(
            command,
            env=variables,
            cwd=working_folder,
            stdin=subprocess.PIPE,  # The server ends when this pipe closes.
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C must not reach it, since we still have to tell it how the runs ended.
        )


def _wait_until_healthy(process: subprocess.Popen[bytes], port: int, log_file: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not (_is_listening(port) and is_healthy()):
        has_ended = process.poll() is not None
        if has_ended or time.monotonic() > deadline:
            log_lines = log_file.read_text(errors="replace").splitlines()
            last_words = "\n".join(log_lines[-_LOG_LINES_QUOTED:])
            raise FidelError(f"The Prefect server did not start. Its last words:\n{last_words}")
        time.sleep(_POLL_SECONDS)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        error_number = probe.connect_ex((HOST, port))
        return error_number == 0


def _stop(process: subprocess.Popen[bytes], *, is_temporary: bool) -> None:
    if is_temporary:
        process.kill()  # Its database is about to be deleted, so it has nothing to finish.
    else:
        process.terminate()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
