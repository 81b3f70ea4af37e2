"""A web server on loopback for reports and nothing else, since a page of the Prefect UI can't link to a file."""

import errno
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from prefect.variables import Variable

from fidelbpe import storage
from fidelbpe.errors import FidelError
from fidelbpe.flows.ui import REPORTS_VARIABLE
from fidelbpe.release.served import REPORT_FILE
from fidelbpe.server.starting import HOST
from fidelbpe.storage import digests, manifests

_REPORT = re.compile(rf"/(.*/(?:releases/[^/]+/v\d+-|candidates/[^/]+/)[0-9a-f]{{8}})/{re.escape(REPORT_FILE)}")


@contextmanager
def served(port: int) -> Iterator[None]:
    """Runs find the address in a Prefect variable. A fixed port keeps their links good after a restart."""
    try:
        server = ThreadingHTTPServer((HOST, port % 65536), _Handler)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        server = ThreadingHTTPServer((HOST, 0), _Handler)
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            Variable.set(REPORTS_VARIABLE, f"http://{HOST}:{server.server_port}", overwrite=True)
            yield
        finally:
            server.shutdown()


def report_at(path: str) -> bytes | None:
    """Only a file on this machine that a manifest of ours lists as its report."""
    found = _REPORT.fullmatch(unquote(path))
    if not found or "//" in found[1]:
        return None
    folder = found[1] if re.match(r"[A-Za-z]:/", found[1]) else f"/{found[1]}"
    with suppress(FidelError, OSError, ValueError):
        listed = (manifests.manifest(folder) or {}).get("files", {}).get(REPORT_FILE)
        if listed and digests.sha256(page := storage.read(f"{folder}/{REPORT_FILE}")) == listed:
            return page
    return None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        # Another site could point a name of its own at this address, and read what is served.
        is_local = self.headers.get("Host", "").partition(":")[0] in (HOST, "localhost")
        page = report_at(self.path) if is_local else None
        if page is None:
            self.send_error(HTTPStatus.NOT_FOUND, "There is no report here")
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, *_: Any) -> None:
        pass
