import json
from pathlib import Path

import pytest

import fidelbpe
from tests.support import FIDELBPE, MARATHI, RUSSIAN, prose, run, write, write_jsonl


@pytest.fixture
def tok(trained):
    trained["phrase"].save("model")
    return trained["phrase"]


def test_with_no_arguments_train_reads_the_sample_or_else_data(cli):
    packaged = cli("train", "--no-server")
    assert "packaged sample" in packaged.err
    assert "too small for 32,000 tokens" in packaged.out and "fidelbpe.load(" in packaged.out
    write("data/a.txt", prose(50))
    assert "reads ./data" in cli("train", "--no-server", "--name", "mine").err


def test_encode_pipes_into_decode(tok):
    text = "ሰላም ለዓለም።\n\n  <s> two\n"
    ids = run(*FIDELBPE, "encode", "model", input=text).stdout
    assert run(*FIDELBPE, "decode", "model", input=ids).stdout == text


def test_encode_takes_text_or_files(cli, tok):
    expected = " ".join(map(str, tok.encode("ሰላም", bos=True)))
    assert cli("encode", "model", "ሰላም", "--bos").out == f"{expected}\n"
    files = ["--file", write("a.txt", ["ሰላም", ""]), "--file", write_jsonl("b.jsonl", [{"text": "ሰላም"}])]
    assert cli("encode", "model", "--bos", *files).out == f"{expected}\n2\n{expected}\n"
    assert cli("decode", "model", json.dumps(tok.encode("ሰላም"))).out == "ሰላም\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["decode", "model", "99999"], "Unknown token id 99999"),
        (["decode", "model", "ሰላም"], "whole numbers"),
        (["encode", "nothing", "a"], "no tokenizer at nothing"),
        (["encode", ".", "a"], "holds no tokenizer"),
        (["encode", "model/vocab.json", "a"], "is not a tokenizer"),
        (["encode", "model", "--file", "missing.txt"], "missing.txt"),
        (["train", "model"], "use --data model"),
        (["prepare", "--output", "a.xlsx"], "must end in"),
        (["releases"], "no releases"),
        (["gc"], "no store"),
    ],
)
def test_mistakes_get_a_message(cli, tok, arguments, message):
    assert message in cli(*arguments, code=2).err


@pytest.mark.filterwarnings("ignore:The corpus is too small")
@pytest.mark.parametrize(("lines", "word"), [(RUSSIAN, " слово"), (MARATHI, " शाळेत")])
def test_inspect_is_readable_in_any_script(cli, lines, word):
    fidelbpe.train(lines * 3, vocab_size=600, recipe="word").save("model")
    assert f"0:6 [{word}]" in " ".join(cli("inspect", "model", word).out.split())
    assert "Ġ" not in cli("inspect", "model").out


@pytest.mark.parametrize(
    ("raw", "meaning"),
    [
        ("ĠÑģÐ»Ð¾Ð²Ð¾", "spelling of [ слово]"),
        ("ĠÑģлово", "reads [ слово]"),
        ("▁ሰላም", "SentencePiece"),
        ("Ġá", "[ <0xE1>]"),
    ],
)
def test_inspect_explains_raw_tokens(cli, tok, raw, meaning):
    assert meaning in cli("inspect", "model", raw).out


def test_a_closed_pipe_ends_quietly(tok):
    write("a.txt", prose(5000))
    assert run("sh", "-c", '"$@" | head -1', "sh", *FIDELBPE, "encode", "model", "--file", Path("a.txt")).stderr == ""


def test_flags_may_stand_between_arguments(cli, trained):
    trained["word"].save("model")
    ids = cli("encode", "model", "--bos", "ሰላም").out.split()
    assert cli("decode", "model", "--skip-special", *ids).out == "ሰላም\n"
    assert cli("encode", "model", "--", "--bos").out.split() == list(map(str, trained["word"].encode("--bos")))


def test_a_file_as_the_store_and_a_list_written_as_one_token_are_refused(train, corpus):
    assert "Name another with --out" in train("--data", corpus, out=str(corpus / "a.txt"), code=2)
    assert "looks like several" in train("--data", corpus, train__special_tokens="<s>,</s>", code=2)
