import gzip
import urllib.request
from importlib import metadata

import pytest

from fidelbpe.errors import FidelError
from fidelbpe.server import processes


def count_flows(server):
    server.wait_until(lambda: True)
    request = urllib.request.Request(f"{server.address}/api/flows/count", method="POST")
    with urllib.request.urlopen(request) as response:
        return int(response.read())


def test_a_damaged_copy_of_the_empty_database_is_made_again_and_then_reused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    copy = tmp_path / f"fidelbpe/empty-prefect-{metadata.version('prefect')}.db.gz"
    copy.parent.mkdir()
    cut_short = gzip.compress(b"SQLite format 3" * 100)[:-6]
    copy.write_bytes(cut_short)

    with processes.temporary() as server:
        assert count_flows(server) == 0
    made = copy.stat()
    with processes.temporary() as server:
        assert count_flows(server) == 0

    assert copy.stat().st_ino == made.st_ino
    assert list(copy.parent.iterdir()) == [copy]
    assert server.process.poll() is not None
    assert not server.log_file.parent.exists()


def test_a_server_that_ends_as_it_starts_is_not_waited_for():
    with processes.temporary() as server:
        server.process.kill()
        with pytest.raises(FidelError, match="did not start"):
            server.wait_until(lambda: True)


def test_a_server_whose_parent_is_gone_removes_its_folder():
    with processes.temporary() as server:
        server.process.stdin.close()  # As the system does when the parent is killed.
        server.process.wait(60)
        assert not server.log_file.parent.exists()
