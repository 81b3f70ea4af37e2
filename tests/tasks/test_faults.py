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
from tests.support import FIDELBPE, HOME, free_port, kill_at_write, model_of, prose, redone, run, write, write_jsonl


def test_runs_killed_at_random_moments_end_the_same(corpus, tmp_path):
    options = ["--data", str(corpus), "--vocab-size", "1200", "--no-server"]
    trials = faults.trials(options, kills=3, seed=0, work=tmp_path)
    assert [problems for _, problems in trials] == [[], [], []]


def test_training_goes_on_from_the_saved_merges(train, corpus):
    kill_at_write("checkpoints/train-.*/tokenizer.json", "train", "--data", corpus, "--vocab-size", 2000, "--no-server")
    resumed = train("--data", corpus, vocab_size=2000)
    assert "resuming after" in resumed["log"]
    undisturbed = train("--data", corpus, vocab_size=2000, out="undisturbed")
    assert model_of(resumed) == model_of(undisturbed)


def test_two_runs_at_once_make_one_release(corpus):
    command = [*FIDELBPE, "train", "--data", corpus, "--no-server", "--json"]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run, *command) for _ in range(2)]
    one, other = [json.loads(done.result().stdout) for done in runs]
    version = one["version"]
    assert other["version"] == version
    assert list(catalog.versions(HOME)) == [version]
    assert manifests.is_whole(f"{HOME}/{version}")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("full", ["checkpoints/train-", "releases/"])
def test_a_full_disk_is_named_and_loses_nothing(train, corpus, monkeypatch, full):
    first = train("--data", corpus)
    real_write_bytes = Path.write_bytes

    def write_bytes(path, data):
        if full in str(path):
            path = Path("/dev/full")
        return real_write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_bytes)
        assert "is full. Free some space" in train("--data", corpus, vocab_size=1300, code=1)
    assert manifests.latest(HOME) == first["version"]
    assert list(faults.partial_releases(Path("artifacts"))) == []

    with_space = train("--data", corpus, vocab_size=1300)
    assert "count" not in redone(with_space)


def test_an_unreachable_store_is_named(train, corpus, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    # fsspec would otherwise hand back a client that an earlier test made, and keep this one for later tests.
    monkeypatch.setattr(s3fs.S3FileSystem, "cachable", False)
    error = train("--data", corpus, out="s3://store", code=1)
    assert "Error: Can't reach s3://store" in error and "Trying again" in error


@pytest.mark.parametrize(("error_number", "attempts"), [(errno.ETIMEDOUT, 3), (errno.EACCES, 1)])
def test_only_passing_faults_are_retried(error_number, attempts):
    calls = []

    @storage_faults.operation
    def flaky(location):
        calls.append(location)
        if len(calls) < 3:
            raise OSError(error_number, "no")
        raise OSError(errno.EACCES, "no")  # A lasting fault ends the retries.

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

    new_store = tempfile.mkdtemp(dir=".")  # Hypothesis runs every example in the same folder.
    command = ["train", "--data", corpus, "--vocab-size", 1200, "--out", new_store, "--no-server"]
    for setting in (f"runner={runner}", f"shard_mb={shard_mb}", f"workers={workers}", "dedupe.lines=true"):
        command += ["--set", setting]
    if runner == "dask":
        done = run(*FIDELBPE, *command, "--json")
        assert "Traceback" not in done.stderr
        outcome = json.loads(done.stdout)
    else:
        outcome = json.loads(cli(*command, "--json").out)
    assert model_of(outcome) == model_of(usual)
    assert outcome["metrics"] == usual["metrics"]
