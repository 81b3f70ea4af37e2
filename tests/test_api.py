import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fidelbpe
from fidelbpe import InputError
from tests.support import prose, run, write


@pytest.fixture
def tok(trained):
    return trained["phrase"]


def test_files_and_texts_train_the_same_and_reload():
    from_texts = fidelbpe.train(iter(prose(200)), vocab_size=900)
    fidelbpe.train(files=[write("a.txt", prose(200))], vocab_size=900).save("out")
    assert fidelbpe.load("out").backend.data == from_texts.backend.data


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either texts or files"),
        ({"texts": "ሰላም"}, "one string"),
        ({"texts": []}, "no text"),
        ({"texts": ["a", None]}, "Item 1"),
        ({"texts": ["\ud800"]}, "surrogate"),
        ({"files": ["missing.txt"]}, "missing.txt"),
        ({"texts": ["a"], "recipe": "wrod"}, "Did you mean 'word'"),
        ({"texts": ["a"], "digit": "single"}, "Did you mean 'digits'"),
    ],
)
def test_bad_calls_name_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        fidelbpe.train(**arguments)


def test_special_tokens_in_text_stay_text_unless_allowed(tok):
    assert (tok.pad_id, tok.unk_id, tok.bos_id, tok.eos_id) == (0, 1, 2, 3)
    assert tok.bos_id not in tok.encode("a<s>b")
    assert tok.encode("a<s>b", allow_special=True)[1] == tok.bos_id
    ids = tok.encode("ሰላም", bos=True, eos=True)
    assert (tok.decode(ids), tok.decode(ids, skip_special=True)) == ("<s>ሰላም</s>", "ሰላም")


def test_truncation_and_padding_apply_to_one_call(tok):
    line = prose(1)[0]
    whole = tok.encode(line)
    assert tok.encode(line, bos=True, eos=True, max_length=5) == [2, *whole[:3], 3]
    assert tok.encode_batch([line, "a"], pad=True)[1] == tok.encode("a") + [0] * (len(whole) - 1)
    assert tok.encode("", max_length=2, pad=True) == [0, 0]
    assert tok.encode(line) == whole
    with pytest.raises(InputError, match="at least 2"):
        tok.encode(line, bos=True, eos=True, max_length=1)


@given(st.text())
def test_streaming_never_cuts_a_character(trained, text):
    parts = list(trained["gpt2"].decode_stream(trained["gpt2"].encode(text)))
    assert "".join(parts) == text


@pytest.mark.parametrize("number", [-1, 1500, 2**40])
def test_an_unknown_id_is_an_error(tok, number):
    with pytest.raises(InputError, match=f"Unknown token id {number}"):
        tok.decode([5, number])


def test_tokens_are_readable_and_offsets_are_characters(tok):
    assert tok.tokens(" ነው\n☕") == [" ነው", "<0x0A>", "<0xE2>", "<0x98>", "<0x95>"]
    assert tok.offsets(" ነው\n☕") == [(0, 3), (3, 4), (4, 5), (4, 5), (4, 5)]


@pytest.mark.parametrize(
    "call", ["pass", "main(['--help'])", "main(['encode', 'out', 'ሰላም'])", "main(['decode', 'out', '7'])"]
)
def test_light_uses_load_no_heavy_library(tok, call):
    tok.save("out")
    script = (
        "import atexit, sys, fidelbpe; from fidelbpe.cli import main\n"
        "atexit.register(lambda: print({'prefect', 'polars', 'pyarrow', 'numba'} & set(sys.modules)))\n"
    )
    assert run(sys.executable, "-c", script + call).stdout.endswith("set()\n")


def test_saving_leaves_a_models_own_files_alone(trained, tmp_path):
    (tmp_path / "tokenizer.model").write_text("mine")
    for tokenizer in trained.values():
        tokenizer.save(tmp_path)
    assert (tmp_path / "tokenizer.model").read_text() == "mine"


def test_the_last_save_is_what_loads(trained, tmp_path):
    pieces = fidelbpe.train(prose(100), vocab_size=400, recipe="sentencepiece")
    trained["word"].save("ours")
    pieces.save("ours")
    assert fidelbpe.load("ours").vocab_size == 400
    (tmp_path / "tokenizer.json").write_bytes(trained["word"].backend.data)
    with pytest.raises(fidelbpe.InputError, match="would be loaded in this one's place"):
        pieces.save(tmp_path)


def test_a_tokenizer_with_dropout_is_saved_with_it(trained):
    document = trained["gpt2"].backend.document
    Path("a.json").write_text(json.dumps(document | {"model": document["model"] | {"dropout": 0.5}}))
    fidelbpe.load("a.json").save("out")
    assert json.loads(Path("out/tokenizer.json").read_bytes())["model"]["dropout"] == 0.5
    assert Path("out/merges.txt").exists() and Path("out/tokenizer.fbpe").exists()


def test_streaming_keeps_a_special_tokens_own_spelling():
    tokenizer = fidelbpe.train(prose(50), vocab_size=300, special_tokens=["<end▁of▁text>", "<0x41>"])
    assert "".join(tokenizer.decode_stream([0, 1])) == tokenizer.decode([0, 1]) == "<end▁of▁text><0x41>"
