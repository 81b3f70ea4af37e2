"""A web server on loopback for reports and nothing else, since a page of the Prefect UI can't link to a file.

The path of a report's URL is the report's absolute path on this machine.
"""

import errno
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from prefect.variables import Variable

from fidelbpe import storage
from fidelbpe.errors import FidelError
from fidelbpe.flows.results import REPORTS_VARIABLE
from fidelbpe.server.processes import ANY_PORT, HOST
from fidelbpe.storage import digests, manifests
from fidelbpe.storage.manifests import REPORT_FILE

# As in /home/me/artifacts/records/amharic/v2-816f2c64/report.html, or …/candidates/amharic/816f2c64/report.html.
_RELEASE_FOLDER = rf"(?:records|releases)/[^/]+/{manifests.VERSION.pattern}"
_CANDIDATE_FOLDER = r"candidates/[^/]+/[0-9a-f]{8}"
_REPORT_PATH = re.compile(rf"/(?P<folder>.*/(?:{_RELEASE_FOLDER}|{_CANDIDATE_FOLDER}))/{re.escape(REPORT_FILE)}")
_WINDOWS_DRIVE = re.compile(r"[A-Za-z]:/")


@contextmanager
def served(port: int) -> Iterator[None]:
    """Serve reports in the background, and put the address in a Prefect variable for runs to link to."""
    with _listen(port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            Variable.set(REPORTS_VARIABLE, f"http://{HOST}:{server.server_port}", overwrite=True)
            yield
        finally:
            server.shutdown()


def _listen(port: int) -> ThreadingHTTPServer:
    """On that port if it can be had, since the same port keeps old links good after a restart. Otherwise on any."""
    try:
        return ThreadingHTTPServer((HOST, port), _ReportHandler)
    except OverflowError:
        pass  # There is no port of that number.
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
    return ThreadingHTTPServer((HOST, ANY_PORT), _ReportHandler)


class _ReportHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        page = self._requested_report()
        if page is None:
            self.send_error(HTTPStatus.NOT_FOUND, "There is no report here")
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def _requested_report(self) -> bytes | None:
        # A web site could point its own domain at 127.0.0.1 and read the reports, so only local names are answered.
        host = self.headers.get("Host", "").split(":")[0]
        if host not in (HOST, "localhost"):
            return None
        folder = _folder_in(self.path)
        if folder is None:
            return None
        try:
            return _report_in(folder)
        except (FidelError, OSError, ValueError):
            return None

    def log_message(self, *_: object) -> None:
        """The base class would print a line for each request."""


def _folder_in(url_path: str) -> str | None:
    """The folder of a release or a refused candidate on this machine, if the path is that of its report."""
    match = _REPORT_PATH.fullmatch(unquote(url_path))
    if match is None:
        return None
    folder = match["folder"]
    if "//" in folder:
        return None  # Storage would take it for a URL.
    # The pattern took off the first slash. C:/work needs none, but home/me does.
    if _WINDOWS_DRIVE.match(folder):
        return folder
    return f"/{folder}"


def _report_in(folder: str) -> bytes | None:
    """The folder's report, but only if a manifest of ours lists a report with exactly these bytes."""
    manifest = manifests.manifest(folder)
    if manifest is None or REPORT_FILE not in manifest.files:
        return None
    page = storage.read(f"{folder}/{REPORT_FILE}")
    if digests.sha256(page) != manifest.files[REPORT_FILE]:
        return None
    return page
