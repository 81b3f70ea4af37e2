"""A rollback at the destinations: what it may point them at, and that it holds."""

from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.storage import manifests
from tests.release.hub_stand_in import REPO
from tests.support import kill_at_write, model_of

HOME = "artifacts/releases/tokenizer"
SHARED = "shared/tokenizer"
EVERYWHERE = {"publish__to": "shared", "publish__hub": REPO}


def test_a_release_that_was_never_sent_is_not_sent_by_a_rollback(cli, train, corpus, hub):
    private = train("--data", corpus)
    public = train("--data", corpus, vocab_size=1300, **EVERYWHERE)
    error = cli("rollback", "tokenizer", code=1).err
    assert error.count(f"still serves {public['version']}. It was never given {private['version']}") == 2
    assert manifests.latest(HOME) == private["version"]
    assert "goes on serving" in train("--data", corpus, vocab_size=1300, **EVERYWHERE)["log"]
    assert manifests.version_names(SHARED) == list(hub.tags) == [public["version"]] and len(hub.commits) == 1


def test_a_destination_goes_back_to_the_newest_release_that_it_was_given(cli, train, corpus, hub):
    first = train("--data", corpus, **EVERYWHERE)
    private = train("--data", corpus, vocab_size=1300)
    train("--data", corpus, vocab_size=1400, **EVERYWHERE)
    assert cli("rollback", "tokenizer").out.count(f"so its latest is now {first['version']}") == 2
    assert manifests.latest(HOME) == private["version"] not in [*manifests.version_names(SHARED), *hub.tags]
    assert fidelbpe.load(SHARED).backend.data == hub.files["tokenizer.json"] == model_of(first)


@pytest.mark.parametrize("destination", [{"publish__to": "shared"}, {"publish__hub": REPO}], ids=["folder", "Hub"])
def test_a_fresh_store_does_not_serve_a_withdrawn_tokenizer_again(cli, train, corpus, hub, destination):
    first = train("--data", corpus, **destination)
    second = train("--data", corpus, vocab_size=1300, **destination)
    cli("rollback", "tokenizer")

    def check(store, *, latest):
        # Another compression makes another release of the same tokenizer.
        for compression in ("gzip", "xz"):
            again = train("--data", corpus, vocab_size=1300, out=store, compress__format=compression, **destination)
            assert (again["published"], again["version"]) == (False, second["version"])
            assert again["latest_version"] == latest["version"] and "rolled back" in again["reason"]
            assert fidelbpe.load(again["release"]).backend.data == model_of(latest)

    check("fresh", latest=first)
    # This store has the tokenizer as its own latest, under another version.
    train("--data", corpus, vocab_size=1300, out="private")
    check("private", latest=first)
    third = train("--data", corpus, vocab_size=1290, out="another", **destination)
    Path(SHARED, "latest.json").unlink(missing_ok=True)
    check("fresh again", latest=third)


def test_a_destination_that_loses_its_pointer_stays_rolled_back(cli, train, corpus):
    first = train("--data", corpus, publish__to="shared")
    train("--data", corpus, vocab_size=1300, publish__to="shared")
    cli("rollback", "tokenizer")
    Path(SHARED, "latest.json").unlink()
    assert fidelbpe.load(SHARED).backend.data == model_of(first)


def test_a_store_follows_a_rollback_that_another_store_made(cli, train, corpus):
    for size in (1200, 1300):
        for store in ("artifacts", "other"):
            train("--data", corpus, vocab_size=size, out=store, publish__to="shared")
    cli("rollback", "tokenizer", "--out", "other")
    again = train("--data", corpus, vocab_size=1300, publish__to="shared")
    assert again["latest_version"] == manifests.latest(HOME) == manifests.latest(SHARED) != again["version"]


@pytest.mark.parametrize(
    "pointer", ["records/tokenizer/latest", "releases/tokenizer/latest", "shared/tokenizer/latest"]
)
def test_running_a_killed_rollback_again_finishes_it(cli, train, corpus, pointer):
    first, second, _ = (train("--data", corpus, vocab_size=size, publish__to="shared") for size in (1200, 1300, 1400))
    kill_at_write(pointer, "rollback", "tokenizer")
    assert "finishes it" in cli("rollback", "tokenizer").out
    assert manifests.latest(HOME) == manifests.latest(SHARED) == second["version"]
    cli("rollback", "tokenizer")
    assert manifests.latest(HOME) == manifests.latest(SHARED) == first["version"]
