"""`fidelbpe adapt --to`: a model follows a release that grew from its tokenizer, or any other tokenizer."""

import json
from pathlib import Path

import pytest
import transformers
from transformers import AutoTokenizer

import fidelbpe
from tests import needs
from tests.extension import small_bases
from tests.support import prose, write
from tests.weights.small_models import KINDS, MASKED, TIED

pytestmark = needs.torch
RELEASES = "artifacts/releases/tokenizer"
TEXT = "ሰላም ለዓለም። Good morning, 2016!"
WITH_HARM = ("--set", "gates.no_harm=false")


@pytest.fixture
def follow(cli, with_short_fits):
    def call(base, tokenizer, *arguments, output="followed", code=0):
        result = cli(
            "adapt", base, "--to", tokenizer, "--output", output, "--no-server", "--json", *arguments, code=code
        )
        return result.err if code else json.loads(result.out)["model"]

    return call


def rows_of(folder, small_model=TIED):
    return small_model.load(folder).get_input_embeddings().weight


def test_a_model_follows_its_tokenizer_through_steps_of_growth(cli, train, corpus, follow):
    train("--data", corpus, train__grow=20)
    cli("export", RELEASES, "base")
    config = transformers.AutoConfig.for_model(TIED.architecture, vocab_size=1200, **TIED.settings, eos_token_id=3)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("base")
    write("base/chat_template.jinja", ["{{ messages[0].content }}</s>"])

    for week in (1, 2):
        write(corpus / f"week {week}.txt", prose(200, seed=10 + week))
        train("--data", corpus, train__grow=20)
        if week == 1:
            assert follow("base", RELEASES, output="one step")["method"] == "mean of pieces"
    in_two_steps = follow("one step", RELEASES, "--data", corpus, output="two steps")
    at_once = follow("base", RELEASES, output="at once")
    assert (in_two_steps["added"], at_once["added"]) == (20, 40) and "calibrated" in in_two_steps["bits_per_byte"]

    assert rows_of("two steps")[:1220].equal(rows_of("one step"))
    for folder in ("two steps", "at once"):
        tokenizer = AutoTokenizer.from_pretrained(folder)
        assert [tokenizer.encode(line) for line in prose(30, 12)] == fidelbpe.load(RELEASES).encode_batch(prose(30, 12))
        assert rows_of(folder)[:1200].equal(rows_of("base")) and len(rows_of(folder)) == 1240
        assert tokenizer.chat_template == "{{ messages[0].content }}</s>\n"
    pieces = json.loads(Path("at once/new_tokens.json").read_bytes())["old_ids"]["1239"]
    assert rows_of("at once")[1239].allclose(rows_of("base")[pieces].mean(dim=0))


@pytest.mark.parametrize("kind", KINDS)
def test_a_token_that_both_have_keeps_its_row_under_its_new_id(follow, kind):
    small_model = KINDS[kind]
    old_tokenizer = small_model.save("base")
    target = fidelbpe.train(prose(300) + prose(100, lang="eng"), vocab_size=1100, reserved_tokens=2)
    target.save("target")
    summary = follow("base", "target", *WITH_HARM)

    tokenizer = AutoTokenizer.from_pretrained("followed")
    assert tokenizer.encode(TEXT, add_special_tokens=False) == target.encode(TEXT)
    old_rows = rows_of("base", small_model)
    rows = rows_of("followed", small_model)
    [old_id] = old_tokenizer.encode("a the", add_special_tokens=False)[-1:]
    [new_id] = target.encode(" the")
    assert old_id != new_id and rows[new_id].equal(old_rows[old_id]) and len(rows) >= 1100
    assert rows[tokenizer.mask_token_id].equal(old_rows[old_tokenizer.mask_token_id])
    assert 0 < summary["added"] < 1100 and "English" in summary["worse_on"]


def test_special_tokens_the_chat_template_and_both_configs_follow(follow):
    old_tokenizer = TIED.save("base")
    old_tokenizer.add_special_tokens({"eos_token": "<|end|>", "additional_special_tokens": ["<|user|>", "<|im_end|>"]})
    old_tokenizer.chat_template = "{% for m in messages %}<|user|>{{ m.content }}<|im_end|>{{ eos_token }}{% endfor %}"
    old_tokenizer.save_pretrained("base")
    model = TIED.load("base")
    model.resize_token_embeddings(len(old_tokenizer))
    stops = old_tokenizer.convert_tokens_to_ids(["<|end|>", "<|im_end|>"])
    model.config.eos_token_id = stops[0]
    model.generation_config.eos_token_id = stops
    model.save_pretrained("base")

    error = follow("base", "horn", code=1)
    assert "on Chinese, bits per byte go from" in error and "--set gates.no_harm=false" in error
    follow("base", "horn", *WITH_HARM)

    horn = fidelbpe.load("horn")
    tokenizer = AutoTokenizer.from_pretrained("followed")
    followed = TIED.load("followed")
    im_end = horn.backend.specials["<|im_end|>"]
    assert followed.config.eos_token_id == tokenizer.eos_token_id == horn.eos_id
    assert followed.generation_config.eos_token_id == [horn.eos_id, im_end]

    chat = [{"role": "user", "content": ""}]
    old_ids = old_tokenizer.apply_chat_template(chat)["input_ids"]
    ids = tokenizer.apply_chat_template(chat)["input_ids"]
    assert len(ids) == 3 and ids[1:] == [im_end, horn.eos_id]
    assert rows_of("followed")[ids].equal(rows_of("base")[old_ids])


def test_a_model_keeps_the_tokens_around_its_texts(follow):
    old_tokenizer = MASKED.save("base")
    follow("base", "horn", *WITH_HARM)
    tokenizer = AutoTokenizer.from_pretrained("followed")
    horn = fidelbpe.load("horn")
    assert tokenizer.encode(TEXT) == horn.encode(TEXT, bos=True, eos=True)
    assert (
        tokenizer.backend_tokenizer.encode("a", "b").type_ids
        == old_tokenizer.backend_tokenizer.encode("a", "b").type_ids
    )


def test_a_tokenizer_with_no_room_for_the_models_special_tokens_is_refused(cli, follow, trained):
    MASKED.save("base")
    trained["word"].save("target")
    assert "lacks: <mask>. " in follow("base", "target", code=2)
    assert "either --add" in cli("adapt", "base", "--output", "followed", code=2).err
    assert "either --add" in follow("base", "target", "--add", 5, code=2)


def test_a_model_that_counts_positions_from_its_padding_id_keeps_that_id(follow, monkeypatch):
    old_tokenizer = small_bases.save("unigram", "base")
    old_tokenizer.pad_token = "<unk>"  # Its id is 1, as in RoBERTa, and horn's own has 0.
    old_tokenizer.save_pretrained("base")
    config = transformers.XLMRobertaConfig(
        vocab_size=len(old_tokenizer), **MASKED.settings, pad_token_id=1, eos_token_id=3
    )
    transformers.XLMRobertaModel(config).save_pretrained("base")

    summary = follow("base", "horn", *WITH_HARM)
    assert AutoTokenizer.from_pretrained("followed").pad_token_id == 1
    assert transformers.AutoConfig.from_pretrained("followed").pad_token_id == 1
    assert summary["renamed_special_tokens"]["<mask>"] == "<|reserved_0|>"
    assert "is now" in Path("followed/README.md").read_text("utf-8")

    old_tokenizer.pad_token = "<pad>"
    old_tokenizer.save_pretrained("base")
    fidelbpe.train(prose(100), vocab_size=700, special_tokens=["<unk>", "<pad>", "<s>", "</s>", "<mask>"]).save(
        "target"
    )
    monkeypatch.setattr("fidelbpe.weights.layout._fixed_pad_id", lambda _: None)
    assert "other outputs than in the base" in follow("base", "target", *WITH_HARM, output="shifted", code=1)
