import hashlib
import zipfile
from pathlib import Path

import pytest

from fidelbpe import storage
from fidelbpe.storage import urls
from tests.support import web_server

# Longer than one block of `hashlib.file_digest`.
DATA = bytes(range(256)) * 2000
DIGEST_AND_SIZE = (hashlib.sha256(DATA).hexdigest(), len(DATA))


@pytest.mark.parametrize("location", ["a.bin", "memory://digests/a.bin"])
def test_digest_and_size_of_a_written_file(location):
    storage.write(location, DATA)
    assert storage.digest_and_size(location) == DIGEST_AND_SIZE


def test_digest_and_size_in_a_bucket(bucket):
    storage.write(f"{bucket}/a.bin", DATA)
    assert storage.digest_and_size(f"{bucket}/a.bin") == DIGEST_AND_SIZE


def test_digest_and_size_in_an_archive():
    path = Path("a.zip").absolute()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.bin", DATA)
    assert storage.digest_and_size(f"zip://a.bin::{path}") == DIGEST_AND_SIZE


def test_digest_and_size_on_the_web():
    def answer(_request, start_response):
        start_response("200 OK", [])
        return [DATA]

    with web_server(answer) as address:
        assert storage.digest_and_size(f"{address}/a.bin") == DIGEST_AND_SIZE


def test_a_url_mistyped_with_two_colons_still_has_a_basename():
    assert urls.basename("memory:://folder/a.txt") == "a.txt"
