import os
import sys
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe import storage
from fidelbpe.release import catalog
from tests import hub_stand_in
from tests.hub_stand_in import REPO, TOKEN
from tests.support import background, free_port, is_listening, kill_at_write, model_of, redone, wait_for


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with hub_stand_in.serving(int(os.environ["HF_ENDPOINT"].rpartition(":")[2])) as served:
        yield served


def everything_in(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def test_publishing_to_s3_is_repeatable_and_can_be_rolled_back(cli, train, corpus, bucket):
    options = {"publish__to": f"{bucket}/releases"}
    first = train("--data", corpus, **options)
    assert redone(train("--data", corpus, **options)) == []
    second = train("--data", corpus, vocab_size=1300, **options)
    assert fidelbpe.load(f"{bucket}/releases/tokenizer").backend.data == model_of(second)
    cli("rollback", "tokenizer", "--out", bucket)
    assert fidelbpe.load(f"{bucket}/releases/tokenizer").backend.data == model_of(first)


def test_destinations_follow_a_rollback_at_the_next_run(cli, train, corpus, hub):
    options = {"publish__to": "shared", "publish__hub": REPO}
    first = train("--data", corpus, **options)
    train("--data", corpus, vocab_size=1300, **options)
    cli("rollback", "tokenizer")
    assert not train("--data", corpus, vocab_size=1300, **options)["latest"]
    assert fidelbpe.load("shared/tokenizer").backend.data == model_of(first)
    assert len(hub.commits) == 2


def test_the_whole_store_may_be_on_s3(cli, train, corpus, bucket):
    remote = train("--data", corpus, out=bucket)
    assert storage.read(f"{remote['release']}/tokenizer.json") == model_of(train("--data", corpus))
    assert redone(train("--data", corpus, out=bucket)) == []
    assert "Freed 0" in cli("gc", "--out", bucket).out


@pytest.mark.parametrize(
    ("place", "file"), [("artifacts", "tokenizer.json"), ("s3", "tokenizer.json"), ("s3", "latest.json")]
)
def test_a_publish_killed_halfway_leaves_the_previous_release(train, corpus, bucket, place, file):
    home, options = f"{bucket if place == 's3' else place}/releases/tokenizer", {"publish__to": f"{bucket}/releases"}
    first = train("--data", corpus, **options)
    command = ["train", "--data", corpus, "--vocab-size", 1300, "--no-server", "--set", f"publish.to={bucket}/releases"]
    kill_at_write(f"{home}/.*{file}", *command)
    assert fidelbpe.load(home).backend.data == model_of(first)
    second = train("--data", corpus, vocab_size=1300, **options)
    assert fidelbpe.load(home).backend.data == model_of(second)
    assert [catalog.is_whole(f"{home}/{version}") for version in catalog.versions(home)] == [True, True]


def test_the_hub_gets_one_private_commit_and_a_tag_for_each_release(train, corpus, hub):
    first = train("--data", corpus, publish__hub=REPO)
    train("--data", corpus, publish__hub=REPO)
    assert hub.private and hub.tags == {first["version"]: hub.commits[0]} and len(hub.commits) == 1
    assert hub.files == catalog.read(first["release"])
    assert fidelbpe.load(REPO).backend.data == model_of(first)
    train("--data", corpus, publish__hub=REPO, compress__format="xz")
    assert len(hub.commits) == len(hub.tags) == 2
    assert "tokenizer.json.xz" in hub.files and "tokenizer.json.gz" not in hub.files
    assert TOKEN.encode() not in everything_in("artifacts") and TOKEN not in first["log"]


def test_passing_faults_of_the_hub_are_retried(train, corpus, hub):
    hub.faults = [("create", 429), ("validate-yaml", 503), ("commit", 503)]
    outcome = train("--data", corpus, publish__hub=REPO)
    assert not hub.faults and hub.tags == {outcome["version"]: hub.commits[0]}


def test_a_refused_token_or_a_public_repository_uploads_nothing(train, corpus, hub, monkeypatch):
    hub.private = False
    assert "is public" in train("--data", corpus, publish__hub=REPO, code=2)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    error = train("--data", corpus, publish__hub=REPO, code=2)
    assert "401" in error and "hf_wrong" not in error and "Trying again" not in error
    assert not hub.commits and catalog.latest("artifacts/releases/tokenizer")


def test_credentials_in_a_url_reach_no_log_or_file(train, corpus, tmp_path):
    port = free_port()
    with background(sys.executable, "-m", "http.server", "-b", "127.0.0.1", port, cwd=corpus, log=tmp_path / "log"):
        wait_for(lambda: is_listening(port))
        outcome = train("--data", f"http://me:hunter2@127.0.0.1:{port}/a.txt?signature=hunter2")
        error = train("--data", f"http://me:hunter2@127.0.0.1:{port}/none.txt?signature=hunter2", code=2)
    assert outcome["metrics"]["corpus"][0]["documents_in"] == 300
    assert "hunter2" not in f"{outcome}{error}" and b"hunter2" not in everything_in("artifacts")
