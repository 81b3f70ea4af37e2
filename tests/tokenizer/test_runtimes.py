"""A release gives the same ids wherever it is loaded."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import transformers

import fidelbpe
from fidelbpe.cli import main
from fidelbpe.tokenizer import loading
from tests import needs
from tests.support import BYTE_LEVEL, MARATHI, RUSSIAN, cases, model_of, prose, sample
from tests.tokenizer import runtimes

NAMES = [*BYTE_LEVEL, *loading.READY_MADE]
# Stock libraries read "<s>" in a text as the special token, and we don't.
ROUND_TRIP_TEXTS = [case["text"] for case in cases("roundtrip.jsonl") if case["kind"] != "special_literals"]
TEXTS = [
    *prose(50, seed=8),
    *sample("tir"),
    *sample("eng"),
    *RUSSIAN,
    *MARATHI,
    "በ2016 ዓ.ም 1234567 ብር፣ 12,000.50 ፲፱፻፹፯ ½",
    *ROUND_TRIP_TEXTS,
]


@pytest.fixture(scope="module")
def saved(trained, tmp_path_factory):
    """A folder with the exported forms of each of NAMES in a folder of that name."""
    folder = tmp_path_factory.mktemp("saved")
    for recipe, tokenizer in trained.items():
        tokenizer.save(folder / recipe)
    for name in loading.READY_MADE:
        assert main(["export", name, str(folder / name)]) == 0
    return folder


@pytest.fixture(scope="module")
def expected(saved):
    """The ids that fidelbpe gives for TEXTS, by name."""
    return {name: fidelbpe.load(saved / name).encode_batch(TEXTS) for name in NAMES}


@pytest.mark.parametrize(
    ("library", "version", "stock_folder"),
    [
        ("tokenizers", "0.23.", None),
        ("transformers", "5.", None),
        pytest.param("tokenizers", "0.19.", "oldest", marks=needs.oldest_versions),
        pytest.param("tokenizers", "1.", "tokenizers1", marks=needs.other_versions),
        pytest.param("transformers", "4.44.", "oldest", marks=needs.oldest_versions),
        pytest.param("transformers", "4.", "transformers4", marks=needs.other_versions),
    ],
)
def test_stock_libraries(saved, expected, library, version, stock_folder):
    folders = [saved / name for name in NAMES]
    ids = runtimes.in_python(folders, TEXTS, library=library, version=version, stock_folder=stock_folder)
    assert ids == [expected[name] for name in NAMES]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "runtime",
    [runtimes.in_tiktoken, runtimes.from_vocab_and_merges, pytest.param(runtimes.in_javascript, marks=needs.node)],
)
def test_other_runtimes(saved, expected, runtime, name):
    assert runtime(saved / name, TEXTS) == expected[name]


# llama.cpp knows no splitting rule that matches that of `word`, so that recipe has no GGUF file.
@needs.llama_cpp
@pytest.mark.parametrize("name", [name for name in NAMES if name != "word"])
def test_llama_cpp(saved, expected, name):
    assert runtimes.in_llama_cpp(saved / name, TEXTS) == expected[name]


def test_the_card_says_which_setting_keeps_a_release_from_llama_cpp(train, corpus):
    outcome = train("--data", corpus, train__digits="runs")
    release = Path(outcome["release"])
    assert not (release / "tokenizer.gguf").exists()
    assert "train.digits = thousands" in (release / "README.md").read_text("utf-8")


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3", "mistral", "gpt2"])
def test_beside_a_models_config(saved, expected, family):
    shutil.copytree(saved / "phrase", "model")
    transformers.AutoConfig.for_model(family).save_pretrained("model")
    tokenizer = transformers.AutoTokenizer.from_pretrained("model")
    assert tokenizer(TEXTS)["input_ids"] == expected["phrase"]


@pytest.mark.parametrize(("name", "digest"), [("amharic", "b8dd0f077fe2666c"), ("horn", "94bb6bbd369a4dc1")])
def test_a_ready_made_names_ids_never_change(name, digest):
    tokenizer = fidelbpe.load(name)
    assert tokenizer.vocab_size == 32_000
    assert hashlib.sha256(tokenizer.backend.data).hexdigest().startswith(digest)


def test_chat_and_reserved_tokens_are_ready_for_pretraining(train, corpus):
    outcome = train(
        "--data", corpus, vocab_size=50_000, train__chat_template="chatml", train__reserved_tokens=3, train__pad_to=64
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(outcome["release"])
    assert len(tokenizer) % 64 == 0
    assert len(tokenizer) < 50_000
    reserved_tokens = [token for token in tokenizer.get_added_vocab() if "reserved" in token]
    assert len(reserved_tokens) >= 3

    ids = tokenizer.apply_chat_template([{"role": "user", "content": "ሰላም"}], return_dict=False)
    assert tokenizer.decode(ids) == "<|im_start|>user\nሰላም<|im_end|>\n"
    assert tokenizer.convert_ids_to_tokens(ids[0]) == "<|im_start|>"


def test_a_chat_template_from_a_file_gets_its_markers(train, corpus):
    Path("chat.jinja").write_text("{% for m in messages %}[INST]{{ m.content }}[/INST]{{ eos_token }}{% endfor %}")
    outcome = train("--data", corpus, train__chat_template="chat.jinja")
    document = json.loads(model_of(outcome))
    added_tokens = {token["content"] for token in document["added_tokens"]}
    assert {"[INST]", "[/INST]", "</s>"} <= added_tokens

    error = train("--data", corpus, train__chat_template="gone.jinja", code=2)
    assert "no file gone.jinja" in error
