import gzip
import json
import random
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks import dedupe
from fidelbpe.corpus.dedupe import signatures
from fidelbpe.storage import manifests
from tests.support import cases, model_of, prose, read_jsonl, redone, write, write_jsonl


class Prepared(NamedTuple):
    kept: list[dict]
    rejects: list[dict]
    audit: dict
    log: str


@pytest.fixture
def prepare(cli):
    def call(data, *options):
        outputs = ("--output", "kept.jsonl", "--rejects", "rejects.jsonl")
        result = cli("prepare", "--data", data, *outputs, "--json", *options)
        [audit] = json.loads(result.out)["corpus"]
        return Prepared(kept=read_jsonl("kept.jsonl"), rejects=read_jsonl("rejects.jsonl"), audit=audit, log=result.err)

    return call


def texts(records):
    return [record["text"] for record in records]


def test_known_duplicates_go_and_kept_text_is_untouched(prepare):
    known = cases("dedupe.jsonl")
    path = write_jsonl("a.jsonl", [{"text": case["text"]} for case in known])
    assert texts(prepare(path).kept) == [case["text"] for case in known if case["expect"] == "keep"]


@pytest.mark.parametrize(
    "different",
    [
        ["x = a * b", "x = a - b", "x = a / b", "x = a % b", "x = a & b", "x = a b"],
        ["ሙቀቱ 5 ነው", "ሙቀቱ -5 ነው", "ሙቀቱ .5 ነው", "ሙቀቱ 5% ነው"],
        ["1.5", "1,5", "1 5", "15", "1:5", "1/5", "15!"],
        ["a != b", "a = b", "a := b", "!a = b"],
        ["(a+b)*c", "a+b*c"],
        ["y = n!", "y = n", "y = n'", "z = a ? b : c", "z = a b c"],
        ["ዋጋው ፩.፭ ነው", "ዋጋው ፩ ፭ ነው", "१.५", "१ ५"],
    ],
)
def test_no_sign_operator_or_decimal_point_is_ignored(prepare, different):
    prepared = prepare(write("a.txt", different))
    assert texts(prepared.kept) == different


@pytest.mark.parametrize(
    "copies",
    [
        ["ዋጋው 5 ነው። ይግዙ", "ዋጋው፡5፡ነው፡፡ይግዙ!", "«ዋጋው 5 ነው»፤ ይግዙ…", "ዋጋው 5, ነው.ይግዙ?"],
        ['"Yes," he said. "It is 5."', "“Yes”, he said: ‘It is 5’", "Yes he said... It is 5?!"],
    ],
)
def test_the_style_of_a_sentences_punctuation_is_ignored(prepare, copies):
    prepared = prepare(write("a.txt", copies))
    assert texts(prepared.kept) == copies[:1]
    assert {reject["reason"] for reject in prepared.rejects} == {"exact duplicate"}


def test_fingerprints_are_those_that_earlier_releases_stored():
    stored = {
        "ሙቀቱ -5 ነው።": 14451492420100328780,
        "ሠላም፡(ፀሐይ) x = a * b": 14751197578697278102,
        "?!": 6290967551137566473,
    }
    fingerprints = signatures.fingerprints(pl.Series(list(stored)))
    assert fingerprints.tolist() == list(stored.values())


def test_every_record_is_kept_or_has_a_reason(prepare):
    long = " ".join(prose(9))
    records = [json.dumps({"text": text}) for text in (long, long, f"{long} ቡና", "", "\u200b", "ሀ", "ዝናብ ዘነበ፡፡")]
    path = write("a.jsonl", [*records, "{oops"])

    kept, rejects, audit, log = prepare(path, "--min_length", "2")

    assert texts(kept) == [long, "ዝናብ ዘነበ።"]
    assert {line_of(reject): reject["reason"] for reject in rejects} == {
        2: "exact duplicate",
        3: "near duplicate",
        4: "empty",
        5: "empty after cleaning",
        6: "too short",
        8: "bad record: invalid JSON",
    }
    assert audit["documents_in"] == 8
    assert audit["documents_out"] == 2
    assert sum(audit["dropped"].values()) == 6
    for expected in ("a.jsonl:8: skipped", "text from 'text'", "full_stop", "Ethiopic 100%"):
        assert expected in log


def line_of(record):
    _file, line, *_ = record["id"].split(":")
    return int(line)


@pytest.mark.parametrize(
    ("until", "expected"), [("ingest", ["ቡና፡፡"] * 2), ("normalize", ["ቡና።"] * 2), ("dedupe", ["ቡና።"])]
)
def test_until_and_each_output_format(cli, until, expected):
    for name in ("out.jsonl", "out.parquet", "out.txt"):
        cli("prepare", "--data", write("a.txt", ["ቡና፡፡"] * 2), "--until", until, "--output", name)
    assert texts(read_jsonl("out.jsonl")) == expected
    assert pl.read_parquet("out.parquet")["text"].to_list() == expected
    assert Path("out.txt").read_text("utf-8").splitlines() == expected


def test_planted_copies_are_found_and_strangers_are_not(tmp_path):
    articles = [" ".join(prose(12, seed)) for seed in range(600)]
    planted = dedupe.planted_copies(articles, 500, tmp_path)

    is_near_copy_dropped = [is_dropped for similarity, is_dropped in planted if similarity >= 0.9]
    assert len(is_near_copy_dropped) > 50
    assert sum(is_near_copy_dropped) >= 0.95 * len(is_near_copy_dropped)

    is_stranger_dropped = [is_dropped for similarity, is_dropped in planted if similarity < 0.5]
    assert len(is_stranger_dropped) > 50
    assert not any(is_stranger_dropped)


def test_no_held_out_document_has_a_near_copy_in_training(prepare):
    articles = [" ".join(prose(8, seed)) for seed in range(100)]
    copies = [f"{text} ቡና" for text in articles]
    shuffled = random.Random(0).sample(articles + copies, 200)
    kept = prepare(write("a.txt", shuffled), "--set", "dedupe.heldout=0.3").kept

    def articles_in(split):
        return {row["text"].removesuffix(" ቡና") for row in kept if row["split"] == split}

    training = articles_in("train")
    held_out = articles_in("heldout")
    assert 15 < len(held_out) < 45
    assert len(training | held_out) == len(articles)
    assert training.isdisjoint(held_out)


def test_documents_that_match_evaluation_files_are_removed(prepare):
    lines = prose(50)
    write("eval.txt", [lines[0].replace(" ", "፡"), lines[1]])
    documents = [lines[0], "\n".join(lines[1:9]), *lines[9:]]
    path = write_jsonl("a.jsonl", [{"text": text} for text in documents])
    prepared = prepare(path, "--set", "evaluate.files=eval.txt")
    assert len(prepared.kept) == len(lines[9:])
    assert prepared.audit["dropped"] == {"matches an evaluation file": 2}


def test_the_output_may_not_replace_an_input(cli):
    path = write("a.txt", ["ቡና"])
    error = cli("prepare", "--data", path, "--output", path, code=2).err
    assert "one of the inputs" in error
    assert path.read_text("utf-8") == "ቡና\n"


def test_bad_input_gets_one_message_and_harms_nothing(train, corpus):
    release = train("--data", corpus)["release"]
    pl.DataFrame({"text": prose(99)}).write_parquet("whole.parquet")
    whole_parquet = Path("whole.parquet").read_bytes()
    whole_gzip = gzip.compress("\n".join(prose(99)).encode())
    broken = {
        "empty.txt": (b"", "has no text"),
        "cut.parquet": (whole_parquet[:-99], "not a whole Parquet file"),
        "cut.txt.gz": (whole_gzip[:-99], "cut short"),
        "binary.txt": (random.Random(0).randbytes(9999), "binary file"),
        "missing.txt": (None, "There is no file or folder"),
        "*.nothing": (None, "No file matches"),
    }
    for name, (data, message) in broken.items():
        if data is not None:
            Path(name).write_bytes(data)
        log = train("--data", name, code=2)
        [error] = [line for line in log.splitlines() if not line.startswith("ingest")]
        assert name in error
        assert message in error

    assert manifests.is_whole(release)
    assert redone(train("--data", corpus)) == []


def test_a_sources_input_changes_only_the_keys_that_it_names(cli):
    Path("a.csv").write_bytes("text,other\nአንድ ሁለት,ሦስት አራት\n".encode("utf-16-le"))
    write("config.yaml", ["input: {encoding: utf-16-le}", "sources: [{path: a.csv, input: {format: csv}}]"])
    cli("prepare", "config.yaml", "--column", "other", "--output", "out.txt")
    assert Path("out.txt").read_text("utf-8") == "ሦስት አራት\n"


def test_an_evaluation_file_or_the_other_output_is_not_overwritten(cli, corpus):
    command = ("prepare", "--data", corpus)
    evaluation_file = write("mine.txt", ["ሰላም"])
    error = cli(*command, "--set", "evaluate.files=mine.txt", "--output", evaluation_file, code=2).err
    assert "one of the inputs" in error
    assert evaluation_file.read_text("utf-8") == "ሰላም\n"

    error = cli(*command, "--output", "a.jsonl", "--rejects", "a.jsonl", code=2).err
    assert "same file" in error


def test_files_from_a_shells_glob_are_one_source(cli):
    empty_file = write("many/00.txt", [])
    other_files = [write(f"many/{number:02}.txt", prose(12, seed=number)) for number in range(1, 30)]

    def texts_and_splits(*data):
        cli("prepare", "--data", *data, "--output", "out.jsonl")
        return [(row["text"], row["split"]) for row in read_jsonl("out.jsonl")]

    from_files = texts_and_splits(empty_file, *other_files)
    assert {split for _, split in from_files} == {"train", "heldout"}
    assert from_files == texts_and_splits("many")


def test_earlier_stores_and_saved_tokenizers_are_not_read_as_text(train, corpus, trained):
    first = train("--data", corpus, out=str(corpus / "old"))
    # The old store also gets the files of a run that fails a gate.
    train("--data", corpus / "a.txt", out=str(corpus / "old"), vocab_size=700, code=1)
    trained["word"].save(corpus)

    second = train("--data", corpus)
    assert second["version"] == first["version"]
    assert f"Passed over {corpus}/old\n" in second["log"]
    assert f"the tokenizer in {corpus}\n" in second["log"]

    globbed = train("--data", corpus / "**/*.txt", out="globbed")
    assert model_of(globbed) == model_of(first)


def test_no_output_of_ours_is_read_as_text(cli, train, corpus):
    write(corpus / "copies.txt", prose(20, seed=1))
    first = train("--data", corpus, publish__to=str(corpus / "published"))
    shutil.copytree(first["release"], corpus / "downloaded")
    cli("export", "amharic", corpus / "exported")
    cli("tokenize", "amharic", "--data", corpus, "--output", corpus / "shards", "--no-server")
    for rejects in ("dropped.jsonl", "dropped.parquet"):
        cli("prepare", "--data", corpus, "--output", "kept.txt", "--rejects", corpus / rejects)
    # These are the user's, though their names are like ours.
    write(corpus / "exported/notes.txt", prose(5, seed=8))
    write_jsonl(corpus / "rejects.jsonl", [{"id": "1", "reason": line} for line in prose(5, seed=9)])
    pl.DataFrame({"text": prose(5, seed=10)}).write_parquet(corpus / "train-00000.parquet")

    result = cli("prepare", "--data", corpus, "--output", "kept.txt", "--json")
    [audit] = json.loads(result.out)["corpus"]
    names = [file["name"] for file in audit["files"]]
    assert names == ["a.txt", "b.txt", "copies.txt", "notes.txt", "rejects.jsonl", "train-00000.parquet"]


def test_a_field_that_is_renamed_partway_is_named(cli):
    lines = prose(50)
    with_old_name = [{"text": line} for line in lines[:30]]
    with_new_name = [{"content": line} for line in lines[30:]]
    write_jsonl("a.jsonl", with_old_name + with_new_name)
    log = cli("prepare", "--data", "a.jsonl", "--output", "out.txt").err
    assert "20 record(s) counted as empty have text in 'content'" in log


def test_a_speech_over_several_rows_of_a_plain_tsv_stays_several_documents(cli):
    sentences = ['"ነገ እንመጣለን።', "ዛሬ ግን አንችልም።", 'ይቅርታ እንጠይቃለን።"', "እሺ ብለው መለሱ።"]
    rows = [f"{number}\t{sentence}" for number, sentence in enumerate(sentences)]
    write("a.tsv", ["id\ttext", *rows, '4\t"one cell\nof two lines"'])
    cli("prepare", "--data", "a.tsv", "--until", "ingest", "--output", "out.jsonl")
    assert texts(read_jsonl("out.jsonl")) == [*sentences, "one cell\nof two lines"]


def test_documents_stay_on_their_side_as_a_corpus_grows(prepare):
    lines = prose(2500)
    earlier_sides = {}
    for size in (30, 120, 400, 2500):
        prepared = prepare(write("a.txt", lines[:size]))
        sides = {row["text"]: row["split"] for row in prepared.kept}
        assert earlier_sides.items() <= sides.items()
        earlier_sides = sides
    held_out_count = list(sides.values()).count("heldout")
    assert 30 < held_out_count < 60


def held_out_of(prepare, files):
    folder = tempfile.mkdtemp(dir=".")
    for number, lines in enumerate(files):
        write(f"{folder}/{number:03}.txt", lines)
    return {row["text"] for row in prepare(folder).kept if row["split"] == "heldout"}


def test_the_order_of_the_files_moves_no_document(prepare):
    old = prose(1000, seed=1)
    new = [*old[500:600], *prose(400, seed=2)]
    before = held_out_of(prepare, [old])
    after = held_out_of(prepare, [new, old])
    assert len(before) > 20
    assert before < after
    assert after == held_out_of(prepare, [old, new])


def test_many_small_files_hold_out_only_the_share_that_was_asked(prepare):
    files = [prose(100, seed) for seed in range(40)]
    held_out = held_out_of(prepare, files)
    assert 20 < len(held_out) < 60  # The default share is 1%, which is 40 of these lines.


@settings(max_examples=5)
@example(languages=["amh", "tir"], shard_mb=0.002, workers=2)
@given(
    languages=st.lists(st.sampled_from(["amh", "tir", "gez", "eng"]), min_size=2, max_size=4),
    shard_mb=st.sampled_from([0.002, 0.005, 0.01]),
    workers=st.integers(1, 3),
)
def test_shards_and_workers_change_no_document(prepare, languages, shard_mb, workers):
    units = []
    for seed, lang in enumerate(languages):
        units += [f'<tu><tuv xml:lang="{lang}"><seg>ሓደ ፀሓይ {line}</seg></tuv></tu>' for line in prose(30, seed)]
    # The three copies lie in other shards than their originals.
    path = write("labelled.tmx", ["<tmx><body>", *units, *units[:3], "</body></tmx>"])

    def results(*options):
        store = tempfile.mkdtemp(dir=".")
        prepared = prepare(path, "--out", store, "--set", "normalize.homophones=amharic", *options)
        return prepared.kept, sorted(reject["id"] for reject in prepared.rejects)

    kept, rejected_ids = results()
    assert results("--set", f"shard_mb={shard_mb}", "--set", f"workers={workers}") == (kept, rejected_ids)
    assert len(rejected_ids) >= 3

    # Each language merges only the letters that sound alike in it.
    openings = {"amh": "ሃደ ጸሃይ", "tir": "ሓደ ጸሓይ", "gez": "ሓደ ፀሓይ", "eng": "ሓደ ፀሓይ"}
    assert {record["lang"] for record in kept} == set(languages)
    for record in kept:
        assert record["text"].startswith(openings[record["lang"]])
