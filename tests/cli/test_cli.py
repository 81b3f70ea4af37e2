import json

import pytest

import fidelbpe
from tests.support import FIDELBPE, MARATHI, RUSSIAN, prose, run, write, write_jsonl


@pytest.fixture
def tokenizer(trained):
    """It is also saved in the folder `model`."""
    trained["phrase"].save("model")
    return trained["phrase"]


def as_line(ids):
    return " ".join(map(str, ids)) + "\n"


def test_with_no_arguments_train_reads_the_sample_or_else_data(cli):
    without_data = cli("train", "--no-server")
    assert "packaged sample" in without_data.err
    assert "too small for 32,000 tokens" in without_data.out
    assert "fidelbpe.load(" in without_data.out

    write("data/a.txt", prose(50))
    with_default_data = cli("train", "--no-server", "--name", "mine")
    assert "reads ./data" in with_default_data.err


def test_encode_pipes_into_decode(tokenizer):
    text = "ሰላም ለዓለም።\n\n  <s> two\n"
    encoded = run(*FIDELBPE, "encode", "model", input=text)
    decoded = run(*FIDELBPE, "decode", "model", input=encoded.stdout)
    assert decoded.stdout == text


def test_encode_takes_text_or_files(cli, tokenizer):
    greeting = as_line(tokenizer.encode("ሰላም", bos=True))
    assert cli("encode", "model", "ሰላም", "--bos").out == greeting

    write("a.txt", ["ሰላም", ""])
    write_jsonl("b.jsonl", [{"text": "ሰላም"}])
    from_files = cli("encode", "model", "--bos", "--file", "a.txt", "--file", "b.jsonl")
    bos_alone = "2\n"
    assert from_files.out == greeting + bos_alone + greeting


def test_decode_takes_a_json_list(cli, tokenizer):
    ids = json.dumps(tokenizer.encode("ሰላም"))
    assert cli("decode", "model", ids).out == "ሰላም\n"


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
def test_mistakes_get_a_message(cli, tokenizer, arguments, message):
    assert message in cli(*arguments, code=2).err


@pytest.mark.filterwarnings("ignore:The corpus is too small")
@pytest.mark.parametrize(("lines", "word"), [(RUSSIAN, " слово"), (MARATHI, " शाळेत")])
def test_inspect_is_readable_in_any_script(cli, lines, word):
    fidelbpe.train(lines * 3, vocab_size=600, recipe="word").save("model")

    table = cli("inspect", "model", word).out
    without_padding = " ".join(table.split())
    assert f"0:6 [{word}]" in without_padding
    assert "Ġ" not in cli("inspect", "model").out


@pytest.mark.parametrize(
    ("raw_token", "meaning"),
    [
        ("ĠÑģÐ»Ð¾Ð²Ð¾", "spelling of [ слово]"),
        ("ĠÑģлово", "reads [ слово]"),
        ("▁ሰላም", "SentencePiece"),
        ("Ġá", "[ <0xE1>]"),
    ],
)
def test_inspect_explains_raw_tokens(cli, tokenizer, raw_token, meaning):
    assert meaning in cli("inspect", "model", raw_token).out


def test_a_closed_pipe_ends_quietly(tokenizer):
    write("a.txt", prose(5000))
    piped_into_head = ("sh", "-c", '"$@" | head -1', "sh")
    command = run(*piped_into_head, *FIDELBPE, "encode", "model", "--file", "a.txt")
    assert len(command.stdout.splitlines()) == 1
    assert command.stderr == ""


def test_flags_may_stand_between_arguments(cli, trained):
    tokenizer = trained["word"]
    tokenizer.save("model")

    ids = cli("encode", "model", "--bos", "ሰላም").out.split()
    assert cli("decode", "model", "--skip-special", *ids).out == "ሰላም\n"
    assert cli("encode", "model", "--", "--bos").out == as_line(tokenizer.encode("--bos"))


def test_a_file_is_refused_as_the_store(train, corpus):
    assert "Name another with --out" in train("--data", corpus, out=str(corpus / "a.txt"), code=2)


def test_a_list_written_as_one_special_token_is_refused(train, corpus):
    assert "looks like several" in train("--data", corpus, train__special_tokens="<s>,</s>", code=2)
