import itertools
from pathlib import Path

import pytest
from sentencepiece import SentencePieceProcessor

import fidelbpe
from tests.support import ROOT, prose, sample, write, write_jsonl

EWE = ["Tsi dza egbe ŋdi.", "Ɖeviwo le agbalẽ xlẽm le suku.", "Míeƒle kɔfi kple tii le asi me."]
FON = ["Jǐ ja égbé zǎnzǎn.", "Vǐ lɛ́ ɖò wema xa wɛ̀ ɖò azɔ̌mɛ̀.", "Mǐ xɔ̀ kafé ɖò axi mɛ̀."]


def test_char_is_reported_as_lossy_with_its_unknown_rate(train, corpus):
    write("eval.txt", ["ቡና ☕"])
    outcome = train("--data", corpus, recipe="char", evaluate__files="eval.txt")
    tokenizer = fidelbpe.load(outcome["release"])
    assert list(tokenizer.backend.specials) == ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"]
    assert tokenizer.encode("☕") == [tokenizer.unk_id]

    ours = outcome["metrics"]["tokenizers"][0]
    assert ours["texts"]["eval.txt"]["unknown_rate"] > 0
    card = Path(outcome["release"], "README.md").read_text("utf-8")
    assert "lossy" in outcome["log"]
    assert "lossy" in card


def test_sentencepiece_shrinks_for_a_small_corpus_and_loads_in_stock(cli, train):
    lines = sample()[:60]
    exchanges = zip(lines[::2], lines[1::2], strict=True)
    write_jsonl("a.jsonl", [{"instruction": question, "response": answer} for question, answer in exchanges])
    outcome = train("--data", "a.jsonl", recipe="sentencepiece", vocab_size=4000)
    stock = SentencePieceProcessor(model_file=f"{outcome['release']}/tokenizer.model")
    assert f"too small for 4,000 tokens, so the vocabulary has {stock.vocab_size():,}" in outcome["log"]
    assert (stock.pad_id(), stock.unk_id(), stock.bos_id(), stock.eos_id()) == (0, 1, 2, 3)
    vocab_file = Path(outcome["release"], "tokenizer.vocab").read_bytes()
    assert len(vocab_file.splitlines()) == stock.vocab_size()

    ours = fidelbpe.load(outcome["release"])
    text = lines[0]
    ids = ours.encode(text)
    assert ids == stock.encode(text)
    assert "".join(ours.decode_stream(ids)) == text
    _, last_token_end = ours.offsets(text)[-1]
    assert last_token_end == len(text)
    assert "Chars/token" in cli("evaluate", outcome["release"], "--data", "a.jsonl").out


def test_sentencepiece_skips_no_long_line_and_keeps_its_settings():
    texts = [" ".join(prose(200)) + " ጇ 2016 2016"]
    tokenizer = fidelbpe.train(texts, vocab_size=900, recipe="sentencepiece", max_piece_length=3, byte_fallback=True)
    assert "ጇ" in tokenizer.tokens("ጇ")
    assert tokenizer.tokens("2016")[-4:] == ["2", "0", "1", "6"]
    tokens = tokenizer.tokens(sample()[0])
    assert max(len(token) for token in tokens) == 3
    assert tokenizer.decode(tokenizer.encode("ቡና  ☕")) == "ቡና  ☕"


@pytest.mark.parametrize("recipe", ["char", "word"])
def test_one_config_gives_a_tokenizer_for_each_language_and_a_joint_one(train, recipe):
    for lang, lines in {"ewe": EWE, "fon": FON}.items():
        numbered = [f"{number} {line}" for number, line in itertools.product(range(30), lines)]
        write(f"data/{lang}-sentences.txt", numbered)
    outcome = train(ROOT / "configs/gbe.yaml", recipe=recipe, vocab_size=320, dedupe__remove="exact")
    assert list(outcome["releases"]) == ["gbe-ewe", "gbe-fon", "gbe"]
    assert outcome["stages"]["ingest"]["tasks"] == 2

    figures = {measured["name"]: measured["texts"] for measured in outcome["metrics"]["tokenizers"]}

    def tokens(name, *, lang):
        return figures[name][f"{lang} held-out"]["tokens"]

    assert tokens("gbe-ewe", lang="ewe") < tokens("gbe-fon", lang="ewe")
    assert tokens("gbe-fon", lang="fon") < tokens("gbe-ewe", lang="fon")
