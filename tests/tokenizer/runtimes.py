"""The ids that other programs give for a list of texts, from a folder of exported forms."""

import base64
import json
import sys
from pathlib import Path

import tiktoken
import tokenizers

from tests.needs import STOCK
from tests.support import ROOT, run

_JAVASCRIPT = """
import { readFileSync } from "node:fs";
import { Tokenizer } from "@huggingface/tokenizers";
const read = (path) => JSON.parse(readFileSync(path, "utf8"));
const folder = process.argv[1];
// This throws if JavaScript can't compile the pattern that we give to tiktoken.
new RegExp(read(`${folder}/tiktoken.json`).pat_str, "gu");
const tokenizer = new Tokenizer(read(`${folder}/tokenizer.json`), read(`${folder}/tokenizer_config.json`));
const texts = read(0); // Standard input.
const ids = texts.map((text) => tokenizer.encode(text).ids);
console.log(JSON.stringify(ids));
"""
_PAD_ID = 0


def in_python(folders, texts, *, library, version, stock_folder):
    """The ids for each folder. `stock_folder` holds a version of the library other than this environment's."""
    python = [sys.executable]
    env = {}
    if stock_folder:
        python.append("-S")  # This keeps the environment's own packages out.
        env["PYTHONPATH"] = str(STOCK / stock_folder)
    script = ROOT / "tests/tokenizer/stock_readers.py"
    process = run(*python, script, library, *folders, input=json.dumps(texts), env=env)
    answer = json.loads(process.stdout)
    assert answer["version"].startswith(version)
    return answer["ids"]


def in_tiktoken(folder, texts):
    settings = json.loads((folder / "tiktoken.json").read_bytes())
    ranks = {}
    for line in (folder / "tokenizer.tiktoken").read_bytes().splitlines():
        token, rank = line.split()
        ranks[base64.b64decode(token)] = int(rank)
    encoding = tiktoken.Encoding(
        name="ours",
        pat_str=settings["pat_str"],
        mergeable_ranks=ranks,
        special_tokens=settings["special_tokens"],
    )
    return encoding.encode_batch(texts)


def from_vocab_and_merges(folder, texts):
    model = tokenizers.models.BPE.from_file(f"{folder}/vocab.json", f"{folder}/merges.txt")
    stock = tokenizers.Tokenizer(model)
    # These two files lack the splitting rule.
    stock.pre_tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").pre_tokenizer
    return [encoding.ids for encoding in stock.encode_batch(texts)]


def in_javascript(folder, texts):
    process = run("node", "--input-type=module", "-e", _JAVASCRIPT, folder, input=json.dumps(texts), cwd=STOCK / "js")
    return json.loads(process.stdout)


def in_llama_cpp(folder, texts):
    """One call takes all the texts, with <pad> after each."""
    joined_texts = "".join(f"{text}<pad>" for text in texts)
    Path("texts.txt").write_bytes(joined_texts.encode())
    options = ("--model", folder / "tokenizer.gguf", "--file", "texts.txt", "--ids", "--no-escape", "--log-disable")
    process = run(STOCK / "llama/bin/llama-tokenize", *options)

    batch = []
    ids = []
    for token_id in json.loads(process.stdout):
        if token_id == _PAD_ID:
            batch.append(ids)
            ids = []
        else:
            ids.append(token_id)
    return batch
