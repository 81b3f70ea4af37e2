import gc
import json
import sys
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fidelbpe
from fidelbpe import InputError
from fidelbpe.text import garbage
from tests.support import SAMPLE, model_at, prose, read_json, run, sample, write


@pytest.fixture
def tokenizer(trained):
    return trained["phrase"]


def test_files_and_texts_train_the_same_and_reload():
    from_texts = fidelbpe.train(iter(prose(200)), vocab_size=900)
    path = write("a.txt", prose(200))
    from_files = fidelbpe.train(files=[path], vocab_size=900)
    from_files.save("out")
    assert model_at("out") == from_texts.backend.data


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


def test_special_tokens_in_text_stay_text_unless_allowed(tokenizer):
    special_ids = [tokenizer.pad_id, tokenizer.unk_id, tokenizer.bos_id, tokenizer.eos_id]
    assert special_ids == [0, 1, 2, 3]
    assert tokenizer.bos_id not in tokenizer.encode("a<s>b")
    assert tokenizer.encode("a<s>b", allow_special=True)[1] == tokenizer.bos_id
    ids = tokenizer.encode("ሰላም", bos=True, eos=True)
    assert tokenizer.decode(ids) == "<s>ሰላም</s>"
    assert tokenizer.decode(ids, skip_special=True) == "ሰላም"


def test_truncation_and_padding_apply_to_one_call(tokenizer):
    [line] = prose(1)
    whole = tokenizer.encode(line)
    truncated = tokenizer.encode(line, bos=True, eos=True, max_length=5)
    assert truncated == [tokenizer.bos_id, *whole[:3], tokenizer.eos_id]

    _, padded = tokenizer.encode_batch([line, "a"], pad=True)
    padding = [tokenizer.pad_id] * (len(whole) - 1)
    assert padded == tokenizer.encode("a") + padding
    assert tokenizer.encode("", max_length=2, pad=True) == [tokenizer.pad_id, tokenizer.pad_id]

    assert tokenizer.encode(line) == whole
    with pytest.raises(InputError, match="at least 2"):
        tokenizer.encode(line, bos=True, eos=True, max_length=1)


@given(st.text())
def test_streaming_never_cuts_a_character(trained, text):
    tokenizer = trained["gpt2"]
    parts = tokenizer.decode_stream(tokenizer.encode(text))
    assert "".join(parts) == text


@pytest.mark.parametrize("token_id", [-1, 1500, 2**40])
def test_an_unknown_id_is_an_error(tokenizer, token_id):
    with pytest.raises(InputError, match=f"Unknown token id {token_id}"):
        tokenizer.decode([5, token_id])


def test_tokens_are_readable_and_offsets_are_characters(tokenizer):
    assert tokenizer.tokens(" ነው\n☕") == [" ነው", "<0x0A>", "<0xE2>", "<0x98>", "<0x95>"]
    assert tokenizer.offsets(" ነው\n☕") == [(0, 3), (3, 4), (4, 5), (4, 5), (4, 5)]


@pytest.mark.parametrize(
    "call", ["pass", "main(['--help'])", "main(['encode', 'out', 'ሰላም'])", "main(['decode', 'out', '7'])"]
)
def test_light_uses_load_no_heavy_library(tokenizer, call):
    tokenizer.save("out")
    # The check runs at exit, since --help ends the process.
    script = f"""
import atexit, sys, fidelbpe
from fidelbpe.cli import main
heavy_libraries = {{"prefect", "polars", "pyarrow", "numba"}}
atexit.register(lambda: print(heavy_libraries & set(sys.modules)))
{call}
"""
    printed = run(sys.executable, "-c", script).stdout
    assert printed.endswith("set()\n")


def test_saving_leaves_a_models_own_files_alone(trained, tmp_path):
    (tmp_path / "tokenizer.model").write_text("mine")
    for tokenizer in trained.values():
        tokenizer.save(tmp_path)
    assert (tmp_path / "tokenizer.model").read_text() == "mine"


def test_the_last_save_is_what_loads(trained, tmp_path):
    sentencepiece = fidelbpe.train(prose(100), vocab_size=400, recipe="sentencepiece")
    trained["word"].save("ours")
    sentencepiece.save("ours")
    assert fidelbpe.load("ours").vocab_size == 400
    (tmp_path / "tokenizer.json").write_bytes(trained["word"].backend.data)
    with pytest.raises(fidelbpe.InputError, match="would be loaded in this one's place"):
        sentencepiece.save(tmp_path)


def test_a_tokenizer_with_dropout_is_saved_with_it(trained):
    document = trained["gpt2"].backend.document
    model = document["model"] | {"dropout": 0.5}
    Path("a.json").write_text(json.dumps(document | {"model": model}))
    fidelbpe.load("a.json").save("out")
    saved = read_json("out/tokenizer.json")
    assert saved["model"]["dropout"] == 0.5
    assert Path("out/merges.txt").exists()
    assert Path("out/tokenizer.fbpe").exists()


def test_streaming_keeps_a_special_tokens_own_spelling():
    tokenizer = fidelbpe.train(prose(50), vocab_size=300, special_tokens=["<end▁of▁text>", "<0x41>"])
    streamed = "".join(tokenizer.decode_stream([0, 1]))
    assert streamed == "<end▁of▁text><0x41>"
    assert tokenizer.decode([0, 1]) == streamed


def test_a_folder_named_like_a_ready_made_tokenizer_hides_it_only_if_it_holds_one(trained):
    ready_made_size = fidelbpe.load("amharic").vocab_size
    write("amharic/news.txt", prose(5))
    assert fidelbpe.load("amharic").vocab_size == ready_made_size
    trained["word"].save("amharic")
    assert fidelbpe.load("amharic").vocab_size == 1500
    assert ready_made_size != 1500


def test_prepare_gives_the_rows_of_the_command(cli, corpus):
    write("small.yaml", ["shard_mb: 0.02", "normalize: {min_length: 50}"])
    cli("prepare", "small.yaml", "--data", corpus, "--output", "clean.parquet")
    expected = pl.read_parquet("clean.parquet")
    documents = fidelbpe.prepare(files=corpus, config="small.yaml", out="store")
    assert isinstance(documents, pl.LazyFrame)
    assert Path("store/checkpoints").is_dir()

    # A later call must not change what an earlier frame holds.
    others = fidelbpe.prepare([corpus / "a.txt"], config={"normalize": {"max_length": 49}}, out="store").collect()
    assert 0 < others["text"].str.len_chars().max() <= 49
    assert documents.collect().equals(expected)

    # Polars hands limits, filters and the choice of columns down to a lazy frame's source.
    is_held_out = pl.col("split") == "heldout"

    def limit_then_filter(rows):
        return rows.head(250).filter(is_held_out).select("text")

    def filter_then_limit(rows):
        return rows.filter(is_held_out).head(25).select("id")

    def count(rows):
        return rows.select(pl.len())

    for query in (limit_then_filter, filter_then_limit, count):
        answer = query(documents).collect()
        assert answer.equals(query(expected))

    with pytest.raises(fidelbpe.InputError, match="files is empty"):
        fidelbpe.prepare(files=[])


def test_evaluate_gives_the_figures_of_the_command(cli, trained):
    files = [SAMPLE / "tir.txt", SAMPLE / "amh.txt"]
    done = cli("evaluate", "amharic", "horn", "--data", *files, "--reference", SAMPLE / "eng.txt", "--json")
    table = fidelbpe.evaluate(["amharic", "horn"], files=files, reference=SAMPLE / "eng.txt")
    expected = []
    for tokenizer in json.loads(done.out)["tokenizers"]:
        for text, figures in tokenizer["texts"].items():
            expected.append((tokenizer["name"], text, figures["tokens"], figures.get("cost_against_reference")))
    assert len(expected) == 6  # Two tokenizers, on the two files and the reference.
    assert table.select("tokenizer", "text", "tokens", "cost_against_reference").rows() == expected

    word = trained["word"]
    [row] = fidelbpe.evaluate(word, files=files[0]).to_dicts()
    assert row["tokens"] == sum(map(len, word.encode_batch(sample("tir"))))
    same_one_twice = fidelbpe.evaluate([word, word], files=files[0])
    assert same_one_twice["tokenizer"].n_unique() == 2


def test_load_copies_a_tokenizer_of_another_library(trained):
    import tokenizers
    import transformers

    ours = trained["phrase"]
    ours.save("saved")
    stock = tokenizers.Tokenizer.from_file("saved/tokenizer.json")
    stock.enable_truncation(3)
    auto = transformers.AutoTokenizer.from_pretrained("saved", eos_token="<pad>", chat_template="{{ messages }}")
    text = f"{sample()[0]} <s>"

    from_stock = fidelbpe.load(stock)
    assert from_stock.encode(text) == ours.encode(text)
    # The original still truncates, and still reads special tokens in text.
    assert stock.truncation
    assert stock.encode("<s>").ids == [ours.bos_id]

    from_auto = fidelbpe.load(auto)
    assert from_auto.encode(text) == ours.encode(text)
    assert from_auto.eos_id == ours.pad_id
    assert from_auto.chat_template == "{{ messages }}"

    with pytest.raises(fidelbpe.InputError, match="Can't load a dict"):
        fidelbpe.load({})


def test_calls_that_overlap_leave_the_garbage_collector_as_it_was():
    usual = gc.get_threshold()
    first = garbage.collected_seldom()
    second = garbage.collected_seldom()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert gc.get_threshold() != usual
    second.__exit__(None, None, None)
    assert gc.get_threshold() == usual
