"""`fidelbpe extend`, on a small base of each family and in each layout."""

import json
import re
import shutil
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from transformers import AutoTokenizer

import fidelbpe
from tests.extension import small_bases
from tests.support import CASES, MARATHI, RUSSIAN, prose, redone, sample

ADDED = 500
CHAT = [{"role": "user", "content": "Good morning"}]
OTHER_LANGUAGES = [*sample("eng"), *RUSSIAN, *MARATHI, "ქართული ᏣᎳᎩ ḳ 2016 !!  "]
ETHIOPIC_LETTER = re.compile("[\u1200-\u137f]")
# A known waste. WordPiece gets every character as a continuation too, though BERT makes a word of each of these marks.
CONTINUING_PUNCTUATION = {f"##{mark}" for mark in "፠፡።፣፤፥፦፧፨"}
BASE_CASES = sorted(path.name for path in (CASES / "bases").iterdir() if path.is_dir())


@pytest.fixture
def base():
    """A stock tokenizer with special tokens after its merges, and a chat template."""
    stock = tokenizers.ByteLevelBPETokenizer()
    stock.train_from_iterator(prose(200, lang="eng") + RUSSIAN * 3, vocab_size=600, show_progress=False)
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
    """Run the command. It returns the outcome, or the error if `code` says that one is expected."""

    def call(base, *, add=ADDED, code=0):
        result = cli("extend", base, "--data", corpus, "--add", add, "--no-server", "--json", code=code)
        return result.err if code else json.loads(result.out)

    return call


def test_extending_keeps_the_base_and_helps_the_new_script(base, extend):
    outcome = extend("base")
    release = Path(outcome["release"])
    extended = fidelbpe.load(release)
    amharic = sample()[0]
    assert outcome["name"] == "base-extended"
    assert extended.vocab_size == base.vocab_size + ADDED
    assert extended.backend.stock.get_vocab().items() >= base.backend.stock.get_vocab().items()
    assert extended.encode_batch(OTHER_LANGUAGES) == base.encode_batch(OTHER_LANGUAGES)
    assert len(extended.encode(amharic)) < len(base.encode(amharic)) / 3
    assert extended.backend.unreachable() == 0

    old = AutoTokenizer.from_pretrained("base")
    new = AutoTokenizer.from_pretrained(release)
    assert new.apply_chat_template(CHAT) == old.apply_chat_template(CHAT)
    assert new.eos_token_id == old.eos_token_id
    assert new.model_max_length == 777
    assert new.encode(amharic) == extended.encode(amharic)

    old_ids = json.loads((release / "new_tokens.json").read_bytes())["old_ids"]
    assert len(old_ids) == ADDED
    for new_id, piece_ids in old_ids.items():
        pieces = [base.backend.token(piece_id) for piece_id in piece_ids]
        assert b"".join(pieces) == extended.backend.token(int(new_id))

    assert redone(extend("base")) == []


@pytest.mark.parametrize("recipe", ["word", "phrase"])
def test_our_own_tokenizers_can_be_extended(extend, recipe):
    base = fidelbpe.train(prose(300, lang="eng"), vocab_size=500, recipe=recipe)
    base.save("ours")
    extended = fidelbpe.load(extend("ours")["release"])
    assert extended.vocab_size == 500 + ADDED
    assert extended.encode_batch(OTHER_LANGUAGES) == base.encode_batch(OTHER_LANGUAGES)


@pytest.mark.parametrize("family", small_bases.FAMILIES)
def test_every_family_keeps_the_same_promises(extend, family):
    old = small_bases.save(family, "base")
    outcome = extend("base")
    new = AutoTokenizer.from_pretrained(outcome["release"])
    assert len(new) == len(old) + ADDED
    assert new.get_vocab().items() >= old.get_vocab().items()
    assert new(small_bases.KNOWN_TEXTS)["input_ids"] == old(small_bases.KNOWN_TEXTS)["input_ids"]

    text = " ".join(prose(20, seed=1))
    ids = new.encode(text)
    assert len(ids) < 0.8 * len(text)
    decoded = new.decode(ids, skip_special_tokens=True)
    assert set(ETHIOPIC_LETTER.findall(text)) <= set(decoded)

    new_tokens = new.get_vocab().keys() - old.get_vocab().keys()
    unreachable = {token for token in new_tokens if not _is_reachable(token, new)}
    assert unreachable <= CONTINUING_PUNCTUATION
    # The report counts unreachable tokens for BPE alone, and has None for the other families.
    extension_metrics, base_metrics = outcome["metrics"]["tokenizers"][:2]
    assert extension_metrics["unreachable_tokens"] == base_metrics["unreachable_tokens"]


def _is_reachable(token, tokenizer):
    """Whether the token's own text is encoded as that one token."""
    model = tokenizer.backend_tokenizer.model
    if not isinstance(model, tokenizers.models.WordPiece):
        return [piece.value for piece in model.tokenize(token)] == [token]
    # WordPiece's model can give any of its tokens. It is the splitting rule before it that can rule one out.
    if token.startswith("##"):
        return tokenizer.tokenize("a" + token.removeprefix("##")) == ["a", token]
    return tokenizer.tokenize(token) == [token]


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
    release = extend("base")["release"]
    old = sentencepiece.SentencePieceProcessor("base/tokenizer.model")
    new = sentencepiece.SentencePieceProcessor(f"{release}/tokenizer.model")
    assert len(new) == len(old) + ADDED
    assert new.encode(sample("eng")) == old.encode(sample("eng"))
    assert new.encode(sample()) == fidelbpe.load(release).encode_batch(sample())


@pytest.mark.parametrize("case", BASE_CASES)
def test_what_transformers_reads_from_other_files_is_kept(extend, case):
    shutil.copytree(CASES / "bases" / case, "base")
    old = AutoTokenizer.from_pretrained("base")
    new = AutoTokenizer.from_pretrained(extend("base")["release"])
    assert len(new) == len(old) + ADDED
    assert new.get_vocab().items() >= old.get_vocab().items()
    assert new.special_tokens_map == old.special_tokens_map
    assert new.chat_template == old.chat_template
    assert new(sample("eng"))["input_ids"] == old(sample("eng"))["input_ids"]


def test_what_cannot_be_extended_is_refused_with_the_reason(base, extend):
    word_level = tokenizers.models.WordLevel({"a": 0}, unk_token="a")
    tokenizers.Tokenizer(word_level).save("words.json")
    assert "WordLevel model" in extend("words.json", code=2)

    base.backend.stock.add_special_tokens(["<|notimestamps|>"])
    base.backend.stock.save("whisper.json")
    assert "timestamp" in extend("whisper.json", code=2)


def test_the_bases_padding_and_truncation_are_kept(extend):
    base = fidelbpe.train(prose(200, lang="eng"), vocab_size=400, recipe="gpt2").backend.stock
    base.enable_truncation(16)
    base.enable_padding(length=16)
    base.save("base.json")

    outcome = extend("base.json", add=200)
    document = json.loads(Path(outcome["release"], "tokenizer.json").read_bytes())
    assert document["truncation"]["max_length"] == 16
    assert document["padding"]["strategy"] == {"Fixed": 16}
    assert "merges.txt" not in outcome["metrics"]["left_out"]

    # The file keeps the limits, but our own `encode` doesn't apply them.
    long_text = " ".join(prose(5))
    extended = fidelbpe.load(outcome["release"])
    assert len(extended.encode(long_text, allow_special=True)) > 16
