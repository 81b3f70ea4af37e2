import aiohttp
import botocore.exceptions
import httpx
import pytest

from fidelbpe import storage
from fidelbpe.errors import TransientError
from fidelbpe.storage import credentials, faults
from tests.support import web_server


@pytest.fixture
def busy_server():
    """The address of a server that always answers 503, and the list of the requests that it gets."""
    requests = []

    def answer(request, start_response):
        requests.append(request["REQUEST_METHOD"])
        start_response("503 Busy", [])
        return []

    with web_server(answer) as address:
        yield address, requests


def test_retries_do_not_nest(train, busy_server):
    address, requests = busy_server
    error = train("--data", f"{address}/a.txt", code=1)
    assert "it answered 503" in error
    assert len(requests) == faults.ATTEMPTS


def test_the_s3_client_adds_no_retries_of_its_own(busy_server, monkeypatch):
    address, requests = busy_server
    monkeypatch.setenv("AWS_ENDPOINT_URL", address)
    location = credentials.stripped("s3://testing:other-dummy-key@bucket/a.txt")
    with pytest.raises(TransientError):
        storage.read(location)
    assert len(requests) == faults.ATTEMPTS


class ConnectionStringIsWrong(Exception):
    pass


def test_faults_are_told_apart_by_type_and_not_by_name():
    network_faults = [
        ConnectionResetError(),
        aiohttp.ServerDisconnectedError(),
        botocore.exceptions.ReadTimeoutError(endpoint_url=""),
        httpx.ConnectTimeout(""),
    ]
    for fault in network_faults:
        assert faults.is_transient(fault)
    assert not faults.is_transient(ConnectionStringIsWrong())
