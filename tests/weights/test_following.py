"""`fidelbpe adapt --to`: a model follows a release that grew from its tokenizer, or any other tokenizer."""

import json
from pathlib import Path

import pytest
import transformers
from transformers import AutoTokenizer

import fidelbpe
from tests import needs
from tests.extension import small_bases
from tests.support import HOME, prose, write
from tests.weights.flags import WITH_HARM
from tests.weights.small_models import KINDS, MASKED, TIED

pytestmark = needs.torch
TEXT = "ሰላም ለዓለም። Good morning, 2016!"


@pytest.fixture
def follow(cli, with_short_fits):
    def call(base, tokenizer, *arguments, output="followed", code=0):
        command = ("adapt", base, "--to", tokenizer, "--output", output, "--no-server", "--json")
        result = cli(*command, *arguments, code=code)
        return result.err if code else json.loads(result.out)["model"]

    return call


def test_a_model_follows_its_tokenizer_through_steps_of_growth(cli, train, corpus, follow):
    size = 1200
    step = 20
    train("--data", corpus, vocab_size=size, train__grow=step)
    cli("export", HOME, "base")
    config = transformers.AutoConfig.for_model(TIED.architecture, vocab_size=size, **TIED.settings, eos_token_id=3)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained("base")
    write("base/chat_template.jinja", ["{{ messages[0].content }}</s>"])

    write(corpus / "week 1.txt", prose(200, seed=11))
    train("--data", corpus, vocab_size=size, train__grow=step)
    in_one_step = follow("base", HOME, output="one step")
    assert in_one_step["method"] == "mean of pieces"

    write(corpus / "week 2.txt", prose(200, seed=12))
    train("--data", corpus, vocab_size=size, train__grow=step)
    in_two_steps = follow("one step", HOME, "--data", corpus, output="two steps")
    assert in_two_steps["added"] == step
    assert "calibrated" in in_two_steps["bits_per_byte"]
    assert TIED.rows("two steps")[: size + step].equal(TIED.rows("one step"))

    at_once = follow("base", HOME, output="at once")
    assert at_once["added"] == 2 * step

    base_rows = TIED.rows("base")
    lines = prose(30, seed=12)
    expected_ids = fidelbpe.load(HOME).encode_batch(lines)
    for folder in ("two steps", "at once"):
        tokenizer = AutoTokenizer.from_pretrained(folder)
        assert [tokenizer.encode(line) for line in lines] == expected_ids
        assert tokenizer.chat_template == "{{ messages[0].content }}</s>\n"
        rows = TIED.rows(folder)
        assert len(rows) == size + 2 * step
        assert rows[:size].equal(base_rows)

    last_id = size + 2 * step - 1
    new_tokens = json.loads(Path("at once/new_tokens.json").read_bytes())
    piece_ids = new_tokens["old_ids"][str(last_id)]
    mean_of_pieces = base_rows[piece_ids].mean(dim=0)
    assert TIED.rows("at once")[last_id].allclose(mean_of_pieces)


@pytest.mark.parametrize("kind", KINDS)
def test_a_token_that_both_have_keeps_its_row_under_its_new_id(follow, kind):
    small_model = KINDS[kind]
    old_tokenizer = small_model.save("base")
    target = fidelbpe.train(prose(300) + prose(100, lang="eng"), vocab_size=1100, reserved_tokens=2)
    target.save("target")
    summary = follow("base", "target", *WITH_HARM)

    tokenizer = AutoTokenizer.from_pretrained("followed")
    assert tokenizer.encode(TEXT, add_special_tokens=False) == target.encode(TEXT)
    assert 0 < summary["added"] < 1100
    assert "English" in summary["worse_on"]

    old_rows = small_model.rows("base")
    rows = small_model.rows("followed")
    assert len(rows) >= 1100
    # The families mark the start of a word in different ways, so the base's "the" is taken from after another word.
    old_id = old_tokenizer.encode("a the", add_special_tokens=False)[-1]
    [new_id] = target.encode(" the")
    assert old_id != new_id
    assert rows[new_id].equal(old_rows[old_id])
    assert rows[tokenizer.mask_token_id].equal(old_rows[old_tokenizer.mask_token_id])


def test_special_tokens_the_chat_template_and_both_configs_follow(follow):
    old_tokenizer = TIED.save("base")
    old_tokenizer.add_special_tokens({"eos_token": "<|end|>", "additional_special_tokens": ["<|user|>", "<|im_end|>"]})
    old_tokenizer.chat_template = "{% for m in messages %}<|user|>{{ m.content }}<|im_end|>{{ eos_token }}{% endfor %}"
    old_tokenizer.save_pretrained("base")
    model = TIED.load("base")
    model.resize_token_embeddings(len(old_tokenizer))
    model.config.eos_token_id = old_tokenizer.eos_token_id
    model.generation_config.eos_token_id = old_tokenizer.convert_tokens_to_ids(["<|end|>", "<|im_end|>"])
    model.save_pretrained("base")

    error = follow("base", "horn", code=1)
    assert "on Chinese, bits per byte go from" in error
    assert "--set gates.no_harm=false" in error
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
    assert len(ids) == 3
    assert ids[1:] == [im_end, horn.eos_id]
    assert TIED.rows("followed")[ids].equal(TIED.rows("base")[old_ids])


def test_a_model_keeps_the_tokens_around_its_texts(follow):
    old_tokenizer = MASKED.save("base")
    follow("base", "horn", *WITH_HARM)
    tokenizer = AutoTokenizer.from_pretrained("followed")
    horn = fidelbpe.load("horn")
    assert tokenizer.encode(TEXT) == horn.encode(TEXT, bos=True, eos=True)
    pair = tokenizer.backend_tokenizer.encode("a", "b")
    old_pair = old_tokenizer.backend_tokenizer.encode("a", "b")
    assert pair.type_ids == old_pair.type_ids


def test_a_tokenizer_with_no_room_for_the_models_special_tokens_is_refused(follow, trained):
    MASKED.save("base")
    trained["word"].save("target")
    assert "lacks: <mask>. " in follow("base", "target", code=2)


def test_one_of_add_and_to_is_needed_and_both_are_refused(cli, follow):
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

    # If the layout overlooked this need, the padding id would move, and the check of the result must notice.
    old_tokenizer.pad_token = "<pad>"
    old_tokenizer.save_pretrained("base")
    target = fidelbpe.train(prose(100), vocab_size=700, special_tokens=["<unk>", "<pad>", "<s>", "</s>", "<mask>"])
    target.save("target")
    monkeypatch.setattr("fidelbpe.weights.layout._fixed_pad_id", lambda _: None)
    error = follow("base", "target", *WITH_HARM, output="shifted", code=1)
    assert "other outputs than in the base" in error
