import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from wsgiref.simple_server import make_server

import httpx
import pytest

import fidelbpe
from fidelbpe import storage
from fidelbpe.release import catalog
from tests.release import hub_stand_in
from tests.release.hub_stand_in import REPO, TOKEN
from tests.support import background, everything_in, free_port, is_listening, kill_at_write, model_of, redone, wait_for


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    with hub_stand_in.serving(int(os.environ["HF_ENDPOINT"].rpartition(":")[2])) as served:
        yield served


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
    assert hub.files == catalog.read(first["release"]) and hub.tags[first["version"]] == hub.commits[0]


def test_a_damaged_release_is_not_copied(cli, train, corpus):
    first = train("--data", corpus)
    train("--data", corpus, vocab_size=1300)
    cli("rollback", "tokenizer")
    Path(first["release"], "tokenizer.json").write_text("junk")
    assert "is damaged" in train("--data", corpus, vocab_size=1300, publish__to="shared", code=2)
    assert catalog.latest("shared/tokenizer") is None


def test_runs_that_share_a_destination_leave_it_whole(train, corpus):
    release = train("--data", corpus)["release"]
    homes = [f"shared{number // 4}/tokenizer" for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(catalog.mirror, [release] * len(homes), homes))
    assert all(catalog.is_whole(f"{home}/{catalog.latest(home)}") for home in homes)


def test_a_mistyped_bucket_is_not_created(cli, train, corpus, bucket):
    assert "no bucket named" in train("--data", corpus, out=f"{bucket}-typo/store", code=2)
    assert "no bucket named" in cli("prepare", "--data", corpus, "--output", f"{bucket}-typo/a.txt", code=2).err
    assert storage.kind(f"{bucket}-typo") is None


def test_folder_markers_on_s3_are_not_files(train, corpus, bucket, s3_server):
    storage.write(f"{bucket}/corpus/sub/a", (corpus / "a.txt").read_bytes())
    for marker in ("corpus/", "corpus/sub/"):
        httpx.put(f"{s3_server}/{bucket.removeprefix('s3://')}/{marker}", trust_env=False).raise_for_status()
    assert train("--data", f"{bucket}/corpus", input__format="txt")["stages"]["ingest"]["tasks"] == 1


def test_a_web_servers_passing_fault_is_retried_and_a_vanished_file_named(train, corpus):
    statuses = [503, 503]

    def answer(_, start):
        start(f"{statuses.pop() if statuses else 200} .", [])
        return [(corpus / "a.txt").read_bytes()]

    with make_server("127.0.0.1", 0, answer) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/a.txt"
        assert "Trying again" in train("--data", address)["log"]
        statuses += [404] * 9
        with pytest.raises(fidelbpe.InputError, match=f"^{address} is gone"), storage.on_disk(address):
            pass
        server.shutdown()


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
