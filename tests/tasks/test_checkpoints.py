import json
import os
import shutil
from pathlib import Path

import pytest

from fidelbpe.storage import leases
from tests.support import model_of, prose, redone, write

STAGES = ["ingest", "normalize", "dedupe", "count", "train", "evaluate", "compress", "publish"]


def test_a_second_run_reuses_everything_even_if_the_corpus_moved(train, corpus):
    first = train("--data", corpus)
    second = train("--data", shutil.move(corpus, "moved"))
    assert (redone(first), redone(second)) == (STAGES, [])
    assert second["release"] == first["release"] and not second["published"]
    assert len(list(Path("artifacts/releases/tokenizer").glob("v*"))) == 1


def test_a_new_size_reuses_the_counts_and_says_why(train, corpus):
    train("--data", corpus)
    larger = train("--data", corpus, vocab_size=1300)
    assert redone(larger) == STAGES[4:]
    assert "train was not reused: vocab_size went from 1200 to 1300" in larger["log"]


def test_an_edit_that_keeps_size_and_date_is_noticed(train, corpus):
    train("--data", corpus)
    path = corpus / "a.txt"
    before = path.stat()
    path.write_text(path.read_text("utf-8").replace("ነው", "ናት"), "utf-8")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    edited = train("--data", corpus, gates__regression=False)
    assert redone(edited) == STAGES and edited["stages"]["ingest"]["cached_tasks"] == 1


def test_only_a_new_file_is_read_and_cleaned(train, corpus):
    train("--data", corpus)
    write(corpus / "0.txt", prose(100, seed=3))
    grown = train("--data", corpus)
    assert [(grown["stages"][stage]["cached_tasks"], grown["stages"][stage]["tasks"]) for stage in STAGES[:2]] == [
        (2, 3)
    ] * 2
    assert grown["latest"] and grown["version"].startswith("v2-") and grown["metrics"]["previous"]["texts"]


@pytest.mark.parametrize(
    ("file", "stage"),
    [("ingest-*/documents-*", "ingest"), ("count-*/words.parquet", "count"), ("train-*/manifest.json", "train")],
)
def test_a_damaged_or_deleted_checkpoint_is_recomputed(train, corpus, file, stage):
    first = train("--data", corpus)
    for harm in (Path.unlink, lambda path: path.write_bytes(path.read_bytes().swapcase())):
        harm(next(Path("artifacts/checkpoints").glob(file)))
        again = train("--data", corpus)
        assert redone(again) == [stage] and again["release"] == first["release"]


def test_threads_and_shards_do_not_change_the_tokenizer(train, corpus):
    settings = [{"workers": 1}, {"workers": 2}, {"workers": 2, "shard_mb": 0.02}]
    assert len({model_of(train("--data", corpus, out=f"out{at}", **some)) for at, some in enumerate(settings)}) == 1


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
    assert redone(train("--data", corpus, vocab_size=1300)) == []
    assert len(json.loads(cli("releases", "--json").out)["releases"]) == 2


def test_gc_frees_the_checkpoints_of_every_task(cli, corpus):
    cli("prepare", "--data", corpus, "--set", "dedupe.lines=true", "--output", "clean.jsonl")
    assert any(Path("artifacts/checkpoints").glob("dedupe_lines-*"))
    cli("gc", "--keep-last", 0)
    assert list(Path("artifacts/checkpoints").glob("*/*")) == []
