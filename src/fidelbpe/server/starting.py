"""The Prefect server that a command talks to: the configured one, or one that it starts on loopback."""

import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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
_START_SECONDS = 180
_DRAIN_SECONDS = 10


@contextmanager
def for_one_run() -> Iterator[None]:
    """The configured server, or else a temporary one with a database of its own, so that two runs can't clash."""
    # Prefect would print each task's state, and a traceback for each mistake. The run's log still gets them.
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not record.name.startswith("prefect"))
    if PREFECT_API_URL.value():
        check_configured()
        yield
        return
    log.info("Starting a temporary Prefect server. --no-server skips this, and `fidelbpe serve` keeps one with a UI.")
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as home:
        # The user's own settings could point it at their real database.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        variables |= environment.DEFAULTS | {
            "PREFECT_HOME": home,
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        }
        with started(0, variables, Path(home, "server.log"), is_temporary=True):
            yield


def check_configured() -> None:
    """Refuse a server that is down or that won't let us in."""
    environment.bypass_proxy(PREFECT_API_URL.value())
    address = credentials.parted(PREFECT_API_URL.value())
    with get_client(sync_client=True) as client:
        error = client.api_healthcheck()
        try:
            if error is None:
                client.read_flows(limit=1)  # The health check needs no credentials.
        except PrefectHTTPStatusError as refusal:
            error = refusal
    if error and faults.status_of(error) in (401, 403):
        raise InputError(
            f"The Prefect server at {address} needs credentials. Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY "
            "for Prefect Cloud, or pass --no-server."
        )
    if error:
        raise TransientError(
            f"Can't reach the Prefect server at {address}. Start it, unset PREFECT_API_URL, or pass --no-server."
        )


@contextmanager
def started(port: int, variables: Mapping[str, str], log_file: Path, is_temporary: bool = False) -> Iterator[str]:
    """Start a server in that environment and point Prefect at it. Port 0 takes any. Yields the address of its UI."""
    port = _free_port(port)
    address = f"http://{HOST}:{port}"
    environment.bypass_proxy(address)
    command = [sys.executable, "-m", "fidelbpe.server.process", "server", "start", "--host", HOST, "--port", str(port)]
    own = {"PREFECT_API_URL": f"{address}/api", "PREFECT_SERVER_UI_API_URL": "/api", "no_proxy": os.environ["no_proxy"]}
    log_file.parent.mkdir(parents=True, exist_ok=True)
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            [*command, *(["--no-services"] if is_temporary else [])],
            env={**variables, **own},
            cwd=log_file.parent if is_temporary else None,  # Prefect also reads .env and prefect.toml there.
            stdin=subprocess.PIPE,
            start_new_session=True,
            stdout=output,
            stderr=output,
        )
    try:
        with temporary_settings({PREFECT_API_URL: f"{address}/api"}):
            deadline = time.monotonic() + _START_SECONDS
            while not _is_listening(port) or not _is_healthy():
                if process.poll() is not None or time.monotonic() > deadline:
                    tail = "\n".join(log_file.read_text(errors="replace").splitlines()[-5:])
                    raise FidelError(f"The Prefect server did not start. Its last words:\n{tail}")
                time.sleep(0.1)
            check_configured()
            try:
                yield address
            finally:
                # They send in the background, and would find the server gone at exit.
                APILogWorker.drain_all(_DRAIN_SECONDS)
                EventsWorker.drain_all(_DRAIN_SECONDS)
    finally:
        (process.kill if is_temporary else process.terminate)()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _free_port(port: int) -> int:
    try:
        with socket.create_server((HOST, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError):
        raise InputError(
            f"{port} is not a free port. Choose another with --port, or set PREFECT_API_URL to use a running server."
        ) from None


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _is_healthy() -> bool:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck() is None
