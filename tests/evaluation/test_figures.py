"""Every figure of a run on weighted sources, worked out again with the stock `tokenizers` library and plain Python."""

import csv
import json
import math
import re
import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import pytest
import tokenizers

from tests.support import prose, read_jsonl, sample, write

WEIGHTS = {"amh": 1, "tir": 3}
ETHIOPIC = [chr(point) for point in range(0x1200, 0x1380) if unicodedata.category(chr(point)) != "Cn"]
FOLDS = 5
DISCOUNT = 0.75
PSEUDOCOUNT = 0.5
RENYI_ORDER = 2.5
RARE_BELOW = 10


def bits_under_a_model(training_pairs, test_pairs, vocab_size):
    """A bigram model with absolute discounting, which falls back on how frequent each token is."""
    followers = defaultdict(Counter)
    for before, token in training_pairs:
        followers[before][token] += 1
    counts = Counter(token for _, token in training_pairs)

    bits = 0
    for before, token in test_pairs:
        chance = (counts[token] + PSEUDOCOUNT) / (counts.total() + PSEUDOCOUNT * vocab_size)
        seen = followers[before]
        if seen:
            discounted = max(seen[token] - DISCOUNT, 0)
            set_aside = DISCOUNT * len(seen)
            chance = (discounted + set_aside * chance) / seen.total()
        bits -= math.log2(chance)
    return bits


def bigram_bits(lines, vocab_size):
    """With each fifth of the lines under a model of the rest."""
    bits = 0
    for fold in range(FOLDS):
        training_pairs = []
        test_pairs = []
        for number, ids in enumerate(lines):
            pairs = pairwise([None, *ids])
            if number * FOLDS // len(lines) == fold:
                test_pairs += pairs
            else:
                training_pairs += pairs
        bits += bits_under_a_model(training_pairs, test_pairs, vocab_size)
    return bits


def renyi_efficiency(counts, vocab_size):
    shares = [count / counts.total() for count in counts.values()]
    entropy = math.log(sum(share**RENYI_ORDER for share in shares)) / (1 - RENYI_ORDER)
    return entropy / math.log(vocab_size)


def words_in(lines):
    pieces = re.split(r"[\s፡]+", " ".join(lines))
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def figures_of(stock, lines):
    encoded = [encoding.ids for encoding in stock.encode_batch(lines)]
    decoded = stock.decode_batch(encoded)
    counts = Counter(token for ids in encoded for token in ids)
    tokens = counts.total()
    vocab_size = stock.get_vocab_size()
    text = "".join(lines)
    text_bytes = len(text.encode())
    exact_lines = sum(line == given_back for line, given_back in zip(lines, decoded, strict=True))
    partial_tokens = sum(count for token, count in counts.items() if "\ufffd" in stock.decode([token]))
    return {
        "lines": len(lines),
        "bytes": text_bytes,
        "tokens": tokens,
        "reconstruction": exact_lines / len(lines),
        "characters_per_token": len(text) / tokens,
        "bytes_per_token": text_bytes / tokens,
        "tokens_per_word": tokens / len(words_in(lines)),
        "unknown_rate": counts[stock.token_to_id("<unk>")] / tokens,
        "partial_character_share": partial_tokens / tokens,
        "vocabulary_used": len(counts) / vocab_size,
        "renyi_efficiency": renyi_efficiency(counts, vocab_size),
        "bigram_bits_per_byte": bigram_bits(encoded, vocab_size) / text_bytes,
    }


def counts_of(stock, texts):
    counts = Counter(token for encoding in stock.encode_batch(texts) for token in encoding.ids)
    return [counts[token] for token in range(stock.get_vocab_size())]


def vocabulary_figures_of(stock, training_texts):
    size = stock.get_vocab_size()
    ordinary = [token for token in range(size) if token not in stock.get_added_tokens_decoder()]
    counts = counts_of(stock, training_texts)
    spellings = [stock.id_to_token(token) for token in ordinary]
    token_texts = {stock.decode([token]) for token in ordinary}
    return {
        "vocab_size": size,
        "rare_tokens": sum(counts[token] < RARE_BELOW for token in ordinary),
        "ethiopic_coverage": len(token_texts.intersection(ETHIOPIC)) / len(ETHIOPIC),
        "unreachable_tokens": sum(len(stock.model.tokenize(spelling)) > 1 for spelling in spellings),
    }


def texts_of(documents, *, source, split):
    return [row["text"] for row in documents if row["source"] == source and row["split"] == split]


def stock_baseline(training_rows):
    """The stock trainer knows no weights, so it gets each text as many times as its source's weight."""
    weighted_texts = []
    for row in training_rows:
        weighted_texts += [row["text"]] * WEIGHTS[row["source"]]
    specials = ["<pad>", "<unk>", "<s>", "</s>"]
    trainer = tokenizers.ByteLevelBPETokenizer()
    trainer.train_from_iterator(
        weighted_texts, vocab_size=1200, min_frequency=1, show_progress=False, special_tokens=specials
    )
    return tokenizers.Tokenizer.from_str(trainer.to_str())


@pytest.mark.parametrize("recipe", ["phrase", "word"])
def test_every_figure(cli, train, recipe):
    for lang in WEIGHTS:
        write(f"{lang}.txt", [f"{line}። ይጻፉ፦ a@b.example" for line in prose(300, lang=lang)])
    files = {"other.txt": prose(20, seed=7), "eng.txt": sample("eng")}
    for name, lines in files.items():
        write(name, lines)
    sources = [{"name": lang, "path": f"{lang}.txt", "weight": weight} for lang, weight in WEIGHTS.items()]
    evaluate = {"files": "other.txt", "reference": "eng.txt"}
    write("run.json", [json.dumps({"recipe": recipe, "sources": sources, "evaluate": evaluate})])
    outcome = train("run.json")

    cli("prepare", "run.json", "--output", "clean.jsonl")
    documents = read_jsonl("clean.jsonl")
    training_rows = [row for row in documents if row["split"] == "train"]
    training_texts = [row["text"] for row in training_rows]
    amharic = texts_of(documents, source="amh", split="heldout")
    tigrinya = texts_of(documents, source="tir", split="heldout")
    texts = {"all held-out": amharic + tigrinya, "amh held-out": amharic, "tir held-out": tigrinya, **files}

    ours = tokenizers.Tokenizer.from_file(f"{outcome['release']}/tokenizer.json")
    baseline = stock_baseline(training_rows)
    for stock, stated in zip((ours, baseline), outcome["metrics"]["tokenizers"], strict=True):
        vocabulary_figures = {key: value for key, value in stated.items() if key not in ("name", "role", "texts")}
        assert vocabulary_figures == pytest.approx(vocabulary_figures_of(stock, training_texts))

        assert set(stated["texts"]) == set(texts)
        for name, lines in texts.items():
            figures = stated["texts"][name]
            expected = figures_of(stock, lines)
            # What can't be compared exactly is taken out and checked apart.
            assert figures.pop("failures") == []
            if stock is baseline:
                difference = figures.pop("difference")["tokens"]
                our_tokens = figures_of(ours, lines)["tokens"]
                assert difference["estimate"] == pytest.approx(our_tokens / expected["tokens"] - 1)
                assert difference["low"] <= difference["estimate"] <= difference["high"]
            if name in files:
                reference_tokens = figures_of(stock, files["eng.txt"])["tokens"]
                expected["cost_against_reference"] = expected["tokens"] / reference_tokens
            else:  # Held-out lines are shuffled, which puts others in each fifth.
                stated_bits = figures.pop("bigram_bits_per_byte")
                expected_bits = expected.pop("bigram_bits_per_byte")
                assert stated_bits == pytest.approx(expected_bits, rel=0.1)
            assert figures == pytest.approx(expected)

    with Path(outcome["release"], "vocab.tsv").open(encoding="utf-8", newline="") as file:
        listed = [int(row["count"]) for row in csv.DictReader(file, delimiter="\t")]
    assert listed == counts_of(ours, training_texts)
