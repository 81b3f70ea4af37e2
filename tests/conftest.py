import atexit
import json
import os
import shutil
import sys
import tempfile
import urllib.request
import uuid
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import fidelbpe
from fidelbpe.cli import main
from fidelbpe.storage import credentials, faults
from tests.support import BYTE_LEVEL, background, free_port, is_listening, prose, sample, wait_for, write

# No test may reach a real service or the developer's own settings.
_HOME = tempfile.mkdtemp(prefix="fidelbpe-tests-")
atexit.register(shutil.rmtree, _HOME, ignore_errors=True)
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "HF_", "FSSPEC_"))]:
    del os.environ[_name]
# The tests start about a hundred processes, and each would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
_HUB_PORT = free_port()
S3_PORT = free_port()
os.environ |= {
    "PREFECT_HOME": f"{_HOME}/prefect",
    "XDG_CACHE_HOME": f"{_HOME}/cache",
    "DO_NOT_TRACK": "1",
    # Two test workers fill two cores, and these libraries' spare threads would only spin.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",  # As docs/scaling.md asks of workers.
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "HF_HOME": f"{_HOME}/hub",
    "HF_ENDPOINT": f"http://127.0.0.1:{_HUB_PORT}",
    "HF_HUB_DISABLE_XET": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": f"http://127.0.0.1:{S3_PORT}",
}

_SLOWEST_FILES = {
    "test_layouts.py",
    "test_any_history.py",
    "test_deployments.py",
    "test_docs.py",
    "test_machines.py",
    "test_packaging.py",
    "test_faults.py",
}

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in _SLOWEST_FILES)


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def with_quick_retries_and_no_credentials(monkeypatch):
    monkeypatch.setattr(faults, "FIRST_WAIT_SECONDS", 0.01)
    credentials.keyring.clear()


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and checks that it exits with `code`."""

    def call(*arguments, code=0):
        capsys.readouterr()  # Drops what was printed before.
        exit_code = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        result = Result(exit_code, printed.out, printed.err)
        assert result.code == code, result.err
        assert "Traceback" not in result.err
        return result

    return call


@pytest.fixture
def corpus(tmp_path):
    write(tmp_path / "corpus/a.txt", prose(300, seed=1))
    write(tmp_path / "corpus/b.txt", prose(300, seed=2))
    return tmp_path / "corpus"


@pytest.fixture
def train(cli):
    """`fidelbpe train --no-server` at a small size. Keywords are config keys, with __ for a dot.

    It returns the run's outcome with its "log", or only the log if `code` says that the run must fail.
    """

    def call(*arguments, code=0, **config):
        flags = ["--no-server", "--json"]
        for key, value in ({"vocab_size": 1200} | config).items():
            flags += ["--set", f"{key.replace('__', '.')}={json.dumps(value)}"]
        result = cli("train", *arguments, *flags, code=code)
        if code:
            return result.err
        return json.loads(result.out) | {"log": result.err}

    return call


@pytest.fixture(scope="session")
def trained():
    texts = [*prose(1500), *sample("tir"), *sample("eng")]
    return {recipe: fidelbpe.train(texts, vocab_size=1500, recipe=recipe) for recipe in BYTE_LEVEL}


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    log = tmp_path_factory.mktemp("s3") / "log"
    with background(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", S3_PORT, log=log):
        wait_for(lambda: is_listening(S3_PORT))
        yield os.environ["AWS_ENDPOINT_URL"]


@pytest.fixture
def bucket(s3_server):
    name = f"bucket-{uuid.uuid4().hex}"
    create_bucket = urllib.request.Request(f"{s3_server}/{name}", method="PUT")
    urllib.request.urlopen(create_bucket).close()
    return f"s3://{name}"


@pytest.fixture
def hub(monkeypatch):
    from tests.release import hub_stand_in

    monkeypatch.setenv("HF_TOKEN", hub_stand_in.TOKEN)
    with hub_stand_in.serving(_HUB_PORT) as served:
        yield served
