from collections import Counter

import polars as pl
import pytest

from fidelbpe.corpus.clean import languages
from tests.support import RUSSIAN, read_jsonl, sample, write


@pytest.mark.parametrize("lang", ["amh", "tir"])
def test_the_samples_languages_are_told_apart(lang):
    found = Counter(languages.detect(pl.Series(sample(lang))))
    assert found[lang] >= 0.95 * found.total()


def test_short_text_and_other_scripts_get_no_language():
    assert set(languages.detect(pl.Series(["", "ና", "2016", *RUSSIAN, *sample("eng")]))) == {"und"}


def test_a_mixed_crawl_is_filtered_and_the_rest_is_accounted_for(cli):
    write("crawl.txt", [*sample("amh"), *sample("tir")])
    options = ("--set", "normalize.languages=[tir]", "--output", "kept.jsonl", "--rejects", "rejects.jsonl")
    cli("prepare", "--data", "crawl.txt", *options)
    kept = read_jsonl("kept.jsonl")
    assert {row["lang"] for row in kept} == {"tir"} and len(kept) >= 0.9 * len(sample("tir"))
    assert len(kept) + len(read_jsonl("rejects.jsonl")) == len(sample("amh")) + len(sample("tir"))


def test_a_crawl_gets_a_tokenizer_for_each_language(train):
    write("crawl.txt", [*sample("amh"), *sample("tir")])
    outcome = train("--data", "crawl.txt", per_language=True, normalize__detect_language=True, vocab_size=700)
    assert {"tokenizer", "tokenizer-amh", "tokenizer-tir"} <= set(outcome["releases"])


def test_words_that_differ_in_tigrinya_are_not_duplicates(cli):
    cli("prepare", "--data", write("a.txt", ["ሓደ", "ሃደ", "ሓደ"]), "--output", "kept.jsonl")
    assert [row["text"] for row in read_jsonl("kept.jsonl")] == ["ሓደ", "ሃደ"]
