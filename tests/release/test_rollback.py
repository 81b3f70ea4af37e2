"""A rollback at the destinations: what it may point them at, and that it holds."""

from pathlib import Path

import pytest

from fidelbpe.storage import manifests
from tests.release.hub_stand_in import REPO
from tests.support import HOME, kill_at_write, model_at, model_of

SHARED = "shared/tokenizer"
EVERYWHERE = {"publish__to": "shared", "publish__hub": REPO}


def test_a_release_that_was_never_sent_is_not_sent_by_a_rollback(cli, train, corpus, hub):
    private = train("--data", corpus)
    public = train("--data", corpus, vocab_size=1300, **EVERYWHERE)
    error = cli("rollback", "tokenizer", code=1).err
    assert error.count(f"still serves {public['version']}. It was never given {private['version']}") == len(EVERYWHERE)
    assert manifests.latest(HOME) == private["version"]

    again = train("--data", corpus, vocab_size=1300, **EVERYWHERE)
    assert "goes on serving" in again["log"]
    assert manifests.version_names(SHARED) == [public["version"]]
    assert list(hub.tags) == [public["version"]]
    assert len(hub.commits) == 1


def test_a_destination_goes_back_to_the_newest_release_that_it_was_given(cli, train, corpus, hub):
    first = train("--data", corpus, **EVERYWHERE)
    private = train("--data", corpus, vocab_size=1300)
    train("--data", corpus, vocab_size=1400, **EVERYWHERE)
    said = cli("rollback", "tokenizer").out
    assert said.count(f"so its latest is now {first['version']}") == len(EVERYWHERE)
    assert manifests.latest(HOME) == private["version"]
    assert private["version"] not in manifests.version_names(SHARED)
    assert private["version"] not in hub.tags
    assert model_at(SHARED) == hub.files["tokenizer.json"] == model_of(first)


@pytest.mark.parametrize("destination", [{"publish__to": "shared"}, {"publish__hub": REPO}], ids=["folder", "Hub"])
def test_a_fresh_store_does_not_serve_a_withdrawn_tokenizer_again(cli, train, corpus, hub, destination):
    first = train("--data", corpus, **destination)
    second = train("--data", corpus, vocab_size=1300, **destination)
    cli("rollback", "tokenizer")

    def check_stays_withdrawn(store, *, latest):
        # Another compression makes another release of the same tokenizer.
        for compression in ("gzip", "xz"):
            again = train("--data", corpus, vocab_size=1300, out=store, compress__format=compression, **destination)
            assert not again["published"]
            assert again["version"] == second["version"]
            assert again["latest_version"] == latest["version"]
            assert "rolled back" in again["reason"]
            assert model_at(again["release"]) == model_of(latest)

    check_stays_withdrawn("fresh", latest=first)
    # This store has the tokenizer as its own latest, under another version.
    train("--data", corpus, vocab_size=1300, out="private")
    check_stays_withdrawn("private", latest=first)
    third = train("--data", corpus, vocab_size=1290, out="another", **destination)
    Path(SHARED, "latest.json").unlink(missing_ok=True)
    check_stays_withdrawn("fresh again", latest=third)


def test_a_destination_that_loses_its_pointer_stays_rolled_back(cli, train, corpus):
    first = train("--data", corpus, publish__to="shared")
    train("--data", corpus, vocab_size=1300, publish__to="shared")
    cli("rollback", "tokenizer")
    Path(SHARED, "latest.json").unlink()
    assert model_at(SHARED) == model_of(first)


def test_a_store_follows_a_rollback_that_another_store_made(cli, train, corpus):
    for size in (1200, 1300):
        for store in ("artifacts", "other"):
            train("--data", corpus, vocab_size=size, out=store, publish__to="shared")
    cli("rollback", "tokenizer", "--out", "other")
    again = train("--data", corpus, vocab_size=1300, publish__to="shared")
    assert again["latest_version"] == manifests.latest(HOME) == manifests.latest(SHARED)
    assert again["latest_version"] != again["version"]


@pytest.mark.parametrize(
    "pointer", ["records/tokenizer/latest", "releases/tokenizer/latest", "shared/tokenizer/latest"]
)
def test_running_a_killed_rollback_again_finishes_it(cli, train, corpus, pointer):
    first = train("--data", corpus, publish__to="shared")
    second = train("--data", corpus, vocab_size=1300, publish__to="shared")
    train("--data", corpus, vocab_size=1400, publish__to="shared")
    kill_at_write(pointer, "rollback", "tokenizer")
    assert "finishes it" in cli("rollback", "tokenizer").out
    assert manifests.latest(HOME) == manifests.latest(SHARED) == second["version"]
    cli("rollback", "tokenizer")
    assert manifests.latest(HOME) == manifests.latest(SHARED) == first["version"]
