"""A Prefect server, as a program that ends when its parent does, even if the parent is killed.

`processes.py` runs this module with the arguments `lasting` or `temporary`, a host and a port.
"""

import asyncio
import gc
import gzip
import os
import runpy
import shutil
import signal
import sqlite3
import sys
import tempfile
import threading
import zlib
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path

# Prefect makes many lasting objects as it starts. Collecting garbage after every 700, as Python usually does,
# would take a tenth of the start-up time.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def _stop_with_parent(kind: str) -> None:
    # The parent holds the other end of stdin and never writes to it, so this read returns only once the parent is gone.
    os.read(sys.stdin.fileno(), 1)
    if kind == "temporary":
        # A parent that was killed has not removed this server's folder.
        shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
        os._exit(0)
    os.kill(os.getpid(), signal.SIGTERM)


def _serve_lasting(host: str, port: str) -> None:
    sys.argv[1:] = ["server", "start", "--host", host, "--port", port]
    runpy.run_module("prefect", run_name="__main__")


def _serve_one_run(host: str, port: str) -> None:
    """Only the API. One run needs no UI, no scheduler and no automations."""
    import uvicorn
    from prefect.server.api.server import create_app

    _make_empty_database(Path(os.environ["PREFECT_HOME"], "prefect.db"))
    app = create_app(webserver_only=True)
    uvicorn.run(app, host=host, port=int(port), log_level="warning")


def _make_empty_database(database: Path) -> None:
    """Prefect makes one by a hundred migrations, which take seconds. So a copy is kept for the next run."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "fidelbpe")
    kept_copy = cache / f"empty-prefect-{metadata.version('prefect')}.db.gz"
    # gzip has a checksum, so a damaged copy counts as a missing one.
    with suppress(OSError, EOFError, zlib.error):
        database.write_bytes(gzip.decompress(kept_copy.read_bytes()))
        if database.stat().st_size:
            return

    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())
    # Some of the database is still in its journal, and this puts all of it in one file.
    whole_copy = database.with_name("copy.db")
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM INTO ?", [str(whole_copy)])
    # The cache may be read-only.
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=cache, delete=False) as draft:
            draft.write(gzip.compress(whole_copy.read_bytes()))
        os.replace(draft.name, kept_copy)


if __name__ == "__main__":
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _, kind, *address = sys.argv
    threading.Thread(target=_stop_with_parent, args=[kind], daemon=True).start()
    serve = _serve_one_run if kind == "temporary" else _serve_lasting
    serve(*address)
