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
new RegExp(read(`${folder}/tiktoken.json`).pat_str, "gu");
const tokenizer = new Tokenizer(read(`${folder}/tokenizer.json`), read(`${folder}/tokenizer_config.json`));
console.log(JSON.stringify(read(0).map((text) => tokenizer.encode(text).ids)));
"""


def in_python(library, version, installed, folders, texts):
    """`installed` names the folder of a version other than this environment's."""
    python, env = (
        ([sys.executable, "-S"], {"PYTHONPATH": str(STOCK / installed)}) if installed else ([sys.executable], {})
    )
    script = ROOT / "tests/tokenizer/stock_readers.py"
    found = json.loads(run(*python, script, library, *folders, input=json.dumps(texts), env=env).stdout)
    assert found["version"].startswith(version)
    return found["ids"]


def in_tiktoken(folder, texts):
    settings = json.loads((folder / "tiktoken.json").read_bytes())
    lines = map(bytes.split, (folder / "tokenizer.tiktoken").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    return tiktoken.Encoding(
        "ours", pat_str=settings["pat_str"], mergeable_ranks=ranks, special_tokens=settings["special_tokens"]
    ).encode_batch(texts)


def from_vocab_and_merges(folder, texts):
    stock = tokenizers.Tokenizer(tokenizers.models.BPE.from_file(f"{folder}/vocab.json", f"{folder}/merges.txt"))
    stock.pre_tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json").pre_tokenizer
    return [found.ids for found in stock.encode_batch(texts)]


def in_javascript(folder, texts):
    command = ("node", "--input-type=module", "-e", _JAVASCRIPT, folder)
    return json.loads(run(*command, input=json.dumps(texts), cwd=STOCK / "js").stdout)


def in_llama_cpp(folder, texts):
    """One call takes them all, with a special token between them."""
    Path("texts.txt").write_bytes("".join(f"{text}<pad>" for text in texts).encode())
    options = ("--model", folder / "tokenizer.gguf", "--file", "texts.txt", "--ids", "--no-escape", "--log-disable")
    result = [[]]
    for token in json.loads(run(STOCK / "llama/bin/llama-tokenize", *options).stdout):
        result[-1].append(token) if token else result.append([])
    return result[:-1]
