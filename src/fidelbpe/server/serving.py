"""`fidelbpe serve`: a Prefect server, the deployments, and a runner that executes their runs."""

import asyncio
import os
import shlex
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prefect.runner import Runner
from prefect.settings import PREFECT_API_URL, PREFECT_HOME, PREFECT_UI_URL

from fidelbpe.server import connecting, deployments, leftovers, processes, reports
from fidelbpe.server.automation import register_automation
from fidelbpe.storage import credentials
from fidelbpe.text.bytelevel import readable

_POLL_SECONDS = 2


def serve(port: int, config_flag: str | None, say: Callable[[str], None]) -> None:
    """Run until Ctrl-C or SIGTERM. `config_flag` is the config of the scheduled runs, and `say` prints a message."""
    # Make both signals raise KeyboardInterrupt. SIGINT usually does, but a script's background jobs ignore it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    reports_port = port + 1
    with suppress(KeyboardInterrupt), _prefect_server(port, say) as ui_address, reports.served(reports_port):
        register_automation()
        leftovers.end_tasks()  # Those of a machine that died.
        try:
            asyncio.run(_execute_runs(config_flag, ui_address, say))
        finally:
            leftovers.end_tasks()
    say("Stopped.")


@contextmanager
def _prefect_server(port: int, say: Callable[[str], None]) -> Iterator[str]:
    """The configured server, or else one on that port with the user's own database. Yields the address of its UI."""
    if PREFECT_API_URL.value():
        connecting.check_configured()
        yield PREFECT_UI_URL.value()
        return

    log_file = PREFECT_HOME.value() / "fidelbpe-server.log"
    say(f"Starting a Prefect server. Its log is {log_file}.")
    with processes.lasting(port, log_file) as server, connecting.to_our_own(server):
        try:
            yield server.address
        finally:
            # The server won't be there to notice the silence of the runs that stop with this process.
            leftovers.end_runs()


async def _execute_runs(config_flag: str | None, ui_address: str, say: Callable[[str], None]) -> None:
    runner = Runner(name="fidelbpe", query_seconds=_POLL_SECONDS, pause_on_shutdown=False)
    await deployments.register(runner, config_flag)
    say(_instructions(ui_address, await deployments.weekly_config()))
    await runner.start()


def _instructions(ui_address: str, weekly_config: str | None) -> str:
    weekly_settings = f"follows {readable(weekly_config)}" if weekly_config else "has no config file"
    api_address = credentials.stripped(PREFECT_API_URL.value())
    # The other terminal may not have this environment's programs on its PATH.
    prefect = shlex.quote(str(Path(sys.executable).with_name("prefect")))
    return (
        f"\nPrefect UI: {credentials.stripped(ui_address)}\n"
        f"Relative paths start from {os.getcwd()}. Start a run from another terminal:\n\n"
        f"  PREFECT_API_URL={api_address} {prefect} deployment run train-tokenizer/manual --watch\n\n"
        f"train-tokenizer/weekly {weekly_settings}. By default it runs on Sundays at 03:00, Addis Ababa time.\n"
        "Ctrl-C stops everything."
    )
