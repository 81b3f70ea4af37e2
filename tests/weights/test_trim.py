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
from tests.weights.flags import WITH_HARM, WITHOUT_CALIBRATION
from tests.weights.small_models import MASKED, TIED, ids_in_base

pytestmark = needs.torch
LINES = prose(12, lang="eng")
# A byte-level base can't do without its 256 bytes and its special tokens.
SPECIAL_TOKENS = 5
FEWEST_TOKENS = 256 + SPECIAL_TOKENS


@pytest.fixture
def trim(cli):
    """Trim the model in the folder `base`, to LINES unless `data` names a file."""

    def call(*arguments, data=None, output="trimmed", code=0):
        data = data or write("english.txt", LINES)
        result = cli("trim", "base", "--data", data, "--output", output, "--no-server", "--json", *arguments, code=code)
        return result.err if code else json.loads(result.out)

    return call


@pytest.mark.parametrize("family", small_bases.FAMILIES)
def test_the_corpus_keeps_its_tokens_and_nothing_in_its_script_becomes_unknown(trim, family):
    old = TIED._replace(family=family).save("base")
    summary = trim()["model"]
    new = AutoTokenizer.from_pretrained("trimmed")
    assert summary["vocab_size"] == len(new)
    assert summary["removed"] == len(old) - len(new)
    assert "French" in summary["worse_on"]
    assert len(new) < 0.9 * len(old)
    assert new.all_special_tokens == old.all_special_tokens
    assert [new.tokenize(line) for line in LINES] == [old.tokenize(line) for line in LINES]
    stock = tokenizers.Tokenizer.from_file("trimmed/tokenizer.json")
    assert stock.encode(LINES[0]).ids == new.encode(LINES[0])

    kept_ids = ids_in_base(new, old)
    assert TIED.rows("trimmed").equal(TIED.rows("base")[kept_ids])

    cap = len(new) - 30
    capped = trim("--set", f"trim.keep={cap}", *WITH_HARM, output="capped")
    assert capped["model"]["vocab_size"] == cap
    assert capped["stages"]["dedupe"]["cached"]
    for tokenizer in (new, AutoTokenizer.from_pretrained("capped")):
        for line in sample("eng"):
            assert tokenizer.decode(tokenizer.encode(line)) == old.decode(old.encode(line))


def test_a_capped_bpe_has_no_token_that_its_merges_cannot_reach(trim):
    TIED.save("base")
    trim("--set", "trim.keep=300", *WITH_HARM)
    stock = tokenizers.Tokenizer.from_file("trimmed/tokenizer.json")
    ordinary = [token for token, token_id in stock.get_vocab().items() if token_id >= SPECIAL_TOKENS]
    assert len(ordinary) == 300 - SPECIAL_TOKENS
    unreachable = [token for token in ordinary if len(stock.model.tokenize(token)) != 1]
    assert unreachable == []


def test_a_cap_that_does_harm_or_cannot_be_met_is_refused(trim):
    TIED.save("base")
    error = trim("--set", "trim.keep=200", code=2)
    assert f"and letters alone are {FEWEST_TOKENS} tokens" in error

    error = trim("--set", f"trim.keep={FEWEST_TOKENS}", code=1)
    assert "on english.txt, bits per byte go from" in error
    assert "--set gates.no_harm=false" in error
    assert not list(Path().glob("*trimmed*"))


def test_special_tokens_at_the_end_move_in_every_file(trim):
    old = MASKED.save("base")
    old.add_special_tokens({"pad_token": "<filler>", "cls_token": "<first>", "sep_token": "<last>"})
    old.backend_tokenizer.post_processor = tokenizers.processors.BertProcessing(
        ("<last>", old.sep_token_id), ("<first>", old.cls_token_id)
    )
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
    new_tokens = new.convert_ids_to_tokens(new.encode(LINES[0]))
    old_tokens = old.convert_ids_to_tokens(old.encode(LINES[0]))
    assert new_tokens == old_tokens
    assert new.pad_token_id == len(new) - 3  # It is the first of the three that were added.
    assert MASKED.load("trimmed").config.pad_token_id == new.pad_token_id


def test_raw_spellings_are_kept_and_filtered_documents_are_not(trim):
    old = TIED.save("base")
    corpus_tokens = set(old.tokenize(" ".join(LINES)))

    def count_of_other_tokens(line):
        return len(set(old.tokenize(line)) - corpus_tokens)

    # Only a document that the filter drops for its Russian has this line.
    rare_line = max(sample("eng"), key=count_of_other_tokens)
    filtered_document = " ".join([*RUSSIAN, rare_line])
    # Cleaning turns the no-break space into a plain one.
    raw = LINES[0].replace(" ", "\u00a0", 1)
    data = write("mixed.txt", [raw, *LINES[1:], filtered_document])
    filters = ("--set", "normalize.script=Latin", "--set", "normalize.min_script_share=0.9")

    trim(*filters, *WITHOUT_CALIBRATION, data=data)

    new = AutoTokenizer.from_pretrained("trimmed")
    assert new.tokenize(raw) == old.tokenize(raw)
    assert new.tokenize(LINES[0]) == old.tokenize(LINES[0])
    assert len(new.tokenize(rare_line)) > len(old.tokenize(rare_line))


@pytest.mark.parametrize("family", ["byte-level", "unigram"])
def test_the_words_of_the_chat_template_and_of_the_prompts_stay(trim, family):
    TIED._replace(family=family).save("base")
    system, prompt = sample("eng")[:2]
    write("base/chat_template.jinja", [system + "{% for m in messages %}{{ '\\n' + m.role + m.content }}{% endfor %}"])
    write("base/config_sentence_transformers.json", [json.dumps({"prompts": {"query": prompt}})])

    trim(data=write("russian.txt", RUSSIAN))

    old = AutoTokenizer.from_pretrained("base")
    new = AutoTokenizer.from_pretrained("trimmed")
    chat = old.apply_chat_template([{"role": "user", "content": "a"}], tokenize=False)
    assert new.tokenize(chat) == old.tokenize(chat)
    assert new.tokenize(prompt) == old.tokenize(prompt)
    # safetensors writes a file that only its owner can read.
    assert Path("trimmed/model.safetensors").stat().st_mode == Path("trimmed/config.json").stat().st_mode


def test_a_large_script_does_not_hide_the_loss_in_a_small_one(trim):
    TIED.save("base")
    data = write("mixed.txt", [*prose(300), *prose(40, lang="eng")])
    error = trim("--set", f"trim.keep={FEWEST_TOKENS}", data=data, code=1)
    assert "on mixed.txt, in Latin, bits per byte" in error
    assert "Ethiopic" not in error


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
