"""Every figure of a run on weighted sources, worked out again with the stock `tokenizers` library and plain Python."""

import csv
import json
import math
import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import tokenizers

from tests.support import prose, read_jsonl, sample, write

WEIGHTS = {"amh": 1, "tir": 3}
ETHIOPIC = [chr(point) for point in range(0x1200, 0x1380) if unicodedata.category(chr(point)) != "Cn"]


def bigram_bits(lines, size):
    """Absolute discounting by 0.75, with each fifth of the lines under a model of the rest."""
    bits = 0
    for fold in range(5):
        pairs_by_side = {True: [], False: []}
        for number, ids in enumerate(lines):
            pairs_by_side[number * 5 // len(lines) == fold] += zip([None, *ids], ids, strict=False)
        followers = defaultdict(Counter)
        for before, token in pairs_by_side[False]:
            followers[before][token] += 1
        counts = Counter(token for _, token in pairs_by_side[False])
        for before, token in pairs_by_side[True]:
            chance = (counts[token] + 0.5) / (counts.total() + 0.5 * size)
            seen = followers[before]
            if seen:
                chance = (max(seen[token] - 0.75, 0) + 0.75 * len(seen) * chance) / seen.total()
            bits -= math.log2(chance)
    return bits


def figures_of(stock, lines):
    encoded = [encoding.ids for encoding in stock.encode_batch(lines)]
    counts = Counter(token for ids in encoded for token in ids)
    tokens, size, text = counts.total(), stock.get_vocab_size(), "".join(lines)
    words = [word for line in lines for word in re.split(r"[\s፡]+", line) if any(map(str.isalnum, word))]
    return {
        "lines": len(lines),
        "bytes": len(text.encode()),
        "tokens": tokens,
        "reconstruction": sum(map(str.__eq__, stock.decode_batch(encoded), lines)) / len(lines),
        "characters_per_token": len(text) / tokens,
        "bytes_per_token": len(text.encode()) / tokens,
        "tokens_per_word": tokens / len(words),
        "unknown_rate": counts[stock.token_to_id("<unk>")] / tokens,
        "partial_character_share": sum(n for token, n in counts.items() if "\ufffd" in stock.decode([token])) / tokens,
        "vocabulary_used": len(counts) / size,
        "renyi_efficiency": math.log(sum((n / tokens) ** 2.5 for n in counts.values())) / -1.5 / math.log(size),
        "bigram_bits_per_byte": bigram_bits(encoded, size) / len(text.encode()),
    }


def counts_of(stock, texts):
    counts = Counter(token for encoding in stock.encode_batch(texts) for token in encoding.ids)
    return [counts[token] for token in range(stock.get_vocab_size())]


def vocabulary_figures_of(stock, training_texts):
    size = stock.get_vocab_size()
    ordinary = [token for token in range(size) if token not in stock.get_added_tokens_decoder()]
    counts = counts_of(stock, training_texts)
    spellings = [stock.id_to_token(token) for token in ordinary]
    return {
        "vocab_size": size,
        "rare_tokens": sum(counts[token] < 10 for token in ordinary),
        "ethiopic_coverage": len({stock.decode([token]) for token in ordinary} & set(ETHIOPIC)) / len(ETHIOPIC),
        "unreachable_tokens": sum(len(stock.model.tokenize(spelling)) > 1 for spelling in spellings),
    }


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
    training = [row for row in documents if row["split"] == "train"]
    training_texts = [row["text"] for row in training]
    held_out = {
        f"{lang} held-out": [row["text"] for row in documents if (row["source"], row["split"]) == (lang, "heldout")]
        for lang in WEIGHTS
    }
    texts = {"all held-out": [*held_out["amh held-out"], *held_out["tir held-out"]], **held_out, **files}

    ours = tokenizers.Tokenizer.from_file(f"{outcome['release']}/tokenizer.json")
    trainer = tokenizers.ByteLevelBPETokenizer()
    weighted_texts = [row["text"] for row in training for _ in range(WEIGHTS[row["source"]])]
    specials = ["<pad>", "<unk>", "<s>", "</s>"]
    trainer.train_from_iterator(weighted_texts, 1200, min_frequency=1, show_progress=False, special_tokens=specials)
    baseline = tokenizers.Tokenizer.from_str(trainer.to_str())

    for stock, stated in zip((ours, baseline), outcome["metrics"]["tokenizers"], strict=True):
        assert set(stated["texts"]) == set(texts)
        whole = {key: value for key, value in stated.items() if key not in ("name", "role", "texts")}
        assert whole == pytest.approx(vocabulary_figures_of(stock, training_texts))
        for name, lines in texts.items():
            figures = stated["texts"][name]
            expected = figures_of(stock, lines)
            assert figures.pop("failures") == []
            if stock is baseline:
                difference = figures.pop("difference")["tokens"]
                assert difference["estimate"] == pytest.approx(
                    figures_of(ours, lines)["tokens"] / expected["tokens"] - 1
                )
                assert difference["low"] <= difference["estimate"] <= difference["high"]
            if name in files:
                expected["cost_against_reference"] = expected["tokens"] / figures_of(stock, files["eng.txt"])["tokens"]
            else:  # Held-out lines are shuffled, which puts others in each fifth.
                assert figures.pop("bigram_bits_per_byte") == pytest.approx(
                    expected.pop("bigram_bits_per_byte"), rel=0.1
                )
            assert figures == pytest.approx(expected)

    with Path(outcome["release"], "vocab.tsv").open(encoding="utf-8", newline="") as file:
        listed = [int(row["count"]) for row in csv.DictReader(file, delimiter="\t")]
    assert listed == counts_of(ours, training_texts)
