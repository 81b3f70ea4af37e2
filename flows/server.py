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
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, temporary_settings

from fidelbpe.errors import FidelError, InputError, TransientError
from fidelbpe.urls import redact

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
        settings = {
            "PREFECT_HOME": home,
            "PREFECT_SERVER_UI_ENABLED": "false",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        }
        with started(0, settings, Path(home, "server.log"), "--no-services"):
            yield


def check_configured() -> None:
    if not _is_healthy():
        raise TransientError(
            f"Can't reach the Prefect server at {redact(PREFECT_API_URL.value())}. Start it, unset "
            "PREFECT_API_URL, or pass --no-server."
        )


@contextmanager
def started(port: int, settings: Mapping[str, str], log_file: Path, *flags: str) -> Iterator[str]:
    """Start a server and point Prefect at it. Port 0 takes any free one. Yields the address of its UI."""
    port = _free_port(port)
    address = f"http://{HOST}:{port}"
    command = [
        sys.executable,
        "-m",
        "fidelbpe.flows.server_process",
        "server",
        "start",
        "--host",
        HOST,
        "--port",
        str(port),
        *flags,
    ]
    variables = {
        **os.environ,
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_UI_API_URL": "/api",
        **settings,
    }
    log_file.parent.mkdir(parents=True, exist_ok=True)
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            command,
            env=variables,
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
            try:
                yield address
            finally:
                # They send in the background, and would find the server gone at exit.
                APILogWorker.drain_all(_DRAIN_SECONDS)
                EventsWorker.drain_all(_DRAIN_SECONDS)
    finally:
        process.terminate()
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
