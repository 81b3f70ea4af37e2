import json
import re
import shutil
import sys
from pathlib import Path

import pytest
import tokenizers
import yaml

import fidelbpe
from fidelbpe.storage import compression
from fidelbpe.tokenizer.forms import packed
from tests.support import ROOT, prose, run

DESIGNED = (
    "tokenizer.json tokenizer_config.json vocab.json merges.txt vocab.tsv tokenizer.fbpe tokenizer.json.gz "
    "tokenizer.tiktoken tiktoken.json tokenizer.gguf README.md report.html training_metrics.json training_config.yaml "
    "manifest.json"
)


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
