import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from transformers import AutoTokenizer

import fidelbpe
from fidelbpe.bpe.count import counts
from fidelbpe.extension import pieces
from fidelbpe.text import string_arrays
from tests.models import small_bases
from tests.support import CASES, MARATHI, RUSSIAN, prose, redone, sample

CHAT = [{"role": "user", "content": "Good morning"}]
OTHER_LANGUAGES = [*sample("eng"), *RUSSIAN, *MARATHI, "ქართული ᏣᎳᎩ ḳ 2016 !!  "]


@pytest.fixture
def base():
    """A stock tokenizer with special tokens after its merges, and a chat template."""
    stock = tokenizers.ByteLevelBPETokenizer()
    stock.train_from_iterator(prose(200, lang="eng") + RUSSIAN * 3, 600, show_progress=False)
    stock.add_special_tokens(["<|start|>", "<|end|>"])
    Path("base").mkdir()
    stock.save("base/tokenizer.json")
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|end|>",
        "model_max_length": 777,
        "chat_template": "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}",
    }
    Path("base/tokenizer_config.json").write_text(json.dumps(config))
    return fidelbpe.load("base")


@pytest.fixture
def extend(cli, corpus):
    return lambda base, **options: cli(
        "extend", base, "--data", corpus, "--add", 500, "--no-server", "--json", **options
    )


def test_extending_keeps_the_base_and_helps_the_new_script(base, extend):
    outcome = json.loads(extend("base").out)
    extended, release = fidelbpe.load(outcome["release"]), Path(outcome["release"])
    assert (outcome["name"], extended.vocab_size) == ("base-extended", base.vocab_size + 500)
    assert extended.backend.stock.get_vocab().items() >= base.backend.stock.get_vocab().items()
    assert extended.encode_batch(OTHER_LANGUAGES) == base.encode_batch(OTHER_LANGUAGES)
    assert len(extended.encode(sample()[0])) < len(base.encode(sample()[0])) / 3
    assert extended.backend.unreachable() == 0

    old, new = AutoTokenizer.from_pretrained("base"), AutoTokenizer.from_pretrained(release)
    assert new.apply_chat_template(CHAT) == old.apply_chat_template(CHAT)
    assert (new.eos_token_id, new.model_max_length) == (old.eos_token_id, 777)
    assert new.encode(sample()[0]) == extended.encode(sample()[0])

    parts = json.loads((release / "new_tokens.json").read_bytes())["old_ids"]
    assert len(parts) == 500
    assert all(b"".join(map(base.backend.token, ids)) == extended.backend.token(int(new)) for new, ids in parts.items())
    assert redone(json.loads(extend("base").out)) == []


@pytest.mark.parametrize("recipe", ["word", "phrase"])
def test_our_own_tokenizers_can_be_extended(extend, recipe):
    base = fidelbpe.train(prose(300, lang="eng"), vocab_size=500, recipe=recipe)
    base.save("ours")
    extended = fidelbpe.load(json.loads(extend("ours").out)["release"])
    assert extended.vocab_size == 1000 and extended.encode_batch(OTHER_LANGUAGES) == base.encode_batch(OTHER_LANGUAGES)


@pytest.mark.parametrize("family", small_bases.FAMILIES)
def test_every_family_keeps_the_same_promises(extend, family):
    old = small_bases.save(family, "base")
    outcome = json.loads(extend("base").out)
    new = AutoTokenizer.from_pretrained(outcome["release"])
    assert len(new) == len(old) + 500 and new.get_vocab().items() >= old.get_vocab().items()
    assert new(small_bases.KNOWN)["input_ids"] == old(small_bases.KNOWN)["input_ids"]
    text = " ".join(prose(20, seed=1))
    assert len(new.encode(text)) < 0.8 * len(text)
    assert not any("\u1200" <= letter <= "\u137f" for letter in _lost(new, text))
    ours, base = outcome["metrics"]["tokenizers"][:2]
    assert (ours["unreachable_tokens"] or 0) <= (base["unreachable_tokens"] or 0)


def _lost(tokenizer, text):
    return set(text) - set(tokenizer.decode(tokenizer.encode(text), skip_special_tokens=True))


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_a_base_with_only_a_sentencepiece_model_gets_one_back(extend, kind):
    Path("base").mkdir()
    with open("base/tokenizer.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(prose(300, lang="eng")),
            model_writer=file,
            model_type=kind,
            vocab_size=420,
            byte_fallback=True,
            normalization_rule_name="identity",
            minloglevel=2,
            hard_vocab_limit=False,
        )
    release = Path(json.loads(extend("base").out)["release"])
    old, new = (sentencepiece.SentencePieceProcessor(f"{folder}/tokenizer.model") for folder in ("base", release))
    assert len(new) == len(old) + 500 and new.encode(sample("eng")) == old.encode(sample("eng"))
    assert new.encode(sample()) == fidelbpe.load(release).encode_batch(sample())


@pytest.mark.parametrize("case", [path.name for path in sorted((CASES / "bases").iterdir()) if path.is_dir()])
def test_what_transformers_reads_from_other_files_is_kept(extend, case):
    shutil.copytree(CASES / "bases" / case, "base")
    old, new = map(AutoTokenizer.from_pretrained, ("base", json.loads(extend("base").out)["release"]))
    assert len(new) == len(old) + 500 and new.get_vocab().items() >= old.get_vocab().items()
    assert (new.special_tokens_map, new.chat_template) == (old.special_tokens_map, old.chat_template)
    assert new(sample("eng"))["input_ids"] == old(sample("eng"))["input_ids"]


def test_what_cannot_be_extended_is_refused_with_the_reason(base, extend):
    tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a")).save("words.json")
    assert "WordLevel model" in extend("words.json", code=2).err
    base.backend.stock.add_special_tokens(["<|notimestamps|>"])
    base.backend.stock.save("whisper.json")
    assert "timestamp" in extend("whisper.json", code=2).err


@pytest.mark.parametrize("rule", [r" ?\p{L}+", r"\p{L}+", r" ?\p{L}{1,3}"])
def test_words_are_counted_as_the_base_would_split_them(rule):
    base, steps = tokenizers.Tokenizer(tokenizers.models.BPE()), tokenizers.pre_tokenizers
    split = steps.Split(tokenizers.Regex(rule), "isolated")
    base.pre_tokenizer = steps.Sequence([split, steps.ByteLevel(add_prefix_space=False, use_regex=False)])
    chunks = counts.count_chunks(string_arrays.as_arrow(sample())).table()
    every = [chunk for chunk, count in chunks.rows() for _ in range(count)]
    expected = Counter(piece for chunk in every for piece, _ in base.pre_tokenizer.pre_tokenize_str(chunk))
    assert dict(pieces.split_chunks(chunks, base, "any").rows()) == expected


def test_the_bases_padding_and_truncation_are_kept(cli, corpus):
    base = fidelbpe.train(prose(200, lang="eng"), vocab_size=400, recipe="gpt2").backend.stock
    base.enable_truncation(16)
    base.enable_padding(length=16)
    base.save("base.json")
    outcome = json.loads(cli("extend", "base.json", "--data", corpus, "--add", 200, "--no-server", "--json").out)
    document = json.loads(Path(outcome["release"], "tokenizer.json").read_bytes())
    assert document["truncation"]["max_length"] == 16 and document["padding"]["strategy"] == {"Fixed": 16}
    assert "merges.txt" not in outcome["metrics"]["left_out"]
    assert len(fidelbpe.load(outcome["release"]).encode(" ".join(prose(5)), allow_special=True)) > 16
