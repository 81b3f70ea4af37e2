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
from tests.support import CASES, FIDELBPE, kill_at_write, prose, read_jsonl, run, write

_MEGATRON_READER = """
import json, sys
from megatron.core.datasets.indexed_dataset import IndexedDataset
from megatron.core.datasets.utils import get_blend_from_list
prefixes, weights = get_blend_from_list(json.load(open("shards/manifest.json"))["blend"])
assert len(weights) == len(prefixes) > 1
shards = [IndexedDataset(f"shards/{prefix}") for prefix in prefixes]
print(json.dumps([shard[at].tolist() for shard in shards for at in range(len(shard))]))
"""
COMMAND = ("tokenize", "model", "--data", "corpus", "--output", "shards", "--no-server", "--set", "shard_mb=0.02")


@pytest.fixture
def expected(cli, corpus, trained):
    """The ids of the prepared text, for each side of the split."""
    with_markers = [f"{line} <s> </s>" for line in prose(20, seed=3)]
    write(corpus / "c.txt", with_markers + prose(40, seed=4))  # Alone, they would be refused as markup.
    trained["phrase"].save("model")
    cli("prepare", "--data", "corpus", "--output", "clean.jsonl")
    tokenizer, rows = fidelbpe.load("model"), read_jsonl("clean.jsonl")
    return {
        side: [tokenizer.encode(row["text"], eos=True) for row in rows if row["split"] == side]
        for side in ("train", "heldout")
    }


def test_datasets_reads_the_shards_back_after_a_kill(cli, expected):
    kill_at_write(r"shards.*/train-00001", *COMMAND)
    assert not Path("shards").exists()
    assert json.loads(cli(*COMMAND, "--json").out)["stages"]["dedupe"]["cached"]
    loaded = datasets.load_dataset("shards", cache_dir="cache")
    assert {side: list(rows["input_ids"]) for side, rows in loaded.items()} == expected
    manifest = json.loads(Path("shards/manifest.json").read_bytes())
    assert manifest["splits"]["train"] == {
        "documents": len(expected["train"]),
        "tokens": sum(map(len, expected["train"])),
    }
    assert all(ids.count(manifest["eos_id"]) == 1 for ids in expected["train"])


@needs.megatron
def test_megatron_reads_the_shards_back(cli, expected):
    cli(*COMMAND, "--format", "bin")
    done = run(sys.executable, "-c", _MEGATRON_READER, env={"PYTHONPATH": str(needs.STOCK / "megatron")})
    assert json.loads(done.stdout.splitlines()[-1]) == expected["train"]
    assert json.loads(Path("shards/manifest.json").read_bytes())["dtype"] == "uint16"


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
    return ("tokenize", "horn", "--config", "two.yaml", *COMMAND[4:]), rows


def size_of(rows, **wanted):
    matching = [row for row in rows if wanted.items() <= row.items()]
    return {"documents": len(matching), "tokens": sum(len(row["input_ids"]) for row in matching)}


def test_rows_and_the_manifest_say_which_source_and_language(cli, two_sources):
    command, rows = two_sources
    said = cli(*command).out
    loaded = datasets.load_dataset("shards", cache_dir="cache")["train"].to_list()
    assert loaded == [
        {key: row[key] for key in ("input_ids", "source", "lang")} for row in rows if row["split"] == "train"
    ]

    news, books = json.loads(Path("shards/manifest.json").read_bytes())["sources"]
    assert news["languages"]["tir"]["train"] == size_of(rows, lang="tir", split="train")
    assert news["splits"]["heldout"] == size_of(rows, source="news", split="heldout")
    assert books["languages"] == {"amh": books["splits"]} and sorted(news["languages"]) == ["amh", "tir", "und"]
    assert f"Wrote {size_of(rows, split='train')['tokens']:,} training tokens" in said and "ones to shards." in said


@pytest.mark.parametrize("temperature", [1, 2])
def test_the_blend_gives_each_source_the_share_that_its_weight_asks_for(cli, two_sources, temperature):
    command, rows = two_sources
    cli(*command, "--format", "bin", "--set", f"train.temperature={temperature}")
    blend = json.loads(Path("shards/manifest.json").read_bytes())["blend"]
    assert sorted(blend[1::2]) == sorted(path.stem for path in Path("shards").glob("train-*.bin")) and len(blend) > 6

    ids_of = {name: [] for name in ("news", "books")}
    for row in rows:
        ids_of[row["source"]] += row["input_ids"] if row["split"] == "train" else []
    shares = dict.fromkeys(ids_of, 0)
    for weight, name in zip(blend[::2], blend[1::2], strict=True):
        shard = Path(f"shards/{name}.bin").read_bytes()
        [source] = [source for source, ids in ids_of.items() if shard in np.array(ids, "<u2").tobytes()]
        shares[source] += float(weight)
    asked = 3 * (len(ids_of["books"]) / len(ids_of["news"])) ** (1 / temperature)
    assert shares["books"] / shares["news"] == pytest.approx(asked, rel=1e-4)
    assert sum(shares.values()) == pytest.approx(1, rel=1e-4)


def tokenized(cli, base, *flags, code=0):
    data = CASES / "models/corpus.txt"
    done = cli("tokenize", base, "--data", data, "--output", "shards", "--no-server", *flags, code=code)
    if code:
        assert not Path("shards").exists()
        return done.err
    return list(datasets.load_dataset("shards", cache_dir="cache")["train"]["input_ids"])


def test_a_document_starts_as_the_tokenizer_starts_it(cli):
    base = CASES / "models/adds_bos"
    auto = AutoTokenizer.from_pretrained(base)
    rows = tokenized(cli, base)
    assert {(row[0], row[-1]) for row in rows} == {(256, 257)}
    assert all(row[:-1] == auto.encode(auto.decode(row[1:-1])) for row in rows)
    assert json.loads(Path("shards/manifest.json").read_bytes())["start_ids"] == [256]
    shutil.rmtree("cache")
    assert tokenized(cli, base, "--set", "tokenize.bos=false") == [row[1:] for row in rows]


def test_a_bos_can_be_asked_for(cli):
    error = tokenized(cli, CASES / "models/eos_in_special_tokens_map", "--set", "tokenize.bos=true", code=2)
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
    shutil.copytree(CASES / "models/eos_in_special_tokens_map", "base")
    Path("base/tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"} | config))
    assert AutoTokenizer.from_pretrained("base").eos_token_id == eos_id
    assert {row[-1] for row in tokenized(cli, "base")} == {eos_id}


def test_a_tokenizer_that_does_not_know_the_script_is_refused_with_the_share(cli):
    base = CASES / "models/unknown_script_shards"
    stated = re.search(r"(\d+)% of the tokens of \S+ are unknown", tokenized(cli, base, code=2))
    cli("prepare", "--data", CASES / "models/corpus.txt", "--output", "clean.jsonl")
    auto = AutoTokenizer.from_pretrained(base)
    ids = [i for row in read_jsonl("clean.jsonl") for i in auto.encode(row["text"], add_special_tokens=False)]
    assert int(stated[1]) == round(100 * ids.count(auto.unk_token_id) / len(ids))


def test_a_language_that_is_lost_in_few_tokens_is_refused(cli):
    letters = {letter: number for number, letter in enumerate(["<unk>", *string.printable])}
    by_letter = tokenizers.Tokenizer(tokenizers.models.BPE(letters, [], unk_token="<unk>", fuse_unk=True))
    by_letter.add_special_tokens(["<unk>", "</s>"])
    by_letter.save("latin.json")
    write("mixed.txt", prose(300, lang="eng") + prose(30))
    error = cli("tokenize", "latin.json", "--data", "mixed.txt", *COMMAND[4:], code=2).err
    assert "of the bytes of mixed.txt are in documents that it largely reads as unknown" in error


def test_a_tokenizer_that_drops_what_it_does_not_know_is_refused(cli):
    dropping = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, " ": 1}, []))
    dropping.add_special_tokens(["</s>"])
    dropping.save("dropping.json")
    assert "are unknown" in tokenized(cli, "dropping.json", code=2)


def test_a_folder_with_other_files_is_refused(cli, expected):
    write("shards/notes.txt", ["mine"])
    assert "other files" in cli(*COMMAND, code=2).err


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def test_a_run_killed_over_older_shards_leaves_them_whole(cli, expected, trained):
    cli(*COMMAND)
    older = contents("shards")
    trained["gpt2"].save("model")
    kill_at_write(r"shards.*/train-00001", *COMMAND)
    assert contents("shards") == older
    cli(*COMMAND)
    assert contents("shards").keys() == older.keys() and contents("shards") != older
    assert sorted(path.name for path in Path().glob("*shards*")) == ["shards"]
    assert json.loads(cli(*COMMAND, "--json").out)["stages"]["tokenize"]["cached"]


def test_shards_that_move_in_one_by_one_cannot_be_loaded_until_all_have(cli, expected, trained):
    """A folder with a hidden file of the user's can't be replaced by one rename."""
    write("shards/.gitattributes", ["mine"])
    trained["gpt2"].save("other")
    cli("tokenize", "other", *COMMAND[2:])
    kill_at_write(r"unfinished/train-00001", *COMMAND, operation="move")
    with pytest.raises(FileNotFoundError):
        datasets.load_dataset("shards", cache_dir="cache")
    cli(*COMMAND)
    assert list(datasets.load_dataset("shards", cache_dir="cache")["train"]["input_ids"]) == expected["train"]
    assert [name for name in os.listdir("shards") if name.startswith(".")] == [".gitattributes"]


def test_shards_on_s3_are_replaced(cli, expected, bucket):
    for file_format in ("parquet", "bin"):
        cli(*COMMAND, "--output", f"{bucket}/shards", "--format", file_format)
    cli(*COMMAND, "--format", "bin")
    assert {name: storage.read(f"{bucket}/shards/{name}") for name in storage.sizes(f"{bucket}/shards")} == contents(
        "shards"
    )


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
        assert list(map(int, process.stdout.readline().split())) == fidelbpe.load("amharic").encode("ሰላም")
        process.stdout.close()
        process.stdin.write("ለዓለም\n".encode())
        assert process.stderr.read() == b""
