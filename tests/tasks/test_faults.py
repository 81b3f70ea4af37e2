import errno
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import s3fs
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks import faults
from fidelbpe.errors import StorageError
from fidelbpe.release import catalog
from fidelbpe.storage import faults as storage_faults
from fidelbpe.storage import manifests
from tests.support import FIDELBPE, free_port, kill_at_write, model_of, prose, redone, run, write, write_jsonl

HOME = "artifacts/releases/tokenizer"


def test_runs_killed_at_random_moments_end_the_same(corpus, tmp_path):
    options = ["--data", str(corpus), "--vocab-size", "1200", "--no-server"]
    assert [problems for _, problems in faults.trials(options, 3, 0, tmp_path)] == [[], [], []]


def test_training_goes_on_from_the_saved_merges(train, corpus):
    kill_at_write("checkpoints/train-.*/tokenizer.json", "train", "--data", corpus, "--vocab-size", 2000, "--no-server")
    resumed = train("--data", corpus, vocab_size=2000)
    assert "resuming after" in resumed["log"]
    assert model_of(resumed) == model_of(train("--data", corpus, vocab_size=2000, out="undisturbed"))


def test_two_runs_at_once_make_one_release(corpus):
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, *FIDELBPE, "train", "--data", corpus, "--no-server", "--json") for _ in range(2)]
    [version] = {json.loads(done.result().stdout)["version"] for done in runs}
    assert list(catalog.versions(HOME)) == [version] and manifests.is_whole(f"{HOME}/{version}")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("full", ["checkpoints/train-", "releases/"])
def test_a_full_disk_is_named_and_loses_nothing(train, corpus, monkeypatch, full):
    first, write_bytes = train("--data", corpus), Path.write_bytes
    with monkeypatch.context() as patch:
        patch.setattr(
            Path, "write_bytes", lambda path, data: write_bytes(Path("/dev/full") if full in str(path) else path, data)
        )
        assert "is full. Free some space" in train("--data", corpus, vocab_size=1300, code=1)
    assert manifests.latest(HOME) == first["version"] and not list(faults.partial_releases(Path("artifacts")))
    assert "count" not in redone(train("--data", corpus, vocab_size=1300))


def test_an_unreachable_store_is_named(train, corpus, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    # fsspec would otherwise hand back a client that an earlier test made, and keep this one for later tests.
    monkeypatch.setattr(s3fs.S3FileSystem, "cachable", False)
    error = train("--data", corpus, out="s3://store", code=1)
    assert "Error: Can't reach s3://store" in error and "Trying again" in error


@pytest.mark.parametrize(("number", "attempts"), [(errno.ETIMEDOUT, 3), (errno.EACCES, 1)])
def test_only_passing_faults_are_retried(number, attempts):
    calls = []

    @storage_faults.operation
    def flaky(location):
        calls.append(location)
        raise OSError(number if len(calls) < 3 else errno.EACCES, "no")

    with pytest.raises(StorageError):
        flaky("somewhere")
    assert len(calls) == attempts


@settings(max_examples=2)
@example(runner="dask", shard_mb=0.03, workers=2)
@given(runner=st.just("threads"), shard_mb=st.sampled_from([0.004, 0.011, 0.03]), workers=st.integers(1, 3))
def test_shards_workers_and_the_runner_change_no_result(cli, train, corpus, runner, shard_mb, workers):
    """A Dask cluster takes long to start, so it gets one example."""
    write(corpus / "c.txt", [*prose(40, seed=1), *prose(100, lang="tir")])
    write_jsonl(corpus / "d.jsonl", [{"text": f"መነሻ | ዜና\n{line}"} for line in prose(200, seed=4)])
    usual = train("--data", corpus, dedupe__lines=True)
    assert usual["metrics"]["corpus"][0]["rules"]["recurring_lines"]["documents"] == 200

    command = ["train", "--data", corpus, "--vocab-size", 1200, "--out", tempfile.mkdtemp(dir="."), "--no-server"]
    for setting in (f"runner={runner}", f"shard_mb={shard_mb}", f"workers={workers}", "dedupe.lines=true"):
        command += ["--set", setting]
    if runner == "dask":
        done = run(*FIDELBPE, *command, "--json")
        assert "Traceback" not in done.stderr
        outcome = json.loads(done.stdout)
    else:
        outcome = json.loads(cli(*command, "--json").out)
    assert model_of(outcome) == model_of(usual) and outcome["metrics"] == usual["metrics"]
