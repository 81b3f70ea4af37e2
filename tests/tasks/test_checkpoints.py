import json
import os
import shutil
from pathlib import Path

import pytest

from fidelbpe.storage import leases
from tests.support import HOME, STAGES, model_of, prose, redone, write


def test_a_second_run_reuses_everything_even_if_the_corpus_moved(train, corpus):
    first = train("--data", corpus)
    assert redone(first) == STAGES

    shutil.move(corpus, "moved")
    second = train("--data", "moved")
    assert redone(second) == []
    assert second["release"] == first["release"]
    assert not second["published"]
    assert len(list(Path(HOME).glob("v*"))) == 1


def test_a_new_size_reuses_the_counts_and_says_why(train, corpus):
    train("--data", corpus)
    larger = train("--data", corpus, vocab_size=1300)
    assert redone(larger) == ["train", "evaluate", "compress", "publish"]
    assert "train was not reused: vocab_size went from 1200 to 1300" in larger["log"]


def test_an_edit_that_keeps_size_and_date_is_noticed(train, corpus):
    train("--data", corpus)
    path = corpus / "a.txt"
    before = path.stat()
    path.write_text(path.read_text("utf-8").replace("ነው", "ናት"), "utf-8")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    edited = train("--data", corpus, gates__regression=False)
    assert redone(edited) == STAGES
    assert edited["stages"]["ingest"]["cached_tasks"] == 1


def test_only_a_new_file_is_read_and_cleaned(train, corpus):
    train("--data", corpus)
    write(corpus / "0.txt", prose(100, seed=3))
    grown = train("--data", corpus)
    for stage in ("ingest", "normalize"):
        assert grown["stages"][stage]["tasks"] == 3
        assert grown["stages"][stage]["cached_tasks"] == 2
    assert grown["latest"]
    assert grown["version"].startswith("v2-")
    assert grown["metrics"]["previous"]["texts"]


def damage_but_keep_the_size(path):
    path.write_bytes(path.read_bytes().swapcase())


@pytest.mark.parametrize(
    ("file", "stage"),
    [("ingest-*/documents-*", "ingest"), ("count-*/words.parquet", "count"), ("train-*/manifest.json", "train")],
)
def test_a_damaged_or_deleted_checkpoint_is_recomputed(train, corpus, file, stage):
    first = train("--data", corpus)
    for harm in (Path.unlink, damage_but_keep_the_size):
        path = next(Path("artifacts/checkpoints").glob(file))
        harm(path)
        again = train("--data", corpus)
        assert redone(again) == [stage]
        assert again["release"] == first["release"]


def test_threads_and_shards_do_not_change_the_tokenizer(train, corpus):
    one_thread = train("--data", corpus, out="one", workers=1)
    two_threads = train("--data", corpus, out="two", workers=2)
    small_shards = train("--data", corpus, out="small", workers=2, shard_mb=0.02)
    assert model_of(one_thread) == model_of(two_threads) == model_of(small_shards)


def test_gc_frees_only_what_no_kept_release_needs(cli, train, corpus):
    def checkpoints():
        return {path.name for path in Path("artifacts/checkpoints").iterdir()}

    train("--data", corpus)
    train("--data", corpus, vocab_size=1300)
    before = checkpoints()
    assert "Freed 0 checkpoints" in cli("gc").out
    assert "Would free 6 checkpoints" in cli("gc", "--keep-last", 1, "--dry-run").out
    assert checkpoints() == before

    with leases.held(str(Path("artifacts").absolute())) as running:
        for key in before:
            running.claim(key)
        assert "Freed 0 checkpoints" in cli("gc", "--keep-last", 1).out

    cli("gc", "--keep-last", 1)
    assert len(before - checkpoints()) == 6
    again = train("--data", corpus, vocab_size=1300)
    assert redone(again) == []
    listing = json.loads(cli("releases", "--json").out)
    assert len(listing["releases"]) == 2


def test_gc_frees_the_checkpoints_of_every_task(cli, corpus):
    cli("prepare", "--data", corpus, "--set", "dedupe.lines=true", "--output", "clean.jsonl")
    assert any(Path("artifacts/checkpoints").glob("dedupe_lines-*"))
    cli("gc", "--keep-last", 0)
    assert list(Path("artifacts/checkpoints").glob("*/*")) == []
