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
from tests.support import ROOT, model_of, prose, redone, run

RELEASE_FILES = {
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "merges.txt",
    "vocab.tsv",
    "tokenizer.fbpe",
    "tokenizer.json.gz",
    "tokenizer.tiktoken",
    "tiktoken.json",
    "tokenizer.gguf",
    "README.md",
    "report.html",
    "training_metrics.json",
    "training_config.yaml",
    "manifest.json",
}


def damaged_copies(data):
    """An empty file, half of the file, and the file with one bit flipped."""
    middle = len(data) // 2
    flipped = bytearray(data)
    flipped[middle] ^= 1
    return [b"", data[:middle], bytes(flipped)]


@pytest.mark.parametrize("method", [*compression.SUFFIXES, "packed"])
def test_compressed_forms_load_and_damaged_ones_are_refused_by_name(trained, method):
    backend = trained["phrase"].backend
    if method == "packed":
        path = Path("tokenizer.fbpe")
        data = packed.pack(backend.document)
    else:
        path = Path("tokenizer.json" + compression.SUFFIXES[method])
        data = compression.compress(backend.data, method, level=3)
    path.write_bytes(data)
    assert fidelbpe.load(path).backend.data == backend.data

    for damaged in damaged_copies(data):
        path.write_bytes(damaged)
        with pytest.raises(fidelbpe.InputError, match=rf"{path}.* damaged"):
            fidelbpe.load(path)


def test_gzip_holds_no_date_name_or_system():
    data = compression.compress(b"a", "gzip", level=6)
    flags_date_and_level = data[3:9]
    system = data[9]
    assert flags_date_and_level == bytes(6)
    assert system == 0xFF  # gzip's code for "unknown".


def test_a_release_is_complete_and_its_card_and_config_work(train, corpus):
    outcome = train(sources=[{"path": str(corpus), "lang": "am"}], publish__license="mit")
    release = Path(outcome["release"])
    assert {path.name for path in release.iterdir()} == RELEASE_FILES

    card = (release / "README.md").read_text("utf-8")
    front_matter = yaml.safe_load(card.split("---")[1])
    assert front_matter["language"] == ["am"]
    assert front_matter["license"] == "mit"

    example = re.search(r"```python\n(.*?)```", card, re.DOTALL).group(1)
    printed = run(sys.executable, "-c", example, cwd=release).stdout
    assert "ሰላም ለዓለም።" in printed

    repeated = train(release / "training_config.yaml", publish__license="mit")
    assert not repeated["published"]


def test_an_edited_release_is_refused(train, corpus):
    outcome = train("--data", corpus)
    path = Path(outcome["release"], "tokenizer.json")
    path.write_bytes(path.read_bytes().replace(b"<pad>", b"<dap>"))
    with pytest.raises(fidelbpe.InputError, match="doesn't match the release's manifest"):
        fidelbpe.load("artifacts/releases/tokenizer")

    repaired = train("--data", corpus)
    assert repaired["published"]
    assert fidelbpe.load("artifacts/releases/tokenizer").pad_id == 0


@pytest.mark.parametrize(
    ("template", "expected"), [("bos_eos", ["<s>", "a", "</s>"]), ("cls_sep", ["[CLS]", "a", "[SEP]"])]
)
def test_templates_apply_in_stock_tokenizers(template, expected):
    fidelbpe.train(prose(99), vocab_size=700, template=template).save("out")
    stock = tokenizers.Tokenizer.from_file("out/tokenizer.json")
    assert stock.encode("a").tokens == expected


def test_a_store_in_format_1_opens_whole(cli, train):
    shutil.copytree(ROOT / "tests/formats/1", ".", dirs_exist_ok=True)
    expected = json.loads(Path("expected.json").read_bytes())
    [release] = Path("store/releases/tokenizer").glob("v1-*")
    for model in (release.parent, release, release / "tokenizer.fbpe", release / "tokenizer.json.gz"):
        assert fidelbpe.load(model).encode(expected["text"]) == expected["ids"]
    assert "Would free 0 checkpoints" in cli("gc", "--out", "store", "--dry-run").out

    # The store has a checkpoint of this corpus for every stage. Older code wrote them, so none may be reused.
    retrained = train("--data", "corpus.txt", out="store", vocab_size=800)
    from_scratch = train("--data", "corpus.txt", out="empty-store", vocab_size=800, recipe="phrase")
    assert {"ingest", "normalize", "dedupe", "train"} <= set(redone(retrained))
    assert redone(retrained) == redone(from_scratch)
    assert model_of(retrained) == model_of(from_scratch)
    assert retrained["metrics"]["corpus"] == from_scratch["metrics"]["corpus"]

    # The new release follows the old one, and was compared with it.
    assert retrained["version"].startswith("v2-")
    assert retrained["metrics"]["previous"]["texts"]


def test_a_newer_format_asks_for_an_upgrade(trained):
    data = bytearray(packed.pack(trained["word"].backend.document))
    version_position = len(b"FBPE")
    data[version_position] = packed.VERSION + 1
    Path("a.fbpe").write_bytes(data)
    with pytest.raises(fidelbpe.InputError, match="newer fidelbpe"):
        fidelbpe.load("a.fbpe")
