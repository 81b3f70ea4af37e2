import json
import os
import subprocess
import sys
from pathlib import Path

import datasets
import pytest

import fidelbpe
from fidelbpe import storage
from tests import needs
from tests.support import FIDELBPE, kill_at_write, prose, read_jsonl, run, write

_MEGATRON_READER = """
import json, sys
from megatron.core.datasets.indexed_dataset import IndexedDataset
shards = [IndexedDataset(prefix) for prefix in sys.argv[1:]]
print(json.dumps([shard[at].tolist() for shard in shards for at in range(len(shard))]))
"""
COMMAND = ("tokenize", "model", "--data", "corpus", "--output", "shards", "--no-server", "--set", "shard_mb=0.02")


@pytest.fixture
def expected(cli, corpus, trained):
    """The ids of the prepared text, for each side of the split."""
    write(corpus / "c.txt", [f"{line} <s> </s>" for line in prose(20, seed=3)])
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
    prefixes = [path.with_suffix("") for path in sorted(Path("shards").glob("train-*.idx"))]
    done = run(sys.executable, "-c", _MEGATRON_READER, *prefixes, env={"PYTHONPATH": str(needs.STOCK / "megatron")})
    assert json.loads(done.stdout.splitlines()[-1]) == expected["train"]
    assert json.loads(Path("shards/manifest.json").read_bytes())["dtype"] == "uint16"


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
