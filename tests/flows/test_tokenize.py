import json
import subprocess
import sys
from pathlib import Path

import datasets
import pytest

import fidelbpe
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
    kill_at_write(r"shards/train-00001", *COMMAND)
    assert json.loads(Path("shards/manifest.json").read_bytes())["token_shards"] == "unfinished"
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


def test_encode_in_a_pipe_answers_each_line_and_ends_quietly():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*FIDELBPE, "encode", "amharic"], **pipes, bufsize=0) as process:
        process.stdin.write("ሰላም\n".encode())
        assert list(map(int, process.stdout.readline().split())) == fidelbpe.load("amharic").encode("ሰላም")
        process.stdout.close()
        process.stdin.write("ለዓለም\n".encode())
        assert process.stderr.read() == b""
