import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import tenacity

import fidelbpe
from fidelbpe import storage
from fidelbpe.release import catalog, places
from fidelbpe.storage import manifests
from tests.release.hub_stand_in import REPO, TOKEN, Fault
from tests.support import (
    background,
    everything_in,
    free_port,
    is_listening,
    kill_at_write,
    model_at,
    model_of,
    prose,
    redone,
    wait_for,
    web_server,
    write,
)


def test_publishing_to_s3_is_repeatable_and_can_be_rolled_back(cli, train, corpus, bucket):
    options = {"publish__to": f"{bucket}/releases"}
    home = f"{bucket}/releases/tokenizer"
    first = train("--data", corpus, **options)
    again = train("--data", corpus, **options)
    assert redone(again) == []
    second = train("--data", corpus, vocab_size=1300, **options)
    assert model_at(home) == model_of(second)
    cli("rollback", "tokenizer", "--out", bucket)
    assert model_at(home) == model_of(first)


def test_a_rollback_reaches_the_destinations_at_once_and_holds_there(cli, train, corpus, hub):
    options = {"publish__to": "shared", "publish__hub": REPO}
    first = train("--data", corpus, **options)
    second = train("--data", corpus, vocab_size=1300, **options)

    def check_both_serve_the_first():
        assert model_at("shared/tokenizer") == model_of(first)
        assert hub.files == catalog.read(first["release"])
        assert hub.tags[first["version"]] == hub.commits[0]

    assert REPO in cli("rollback", "tokenizer").out
    check_both_serve_the_first()
    for store in ("artifacts", "elsewhere"):
        rerun = train("--data", corpus, vocab_size=1300, out=store, **options)
        assert "rolled back" in rerun["log"]
        check_both_serve_the_first()

    cli("rollback", "tokenizer", "v2")
    assert model_at("shared/tokenizer") == hub.files["tokenizer.json"] == model_of(second)


def test_a_rollback_that_cannot_reach_one_destination_says_how_to_finish(cli, train, corpus, hub, monkeypatch):
    options = {"publish__to": "shared", "publish__hub": REPO}
    first = train("--data", corpus, **options)
    train("--data", corpus, vocab_size=1300, **options)
    with monkeypatch.context() as patch:
        patch.setenv("HF_TOKEN", "hf_wrong")
        assert f"fidelbpe rollback tokenizer {first['version']}" in cli("rollback", "tokenizer", code=1).err
    assert manifests.latest("shared/tokenizer") == first["version"]
    cli("rollback", "tokenizer", first["version"])
    assert hub.files["tokenizer.json"] == model_of(first)


def test_a_damaged_release_is_not_copied(cli, train, corpus):
    first = train("--data", corpus)
    train("--data", corpus, vocab_size=1300)
    cli("rollback", "tokenizer")
    Path(first["release"], "tokenizer.json").write_text("junk")
    assert "is damaged" in train("--data", corpus, vocab_size=1300, publish__to="shared", code=2)
    assert manifests.latest("shared/tokenizer") is None


def test_runs_that_share_a_destination_leave_it_whole(train, corpus):
    release = train("--data", corpus)["release"]

    def serve_at(home):
        places.Folder(home).serve(release, withdrawn=[], replacing=None)

    # Ten destinations, each four times in a row, so that the four threads meet at each.
    homes = [f"shared{number // 4}/tokenizer" for number in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve_at, homes))
    for home in homes:
        assert manifests.is_whole(f"{home}/{manifests.latest(home)}")


def test_a_mistyped_bucket_is_not_created(cli, train, corpus, bucket):
    assert "no bucket named" in train("--data", corpus, out=f"{bucket}-typo/store", code=2)
    assert "no bucket named" in cli("prepare", "--data", corpus, "--output", f"{bucket}-typo/a.txt", code=2).err
    assert storage.kind(f"{bucket}-typo") is None


def test_folder_markers_on_s3_are_not_files(train, corpus, bucket, s3_server):
    storage.write(f"{bucket}/corpus/sub/a", (corpus / "a.txt").read_bytes())
    bucket_url = f"{s3_server}/{bucket.removeprefix('s3://')}"
    for marker in ("corpus/", "corpus/sub/"):
        httpx.put(f"{bucket_url}/{marker}", trust_env=False).raise_for_status()
    outcome = train("--data", f"{bucket}/corpus", input__format="txt")
    assert outcome["stages"]["ingest"]["tasks"] == 1


def test_a_web_servers_passing_fault_is_retried_and_a_vanished_file_named(train, corpus):
    faults = [503, 503]

    def answer(_request, start_response):
        status = faults.pop() if faults else 200
        start_response(f"{status} .", [])
        return [(corpus / "a.txt").read_bytes()]

    with web_server(answer) as address:
        url = f"{address}/a.txt"
        assert "Trying again" in train("--data", url)["log"]
        faults += [404] * 9  # More than one read asks for.
        with pytest.raises(fidelbpe.InputError, match=f"^{url} is gone"), storage.on_disk(url):
            pass


def test_the_whole_store_may_be_on_s3(cli, train, corpus, bucket):
    remote = train("--data", corpus, out=bucket)
    local = train("--data", corpus)
    assert storage.read(f"{remote['release']}/tokenizer.json") == model_of(local)
    again = train("--data", corpus, out=bucket)
    assert redone(again) == []
    assert "Freed 0" in cli("gc", "--out", bucket).out


@pytest.mark.parametrize(
    ("place", "file"), [("artifacts", "tokenizer.json"), ("s3", "tokenizer.json"), ("s3", "latest.json")]
)
def test_a_publish_killed_halfway_leaves_the_previous_release(train, corpus, bucket, place, file):
    destination = f"{bucket}/releases"
    root = bucket if place == "s3" else place
    home = f"{root}/releases/tokenizer"
    first = train("--data", corpus, publish__to=destination)

    command = ["train", "--data", corpus, "--vocab-size", 1300, "--no-server", "--set", f"publish.to={destination}"]
    kill_at_write(f"{home}/.*{file}", *command)
    assert model_at(home) == model_of(first)

    second = train("--data", corpus, vocab_size=1300, publish__to=destination)
    assert model_at(home) == model_of(second)
    assert [manifests.is_whole(f"{home}/{version}") for version in catalog.versions(home)] == [True, True]


def test_the_hub_gets_one_private_commit_and_a_tag_for_each_release(train, corpus, hub):
    first = train("--data", corpus, publish__hub=REPO)
    train("--data", corpus, publish__hub=REPO)
    assert hub.private
    assert hub.tags == {first["version"]: hub.commits[0]}
    assert len(hub.commits) == 1
    assert hub.files == catalog.read(first["release"])
    assert model_of(first) in hub.large_files.values()
    assert model_at(REPO) == model_of(first)

    train("--data", corpus, publish__hub=REPO, compress__format="xz")
    assert len(hub.commits) == len(hub.tags) == 2
    assert "tokenizer.json.xz" in hub.files
    assert "tokenizer.json.gz" not in hub.files
    assert TOKEN.encode() not in everything_in("artifacts")
    assert TOKEN not in first["log"]


def test_passing_faults_of_the_hub_are_retried(train, corpus, hub):
    hub.faults = [Fault("create", 429), Fault("validate-yaml", 503), Fault("commit", 503)]
    outcome = train("--data", corpus, publish__hub=REPO)
    assert not hub.faults
    assert hub.tags == {outcome["version"]: hub.commits[0]}


def test_a_refused_token_or_a_public_repository_uploads_nothing(train, corpus, hub, monkeypatch):
    hub.private = False
    assert "is public" in train("--data", corpus, publish__hub=REPO, code=2)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    error = train("--data", corpus, publish__hub=REPO, code=2)
    assert "401" in error
    assert "hf_wrong" not in error
    assert "Trying again" not in error
    assert not hub.commits
    assert not Path("artifacts/checkpoints").exists()


def test_credentials_in_a_url_reach_no_log_or_file(train, corpus, tmp_path):
    port = free_port()
    with background(sys.executable, "-m", "http.server", "-b", "127.0.0.1", port, cwd=corpus, log=tmp_path / "log"):
        wait_for(lambda: is_listening(port))
        outcome = train("--data", f"http://me:hunter2@127.0.0.1:{port}/a.txt?signature=hunter2")
        error = train("--data", f"http://me:hunter2@127.0.0.1:{port}/none.txt?signature=hunter2", code=2)
    assert outcome["metrics"]["corpus"][0]["documents_in"] == 300
    assert "hunter2" not in f"{outcome}{error}"
    assert b"hunter2" not in everything_in("artifacts")


def test_only_files_that_we_wrote_are_deleted_from_the_hub(train, corpus, hub):
    train("--data", corpus, publish__hub=REPO)
    theirs = dict.fromkeys(("tokenizer.model", "chat_template.jinja", "added_tokens.json", "model.safetensors"), b"1")
    hub.files |= theirs
    second = train("--data", corpus, publish__hub=REPO, compress__format="xz")
    assert hub.files == catalog.read(second["release"]) | theirs


def test_a_repository_with_other_content_is_refused_before_training(train, corpus, hub):
    hub.private = True
    hub.files = {".gitattributes": b"", "README.md": b"Mine"}
    assert "is not empty" in train("--data", corpus, publish__hub=REPO, code=2)
    assert hub.files["README.md"] == b"Mine"
    assert not Path("artifacts/checkpoints").exists()
    del hub.files["README.md"]
    assert train("--data", corpus, publish__hub=REPO)["uploaded"] == [REPO]


def test_the_licence_and_write_access_are_checked_before_training(train, corpus, hub):
    error = train("--data", corpus, publish__hub=REPO, publish__license="Apache 2.0", code=2)
    assert "Did you mean 'apache-2.0'" in error
    hub.faults = [Fault("preupload", 403, body={"error": "Private storage quota is full"}, headers={})]
    assert "403: Private storage quota is full" in train("--data", corpus, publish__hub=REPO, code=2)
    assert "Can't use" in train("--data", corpus, publish__to=str(corpus / "a.txt"), code=1)
    assert not Path("artifacts/checkpoints").exists()


def test_the_hubs_reason_is_passed_on_and_its_reset_time_awaited(train, corpus, hub, monkeypatch):
    waits = []
    monkeypatch.setattr(tenacity.nap, "time", SimpleNamespace(sleep=waits.append))
    hub.faults = [
        Fault("commit", 429, body={}, headers={"RateLimit": '"api";r=0;t=211'}),
        Fault("commit", 400, body={"error": "Odd path"}, headers={}),
    ]
    assert "400: Odd path" in train("--data", corpus, publish__hub=REPO, code=1)
    assert waits == [211]


def test_no_full_path_or_key_of_a_record_is_published(train, corpus, trained, tmp_path):
    trained["gpt2"].save("rival")
    posts = {f"user{number}@example.org": {"body": line} for number, line in enumerate(prose(9, seed=5))}
    write(corpus / "posts.json", [json.dumps(posts)])
    outcome = train("--data", corpus, evaluate__compare=str(tmp_path / "rival"))
    published = everything_in(outcome["release"])
    assert b"example.org" not in published
    assert str(tmp_path).encode() not in published
