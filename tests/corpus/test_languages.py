import polars as pl
import pytest

from fidelbpe.corpus.clean import languages
from tests.support import RUSSIAN, read_jsonl, sample, write


def detected(texts):
    return languages.detect(pl.Series(texts)).to_list()


@pytest.mark.parametrize("lang", ["amh", "tir"])
def test_the_samples_languages_are_told_apart(lang):
    answers = detected(sample(lang))
    assert answers.count(lang) >= 0.95 * len(answers)


def test_short_text_and_other_scripts_get_no_language():
    texts = ["", "ና", "2016", *RUSSIAN, *sample("eng")]
    assert set(detected(texts)) == {"und"}


def test_a_mixed_crawl_is_filtered_and_the_rest_is_accounted_for(cli):
    lines = [*sample("amh"), *sample("tir")]
    write("crawl.txt", lines)
    outputs = ("--output", "kept.jsonl", "--rejects", "rejects.jsonl")

    cli("prepare", "--data", "crawl.txt", "--set", "normalize.languages=[tir]", *outputs)

    kept = read_jsonl("kept.jsonl")
    rejects = read_jsonl("rejects.jsonl")
    assert {row["lang"] for row in kept} == {"tir"}
    assert len(kept) >= 0.9 * len(sample("tir"))
    assert len(kept) + len(rejects) == len(lines)


def test_a_crawl_gets_a_tokenizer_for_each_language(train):
    write("crawl.txt", [*sample("amh"), *sample("tir")])
    outcome = train("--data", "crawl.txt", per_language=True, normalize__detect_language=True, vocab_size=700)
    assert {"tokenizer", "tokenizer-amh", "tokenizer-tir"} <= set(outcome["releases"])


def test_words_that_differ_in_tigrinya_are_not_duplicates(cli):
    write("a.txt", ["ሓደ", "ሃደ", "ሓደ"])
    cli("prepare", "--data", "a.txt", "--output", "kept.jsonl")
    assert [row["text"] for row in read_jsonl("kept.jsonl")] == ["ሓደ", "ሃደ"]
