"""Launching a Prefect server on loopback. This doesn't import Prefect, so a server can start while a command does."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fidelbpe.errors import FidelError, InputError
from fidelbpe.server import environment

HOST = "127.0.0.1"
ANY_PORT = 0
_PROGRAM = Path(__file__).with_name("program.py")
_START_SECONDS = 180
_POLL_SECONDS = 0.02
_STOP_SECONDS = 10
_LOG_LINES_QUOTED = 5
_TEMPORARY_SETTINGS = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # It would import every plugin, to no end.
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
}


@dataclass(frozen=True)
class ServerProcess:
    """It may still be starting."""

    port: int
    process: subprocess.Popen[bytes]
    log_file: Path

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.port}"

    def wait_until(self, is_healthy: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not (self._is_listening() and is_healthy()):
            has_ended = self.process.poll() is not None
            if has_ended or time.monotonic() > deadline:
                log_lines = self.log_file.read_text(errors="replace").splitlines()
                last_words = "\n".join(log_lines[-_LOG_LINES_QUOTED:])
                raise FidelError(f"The Prefect server did not start. Its last words:\n{last_words}")
            time.sleep(_POLL_SECONDS)

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            error_number = probe.connect_ex((HOST, self.port))
            return error_number == 0


@contextmanager
def lasting(port: int, log_file: Path) -> Iterator[ServerProcess]:
    """A server with the user's own settings and database, and a UI."""
    server = _launch("lasting", port, os.environ, log_file, working_folder=None)
    try:
        yield server
    finally:
        server.process.terminate()
        try:
            server.process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            server.process.kill()
            server.process.wait()


@contextmanager
def temporary() -> Iterator[ServerProcess]:
    """A server with a database of its own, so that two runs can't clash."""
    with tempfile.TemporaryDirectory(prefix="fidelbpe-") as home:
        # The user's own settings could point it at their real database.
        variables = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        variables |= environment.DEFAULTS | _TEMPORARY_SETTINGS | {"PREFECT_HOME": home}
        # It starts in its own folder, since Prefect would take settings from a .env or a prefect.toml in ours.
        server = _launch("temporary", ANY_PORT, variables, Path(home, "server.log"), working_folder=home)
        try:
            yield server
        finally:
            server.process.kill()  # Its database is about to be deleted, so it has nothing to finish.
            server.process.wait()


def _launch(
    kind: str, port: int, variables: Mapping[str, str], log_file: Path, *, working_folder: str | None
) -> ServerProcess:
    port = _free_port(port)
    address = f"http://{HOST}:{port}"
    environment.bypass_proxy(address)  # This sets `no_proxy`, which the server is given below.
    variables = {
        **variables,
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_UI_API_URL": "/api",  # The UI would otherwise look for the API on port 4200.
        "no_proxy": os.environ["no_proxy"],
    }

    log_file.parent.mkdir(parents=True, exist_ok=True)
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            # Run as a file, it doesn't import fidelbpe. With -P, the modules beside it can't hide any of Python's.
            [sys.executable, "-P", _PROGRAM, kind, HOST, str(port)],
            env=variables,
            cwd=working_folder,
            stdin=subprocess.PIPE,  # The server ends when this pipe closes.
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C must not reach it, since we still have to tell it how the runs ended.
        )
    return ServerProcess(port, process, log_file)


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
