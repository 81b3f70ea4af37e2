import base64
import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import tiktoken
import tokenizers
import yaml

import fidelbpe
from fidelbpe.storage import compression
from fidelbpe.tokenizer.forms import packed
from tests.support import BYTE_LEVEL, MARATHI, ROOT, RUSSIAN, cases, prose, run, sample

TEXTS = [
    *prose(50, seed=8),
    *sample("tir"),
    *sample("eng"),
    *RUSSIAN,
    *MARATHI,
    *(case["text"] for case in cases("roundtrip.jsonl") if case["kind"] != "special_literals"),
]
DESIGNED = (
    "tokenizer.json tokenizer_config.json vocab.json merges.txt vocab.tsv tokenizer.fbpe tokenizer.json.gz "
    "tokenizer.tiktoken tiktoken.json tokenizer.gguf README.md report.html training_metrics.json training_config.yaml "
    "manifest.json"
)


@pytest.fixture(scope="module")
def saved(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    for recipe, tokenizer in trained.items():
        tokenizer.save(folder / recipe)
    return folder


@pytest.mark.parametrize(
    ("library", "version", "installed"),
    [
        ("tokenizers", "0.23.", None),
        ("tokenizers", "1.", "tokenizers1"),
        ("transformers", "5.", None),
        ("transformers", "4.", "transformers4"),
    ],
)
def test_stock_libraries_give_the_same_ids(trained, saved, library, version, installed):
    python, env = [sys.executable], {}
    if installed:
        python, env = [sys.executable, "-S"], {"PYTHONPATH": str(Path(sys.prefix, "stock", installed))}
        if not Path(env["PYTHONPATH"]).exists():
            pytest.skip("`make test` installs this version")
    folders = [saved / recipe for recipe in BYTE_LEVEL]
    found = json.loads(
        run(
            *python, ROOT / "tests/tokenizer/stock_readers.py", library, *folders, input=json.dumps(TEXTS), env=env
        ).stdout
    )
    assert found["version"].startswith(version)
    assert found["ids"] == [trained[recipe].encode_batch(TEXTS) for recipe in BYTE_LEVEL]


@pytest.mark.parametrize("recipe", BYTE_LEVEL)
def test_tiktoken_and_the_two_file_form_give_the_same_ids(trained, saved, recipe):
    folder, expected = saved / recipe, trained[recipe].encode_batch(TEXTS)
    settings = json.loads((folder / "tiktoken.json").read_bytes())
    lines = map(bytes.split, (folder / "tokenizer.tiktoken").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    encoding = tiktoken.Encoding(
        "ours", pat_str=settings["pat_str"], mergeable_ranks=ranks, special_tokens=settings["special_tokens"]
    )
    assert encoding.encode_batch(TEXTS) == expected
    stock = tokenizers.Tokenizer(
        tokenizers.models.BPE.from_file(str(folder / "vocab.json"), str(folder / "merges.txt"))
    )
    stock.pre_tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).pre_tokenizer
    assert [found.ids for found in stock.encode_batch(TEXTS)] == expected


@pytest.mark.parametrize("method", [*compression.SUFFIXES, "packed"])
def test_compressed_forms_load_and_damaged_ones_are_refused_by_name(trained, method):
    model = trained["phrase"].backend.data
    data = (
        packed.pack(trained["phrase"].backend.document)
        if method == "packed"
        else compression.compress(model, method, 3)
    )
    path = Path("tokenizer.fbpe" if method == "packed" else f"tokenizer.json{compression.SUFFIXES[method]}")
    path.write_bytes(data)
    assert fidelbpe.load(path).backend.data == model
    middle = len(data) // 2
    for damaged in (b"", data[:middle], data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]):
        path.write_bytes(damaged)
        with pytest.raises(fidelbpe.InputError, match=rf"{path}.* damaged"):
            fidelbpe.load(path)


def test_gzip_holds_no_date_name_or_system():
    assert compression.compress(b"a", "gzip", 6)[3:10] == bytes(6) + b"\xff"


def test_a_release_is_complete_and_its_card_and_config_work(train, corpus):
    outcome = train(sources=[{"path": str(corpus), "lang": "am"}], publish__license="mit")
    release = Path(outcome["release"])
    assert {path.name for path in release.iterdir()} == set(DESIGNED.split())
    card = (release / "README.md").read_text("utf-8")
    assert yaml.safe_load(card.split("---")[1]).items() >= {"language": ["am"], "license": "mit"}.items()
    assert (
        "ሰላም ለዓለም።" in run(sys.executable, "-c", re.search(r"```python\n(.*?)```", card, re.S)[1], cwd=release).stdout
    )
    assert not train(release / "training_config.yaml", publish__license="mit")["published"]


def test_an_edited_release_is_refused(train, corpus):
    path = Path(train("--data", corpus)["release"], "tokenizer.json")
    path.write_bytes(path.read_bytes().replace(b"<pad>", b"<dap>"))
    with pytest.raises(fidelbpe.InputError, match="doesn't match the release's manifest"):
        fidelbpe.load("artifacts/releases/tokenizer")
    assert train("--data", corpus)["published"]
    assert fidelbpe.load("artifacts/releases/tokenizer").pad_id == 0


@pytest.mark.parametrize(
    ("template", "expected"), [("bos_eos", ["<s>", "a", "</s>"]), ("cls_sep", ["[CLS]", "a", "[SEP]"])]
)
def test_templates_apply_in_stock_tokenizers(template, expected):
    fidelbpe.train(prose(99), vocab_size=700, template=template).save("out")
    assert tokenizers.Tokenizer.from_file("out/tokenizer.json").encode("a").tokens == expected


def test_a_store_in_format_1_opens_whole(cli, train):
    shutil.copytree(ROOT / "tests/formats/1", ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_bytes())
    [release] = Path("store/releases/tokenizer").glob("v1-*")
    for model in (release.parent, release, release / "tokenizer.fbpe", release / "tokenizer.json.gz"):
        assert fidelbpe.load(model).encode(expected["text"]) == expected["ids"]
    assert "Would free 0 checkpoints" in cli("gc", "--out", "store", "--dry-run").out
    retrained = train("--data", "corpus.txt", out="store", vocab_size=800)
    assert "ingest was not reused: its code changed" in retrained["log"] or "is new" in retrained["log"]
    assert retrained["version"].startswith("v2-") and retrained["metrics"]["previous"]["texts"]


def test_a_newer_format_asks_for_an_upgrade(trained):
    data = packed.pack(trained["word"].backend.document)
    Path("a.fbpe").write_bytes(data[:4] + b"\x02" + data[5:])
    with pytest.raises(fidelbpe.InputError, match="newer fidelbpe"):
        fidelbpe.load("a.fbpe")
