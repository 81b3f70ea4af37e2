import numpy as np
import pytest

from fidelbpe.evaluation import statistics
from tests.support import SAMPLE, prose, sample, write


def said(outcome):
    """The summary, without the terminal's line breaks."""
    return " ".join(outcome["log"].split())


@pytest.mark.parametrize(
    ("documents", "shown", "doubt"),
    [
        (1, "+20.0% (measured on only 1 document)", "measured on only 1 document"),
        (9, "+20.0% (measured on only 9 documents)", "measured on only 9 documents"),
        (10, "+20.0% (+20.0% to +20.0%)", None),
    ],
)
def test_a_difference_on_few_documents_shows_their_number_and_no_interval(documents, shown, doubt):
    document_of_line = np.arange(90) % documents
    difference = statistics.difference(np.full(90, 12), np.full(90, 10), document_of_line)
    assert str(difference) == shown
    assert difference.doubt() == doubt


def test_a_run_says_how_to_measure_each_language_of_an_unlabelled_mixture(train, corpus):
    advice = "'sample' mixes Amharic and Tigrinya, and is measured as a whole."
    assert advice in said(train("--data", SAMPLE, name="mixed"))
    assert advice in said(train("--data", SAMPLE, name="with-a-file", evaluate__files=[str(corpus / "a.txt")]))
    assert "measured as a whole" not in said(train("--data", corpus, name="amharic"))

    advised = said(train("--data", SAMPLE, name="labelled", normalize__detect_language=True))
    assert "measured as a whole" not in advised
    assert "It serves Tigrinya worst" in advised


def test_a_run_that_detects_languages_is_not_told_to(train):
    # Tigrinya is in many of the documents, but has too few of the bytes to be measured by itself.
    articles = [" ".join(prose(30, seed=seed)) for seed in range(60)]
    path = write("skewed.txt", [*articles, *sample("tir")])
    outcome = train("--data", path, normalize__detect_language=True)
    assert outcome["metrics"]["corpus"][0]["languages"]["tir"] > 10
    assert "measured as a whole" not in said(outcome)


def test_what_is_left_beside_a_sources_main_language_is_not_given_its_name(train):
    path = write("mixed.txt", [*prose(400), *prose(200, lang="eng")])
    outcome = train("--data", path, normalize__detect_language=True)
    languages = outcome["metrics"]["text_languages"]
    assert languages == {"mixed.txt in amh held-out": "amh", "mixed.txt in und held-out": "und"}
    assert "in und held-out (Amharic)" not in said(outcome)


def test_text_with_no_label_beside_labelled_text_has_a_plain_name(train):
    units = [f'<tu><tuv xml:lang="am"><seg>{line}</seg></tuv></tu>' for line in prose(200)]
    write("news/labelled.tmx", ["<tmx><body>", *units, "</body></tmx>"])
    write("news/unlabelled.txt", prose(200, lang="tir"))
    metrics = train("--data", "news")["metrics"]
    ours, _stock = metrics["tokenizers"]
    assert "news with no label held-out" in ours["texts"]
    assert metrics["text_languages"] == {"news in amh held-out": "amh"}
