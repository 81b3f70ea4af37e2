import json
import os
import re
import shutil
import string
import subprocess
import sys
from pathlib import Path

import datasets
import numpy as np
import pytest
import tokenizers
from transformers import AutoTokenizer

import fidelbpe
from fidelbpe import storage
from tests import needs
from tests.support import CASES, FIDELBPE, files_in, kill_at_write, prose, read_json, read_jsonl, run, write

_MEGATRON_READER = """
import json, sys
from megatron.core.datasets.indexed_dataset import IndexedDataset
from megatron.core.datasets.utils import get_blend_from_list
prefixes, weights = get_blend_from_list(json.load(open("shards/manifest.json"))["blend"])
assert len(weights) == len(prefixes) > 1
shards = [IndexedDataset(f"shards/{prefix}") for prefix in prefixes]
print(json.dumps([shard[at].tolist() for shard in shards for at in range(len(shard))]))
"""
INTO_SMALL_SHARDS = ("--output", "shards", "--no-server", "--set", "shard_mb=0.02")
COMMAND = ("tokenize", "model", "--data", "corpus", *INTO_SMALL_SHARDS)
SECOND_SHARD = r"shards.*/train-00001"


def load_shards():
    return datasets.load_dataset("shards", cache_dir="cache")


def training_ids():
    """Those of each document in the shards."""
    return list(load_shards()["train"]["input_ids"])


def read_manifest():
    return read_json("shards/manifest.json")


@pytest.fixture
def expected(cli, corpus, trained):
    """The ids of the prepared text, for each side of the split."""
    with_markers = [f"{line} <s> </s>" for line in prose(20, seed=3)]
    write(corpus / "c.txt", with_markers + prose(40, seed=4))  # Alone, they would be refused as markup.
    trained["phrase"].save("model")
    cli("prepare", "--data", "corpus", "--output", "clean.jsonl")
    tokenizer = fidelbpe.load("model")
    ids = {"train": [], "heldout": []}
    for row in read_jsonl("clean.jsonl"):
        ids[row["split"]].append(tokenizer.encode(row["text"], eos=True))
    return ids


def test_datasets_reads_the_shards_back_after_a_kill(cli, expected):
    kill_at_write(SECOND_SHARD, *COMMAND)
    assert not Path("shards").exists()
    outcome = json.loads(cli(*COMMAND, "--json").out)
    assert outcome["stages"]["dedupe"]["cached"]
    loaded = {side: list(rows["input_ids"]) for side, rows in load_shards().items()}
    assert loaded == expected

    manifest = read_manifest()
    documents = expected["train"]
    assert manifest["splits"]["train"] == {"documents": len(documents), "tokens": sum(map(len, documents))}
    assert {ids.count(manifest["eos_id"]) for ids in documents} == {1}


@needs.megatron
def test_megatron_reads_the_shards_back(cli, expected):
    cli(*COMMAND, "--format", "bin")
    done = run(sys.executable, "-c", _MEGATRON_READER, env={"PYTHONPATH": str(needs.STOCK / "megatron")})
    last_line = done.stdout.splitlines()[-1]
    assert json.loads(last_line) == expected["train"]
    assert read_manifest()["dtype"] == "uint16"


@pytest.fixture
def two_sources(cli):
    """The arguments for a config with a large source and a small, heavy one, and the rows that `prepare` gives."""
    write("news.txt", prose(150, seed=1) + prose(150, lang="tir") + prose(30, lang="eng"))
    write("books.txt", prose(60, seed=2))
    sources = "[{name: news, path: news.txt}, {name: books, path: books.txt, lang: amh, weight: 3}]"
    write("two.yaml", [f"sources: {sources}", "normalize: {detect_language: true}"])
    cli("prepare", "two.yaml", "--output", "clean.jsonl")
    tokenizer = fidelbpe.load("horn")
    rows = [row | {"input_ids": tokenizer.encode(row["text"], eos=True)} for row in read_jsonl("clean.jsonl")]
    command = ("tokenize", "horn", "--config", "two.yaml", *INTO_SMALL_SHARDS)
    return command, rows


def size_of(rows, **wanted):
    matching = [row for row in rows if wanted.items() <= row.items()]
    return {"documents": len(matching), "tokens": sum(len(row["input_ids"]) for row in matching)}


def test_rows_and_the_manifest_say_which_source_and_language(cli, two_sources):
    command, rows = two_sources
    said = cli(*command).out
    training_rows = [row for row in rows if row["split"] == "train"]
    columns = ("input_ids", "source", "lang")
    expected_rows = [{column: row[column] for column in columns} for row in training_rows]
    assert load_shards()["train"].to_list() == expected_rows

    news, books = read_manifest()["sources"]
    assert sorted(news["languages"]) == ["amh", "tir", "und"]
    assert news["languages"]["tir"]["train"] == size_of(rows, lang="tir", split="train")
    assert news["splits"]["heldout"] == size_of(rows, source="news", split="heldout")
    assert books["languages"] == {"amh": books["splits"]}

    training_tokens = size_of(training_rows)["tokens"]
    assert f"Wrote {training_tokens:,} training tokens" in said
    assert "ones to shards." in said


@pytest.mark.parametrize("temperature", [1, 2])
def test_the_blend_gives_each_source_the_share_that_its_weight_asks_for(cli, two_sources, temperature):
    command, rows = two_sources
    cli(*command, "--format", "bin", "--set", f"train.temperature={temperature}")
    # Megatron's blend is one list: a weight, a shard, a weight, a shard, and so on.
    blend = read_manifest()["blend"]
    weights = blend[::2]
    shard_names = blend[1::2]
    on_disk = [path.stem for path in Path("shards").glob("train-*.bin")]
    assert sorted(shard_names) == sorted(on_disk)
    assert len(shard_names) > 3

    ids_of = {"news": [], "books": []}
    for row in rows:
        if row["split"] == "train":
            ids_of[row["source"]] += row["input_ids"]
    bytes_of = {source: np.array(ids, "<u2").tobytes() for source, ids in ids_of.items()}

    shares = {"news": 0, "books": 0}
    for weight, name in zip(weights, shard_names, strict=True):
        shard = Path(f"shards/{name}.bin").read_bytes()
        [source] = [source for source in bytes_of if shard in bytes_of[source]]
        shares[source] += float(weight)

    weight_of_books = 3
    size_ratio = len(ids_of["books"]) / len(ids_of["news"])
    asked = weight_of_books * size_ratio ** (1 / temperature)
    assert shares["books"] / shares["news"] == pytest.approx(asked, rel=1e-4)
    assert sum(shares.values()) == pytest.approx(1, rel=1e-4)


def tokenize_case(cli, base, *flags, code):
    data = CASES / "models/corpus.txt"
    return cli("tokenize", base, "--data", data, "--output", "shards", "--no-server", *flags, code=code)


def refusal(cli, base, *flags):
    error = tokenize_case(cli, base, *flags, code=2).err
    assert not Path("shards").exists()
    return error


def tokenized(cli, base, *flags):
    tokenize_case(cli, base, *flags, code=0)
    return training_ids()


def test_a_document_starts_as_the_tokenizer_starts_it(cli):
    base = CASES / "models/adds_bos"
    bos_id = 256
    eos_id = 257
    auto = AutoTokenizer.from_pretrained(base)
    rows = tokenized(cli, base)
    assert {row[0] for row in rows} == {bos_id}
    for row in rows:
        text = auto.decode(row[1:-1])
        assert row == [*auto.encode(text), eos_id]
    assert read_manifest()["start_ids"] == [bos_id]

    shutil.rmtree("cache")  # So that `datasets` keeps nothing of the first shards.
    assert tokenized(cli, base, "--set", "tokenize.bos=false") == [row[1:] for row in rows]


def test_a_bos_can_be_asked_for(cli):
    error = refusal(cli, CASES / "models/eos_in_special_tokens_map", "--set", "tokenize.bos=true")
    assert "no BOS" in error
    rows = tokenized(cli, "amharic", "--set", "tokenize.bos=true")
    assert {row[0] for row in rows} == {fidelbpe.load("amharic").bos_id}


@pytest.mark.parametrize(
    ("config", "eos_id"),
    [
        ({}, 257),
        ({"eos_token": "<|endoftext|>"}, 257),
        ({"eos_token": "<|endoftext|>", "added_tokens_decoder": {}}, 256),
        ({"eos_token": "<|only_here|>", "added_tokens_decoder": {}}, 258),
        ({"added_tokens_decoder": {}, "tokenizer_class": "GPT2Tokenizer"}, 256),
        ({"eos_token": "~", "added_tokens_decoder": {}}, 93),
    ],
)
def test_the_eos_is_that_of_auto_tokenizer(cli, config, eos_id):
    """In this base, 256 is <|endoftext|>, and 257 is the EOS that special_tokens_map.json names."""
    shutil.copytree(CASES / "models/eos_in_special_tokens_map", "base")
    whole_config = {"tokenizer_class": "PreTrainedTokenizerFast"} | config
    Path("base/tokenizer_config.json").write_text(json.dumps(whole_config))
    assert AutoTokenizer.from_pretrained("base").eos_token_id == eos_id
    assert {row[-1] for row in tokenized(cli, "base")} == {eos_id}


def test_a_tokenizer_that_does_not_know_the_script_is_refused_with_the_share(cli):
    base = CASES / "models/unknown_script_shards"
    [stated_percent] = re.findall(r"(\d+)% of the tokens of \S+ are unknown", refusal(cli, base))

    cli("prepare", "--data", CASES / "models/corpus.txt", "--output", "clean.jsonl")
    auto = AutoTokenizer.from_pretrained(base)
    ids = []
    for row in read_jsonl("clean.jsonl"):
        ids += auto.encode(row["text"], add_special_tokens=False)
    unknown_percent = 100 * ids.count(auto.unk_token_id) / len(ids)
    assert int(stated_percent) == round(unknown_percent)


def test_a_language_that_is_lost_in_few_tokens_is_refused(cli):
    letters = {letter: number for number, letter in enumerate(["<unk>", *string.printable])}
    by_letter = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="<unk>", fuse_unk=True))
    by_letter.add_special_tokens(["<unk>", "</s>"])
    by_letter.save("latin.json")
    write("mixed.txt", prose(300, lang="eng") + prose(30))
    error = cli("tokenize", "latin.json", "--data", "mixed.txt", *INTO_SMALL_SHARDS, code=2).err
    assert "of the bytes of mixed.txt are in documents that it largely reads as unknown" in error


def test_a_tokenizer_that_drops_what_it_does_not_know_is_refused(cli):
    dropping = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, " ": 1}, []))
    dropping.add_special_tokens(["</s>"])
    dropping.save("dropping.json")
    assert "are unknown" in refusal(cli, "dropping.json")


def test_a_folder_with_other_files_is_refused(cli, expected):
    write("shards/notes.txt", ["mine"])
    assert "other files" in cli(*COMMAND, code=2).err


def test_a_run_killed_over_older_shards_leaves_them_whole(cli, expected, trained):
    cli(*COMMAND)
    older = files_in("shards")
    trained["gpt2"].save("model")
    kill_at_write(SECOND_SHARD, *COMMAND)
    assert files_in("shards") == older

    cli(*COMMAND)
    newer = files_in("shards")
    assert newer.keys() == older.keys()
    assert newer != older
    assert [path.name for path in Path().glob("*shards*")] == ["shards"]  # No draft is left.
    again = json.loads(cli(*COMMAND, "--json").out)
    assert again["stages"]["tokenize"]["cached"]


def test_shards_that_move_in_one_by_one_cannot_be_loaded_until_all_have(cli, expected, trained):
    """A folder with a hidden file of the user's can't be replaced by one rename."""
    write("shards/.gitattributes", ["mine"])
    trained["gpt2"].save("other")
    cli("tokenize", "other", "--data", "corpus", *INTO_SMALL_SHARDS)
    kill_at_write(r"unfinished/train-00001", *COMMAND, operation="move")
    with pytest.raises(FileNotFoundError):
        load_shards()
    cli(*COMMAND)
    assert training_ids() == expected["train"]
    assert [name for name in os.listdir("shards") if name.startswith(".")] == [".gitattributes"]


def test_shards_on_s3_are_replaced(cli, expected, bucket):
    folder = f"{bucket}/shards"
    for file_format in ("parquet", "bin"):
        cli(*COMMAND, "--output", folder, "--format", file_format)
    on_s3 = {name: storage.read(f"{folder}/{name}") for name in storage.sizes(folder)}
    cli(*COMMAND, "--format", "bin")
    assert on_s3 == files_in("shards")


def test_our_own_shards_are_no_corpus(cli, expected):
    cli(*COMMAND)
    error = cli("tokenize", "model", "--data", "shards/train-00000.parquet", "--output", "shards", code=2).err
    assert "such as the token shards in shards" in error


def test_a_card_that_the_user_has_edited_is_not_replaced(cli, expected):
    cli(*COMMAND)
    card = Path("shards/README.md")
    card.write_text(card.read_text() + "My notes.\n")
    assert "README.md" in cli(*COMMAND, "--format", "bin", code=2).err
    assert card.read_text().endswith("My notes.\n")


def test_encode_in_a_pipe_answers_each_line_and_ends_quietly():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*FIDELBPE, "encode", "amharic"], **pipes, bufsize=0) as process:
        process.stdin.write("ሰላም\n".encode())
        answer = process.stdout.readline()
        ids = [int(word) for word in answer.split()]
        assert ids == fidelbpe.load("amharic").encode("ሰላም")
        process.stdout.close()
        process.stdin.write("ለዓለም\n".encode())
        assert process.stderr.read() == b""
