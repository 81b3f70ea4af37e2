import aiohttp
import botocore.exceptions
import httpx
import pytest

from fidelbpe import storage
from fidelbpe.errors import TransientError
from fidelbpe.storage import faults
from tests.support import web_server


@pytest.fixture
def busy_server():
    requests = []

    def answer(request, start):
        requests.append(request["REQUEST_METHOD"])
        start("503 Busy", [])
        return []

    with web_server(answer) as address:
        yield address, requests


def test_retries_do_not_nest(train, busy_server):
    address, requests = busy_server
    assert "it answered 503" in train("--data", f"{address}/a.txt", code=1)
    assert len(requests) == faults.ATTEMPTS


def test_the_s3_client_adds_no_retries_of_its_own(busy_server, monkeypatch):
    address, requests = busy_server
    monkeypatch.setenv("AWS_ENDPOINT_URL", address)
    with pytest.raises(TransientError):
        storage.read(storage.credentials.parted("s3://testing:other-dummy-key@bucket/a.txt"))
    assert len(requests) == faults.ATTEMPTS


class ConnectionStringIsWrong(Exception):
    pass


def test_faults_are_told_apart_by_type_and_not_by_name():
    passing = [
        ConnectionResetError(),
        aiohttp.ServerDisconnectedError(),
        botocore.exceptions.ReadTimeoutError(endpoint_url=""),
        httpx.ConnectTimeout(""),
    ]
    assert all(map(faults.is_passing, passing)) and not faults.is_passing(ConnectionStringIsWrong())
