"""`fidelbpe trim`, on a tiny random model with a tokenizer of each family."""

import json
from pathlib import Path

import pytest
import tokenizers
import transformers
from transformers import AutoTokenizer

from tests import needs
from tests.extension import small_bases
from tests.support import RUSSIAN, prose, sample, write
from tests.weights.small_models import MASKED, TIED

pytestmark = needs.torch
LINES = prose(12, lang="eng")
WITH_HARM = ("--set", "gates.no_harm=false")


@pytest.fixture
def trim(cli):
    def call(*arguments, output="trimmed", code=0):
        data = write("english.txt", LINES)
        result = cli("trim", "base", "--data", data, "--output", output, "--no-server", "--json", *arguments, code=code)
        return result.err if code else json.loads(result.out)

    return call


@pytest.mark.parametrize("family", small_bases.FAMILIES)
def test_the_corpus_keeps_its_tokens_and_nothing_in_its_script_becomes_unknown(trim, family):
    old = TIED._replace(family=family).save("base")
    summary = trim()["model"]
    new = AutoTokenizer.from_pretrained("trimmed")
    assert summary["vocab_size"] == len(new) == len(old) - summary["removed"] < 0.9 * len(old)
    assert [new.tokenize(line) for line in LINES] == [old.tokenize(line) for line in LINES]
    assert tokenizers.Tokenizer.from_file("trimmed/tokenizer.json").encode(LINES[0]).ids == new.encode(LINES[0])
    assert new.all_special_tokens == old.all_special_tokens and "French" in summary["worse_on"]

    kept_ids = old.convert_tokens_to_ids(new.convert_ids_to_tokens(range(len(new))))
    old_rows, new_rows = (TIED.load(folder).get_input_embeddings().weight for folder in ("base", "trimmed"))
    assert new_rows.equal(old_rows[kept_ids])

    capped = trim("--set", f"trim.keep={len(new) - 30}", *WITH_HARM, output="capped")
    assert capped["model"]["vocab_size"] == len(new) - 30 and capped["stages"]["dedupe"]["cached"]
    for tokenizer in (new, AutoTokenizer.from_pretrained("capped")):
        for line in sample("eng"):
            assert tokenizer.decode(tokenizer.encode(line)) == old.decode(old.encode(line))


def test_a_capped_bpe_has_no_token_that_its_merges_cannot_reach(trim):
    TIED.save("base")
    trim("--set", "trim.keep=300", *WITH_HARM)
    stock = tokenizers.Tokenizer.from_file("trimmed/tokenizer.json")
    ordinary = [token for token, token_id in stock.get_vocab().items() if token_id > 4]
    assert len(ordinary) == 295 and all(len(stock.model.tokenize(token)) == 1 for token in ordinary)


def test_a_cap_that_does_harm_or_cannot_be_met_is_refused(trim):
    TIED.save("base")
    assert "and letters alone are 261 tokens" in trim("--set", "trim.keep=200", code=2)
    error = trim("--set", "trim.keep=261", code=1)
    assert "on english.txt, bits per byte go from" in error and "--set gates.no_harm=false" in error
    assert not list(Path().glob("*trimmed*"))


def test_special_tokens_at_the_end_move_in_every_file(trim):
    old = MASKED.save("base")
    old.add_special_tokens({"pad_token": "<filler>", "cls_token": "<first>", "sep_token": "<last>"})
    around = [(token, old.convert_tokens_to_ids(token)) for token in ("<last>", "<first>")]
    old.backend_tokenizer.post_processor = tokenizers.processors.BertProcessing(*around)
    old.save_pretrained("base")
    # As older versions of transformers write it.
    config = json.loads(Path("base/tokenizer_config.json").read_bytes())
    config["added_tokens_decoder"] = {
        number: {"content": str(token), "special": True} for number, token in old.added_tokens_decoder.items()
    }
    Path("base/tokenizer_config.json").write_text(json.dumps(config))
    model = MASKED.load("base")
    model.resize_token_embeddings(len(old))
    model.config.pad_token_id = old.pad_token_id
    model.save_pretrained("base")

    trim()
    new = AutoTokenizer.from_pretrained("trimmed")
    assert new.convert_ids_to_tokens(new.encode(LINES[0])) == old.convert_ids_to_tokens(old.encode(LINES[0]))
    assert MASKED.load("trimmed").config.pad_token_id == new.pad_token_id == len(new) - 3


def test_raw_spellings_are_kept_and_filtered_documents_are_not(cli):
    old = TIED.save("base")
    others = max(sample("eng"), key=lambda line: len(set(old.tokenize(line)) - set(old.tokenize(" ".join(LINES)))))
    raw = LINES[0].replace(" ", "\u00a0", 1)
    data = write("mixed.txt", [raw, *LINES[1:], f"{' '.join(RUSSIAN)} {others}"])
    filters = ("--set", "normalize.script=Latin", "--set", "normalize.min_script_share=0.9")
    cli(
        "trim", "base", "--data", data, "--output", "trimmed", "--no-server", *filters, "--set", "adapt.calibrate=false"
    )
    new = AutoTokenizer.from_pretrained("trimmed")
    assert new.tokenize(raw) == old.tokenize(raw) and new.tokenize(LINES[0]) == old.tokenize(LINES[0])
    assert len(new.tokenize(others)) > len(old.tokenize(others))


@pytest.mark.parametrize("family", ["byte-level", "unigram"])
def test_the_words_of_the_chat_template_and_of_the_prompts_stay(cli, family):
    TIED._replace(family=family).save("base")
    system, prompt = sample("eng")[:2]
    write("base/chat_template.jinja", [system + "{% for m in messages %}{{ '\\n' + m.role + m.content }}{% endfor %}"])
    write("base/config_sentence_transformers.json", [json.dumps({"prompts": {"query": prompt}})])
    cli("trim", "base", "--data", write("russian.txt", RUSSIAN), "--output", "trimmed", "--no-server")
    old, new = (AutoTokenizer.from_pretrained(folder) for folder in ("base", "trimmed"))
    chat = old.apply_chat_template([{"role": "user", "content": "a"}], tokenize=False)
    assert new.tokenize(chat) == old.tokenize(chat) and new.tokenize(prompt) == old.tokenize(prompt)
    assert Path("trimmed/model.safetensors").stat().st_mode == Path("trimmed/config.json").stat().st_mode


def test_a_large_script_does_not_hide_the_loss_in_a_small_one(cli):
    TIED.save("base")
    data = write("mixed.txt", [*prose(300), *prose(40, lang="eng")])
    error = cli(
        "trim", "base", "--data", data, "--output", "trimmed", "--no-server", "--set", "trim.keep=261", code=1
    ).err
    assert "on mixed.txt, in Latin, bits per byte" in error and "Ethiopic" not in error


def test_a_model_of_speech_is_refused(trim):
    old = small_bases.save("byte-level", "base")
    sizes = {
        "d_model": 8,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_attention_heads": 1,
        "decoder_attention_heads": 1,
    }
    config = transformers.WhisperConfig(vocab_size=len(old), pad_token_id=0, **sizes)
    transformers.WhisperForConditionalGeneration(config).save_pretrained("base")
    assert "reads sound or images" in trim(code=2)
