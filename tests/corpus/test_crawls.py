"""configs/crawl.yaml: junk goes, frames go, and a page's own text stays."""

import json
import random
import re
from functools import partial

import polars as pl
import pytest

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus.clean import languages, normalization, quality
from fidelbpe.corpus.dedupe import recurring_lines
from tests.support import ROOT, SAMPLE, kill_at_write, prose, read_jsonl, redone, sample, write_jsonl

CRAWL = ROOT / "configs/crawl.yaml"
PREPARE = ("prepare", CRAWL, "--data", "crawl.jsonl", "--output", "clean.jsonl")
SAMPLE_WORDS = sorted(set(re.findall("[ሀ-ፚ]{2,}", " ".join(sample()))))
LETTERS = [chr(point) for point in range(0x1200, 0x1358) if chr(point).isalpha()]
MENU = "መነሻ | ዜና | ስፖርት | ስለ እኛ"


def page(seed, lang="amh"):
    return "\n".join(f"{line}።" for line in prose(4, seed=seed, lang=lang))


def framed(seed):
    return f"{MENU}\n{seed} አስተያየቶች\n{page(seed)}\n© {2000 + seed} ሁሉም መብቶች በሕግ የተጠበቁ ናቸው።"


def words(chance, count):
    return chance.sample(SAMPLE_WORDS, count)


def any_page(chance):
    return page(seed=chance.random())


def noisy_page(chance, *, share, characters):
    """A page in which one of the characters follows that share of the letters."""
    noisy = ""
    for letter in any_page(chance):
        noisy += letter
        if chance.random() < share:
            noisy += chance.choice(characters)
    return noisy


def misread_page(chance, encoding):
    return any_page(chance).encode().decode(encoding, "replace")


def made_up_words(chance):
    made_up = []
    for _ in range(80):
        word = "".join(chance.choices(LETTERS, k=4))
        ending = chance.choice(["", "", "።"])
        made_up.append(word + ending)
    return " ".join(made_up)


def numbered_links(chance):
    return "\n".join(f"1. {word}" for word in words(chance, 9))


def one_line_many_times(chance):
    line = " ".join(words(chance, 9))
    return f"{line}።\n" * 6


def spam(chance):
    phrases = [" ".join(words(chance, 2)) for _ in range(12)]
    return "። ".join(chance.choices(phrases, k=35))


def figures(chance):
    return "\n".join(f"{word} 1,204 88.5 7,310" for word in words(chance, 20))


# For each kind: how the reason to drop it starts, and a function that makes a text of it.
JUNK = {
    "menu in lines": ("menu or list", lambda chance: "\n".join(words(chance, 25))),
    "menu in a row": ("menu or list", lambda chance: " | ".join(words(chance, 25))),
    "menu with no marks": ("no sentences", lambda chance: " ".join(words(chance, 30))),
    "numbered links": ("menu or list", numbered_links),
    "tags": ("menu or list", lambda chance: "፣ ".join(words(chance, 25))),
    "one line many times": ("repeated text", one_line_many_times),
    "spam": ("keyword spam", spam),
    "word salad": ("no sentences", lambda chance: " ".join(words(chance, 100))),
    "random letters": ("random letters", made_up_words),
    "stray marks": ("bad scan", partial(noisy_page, share=0.1, characters="1lI#^~")),
    "spaced letters": ("bad scan", partial(noisy_page, share=0.7, characters=" ")),
    "stray punctuation": ("bad scan", partial(noisy_page, share=0.25, characters=".,'-")),
    "read as cp1252": ("wrong encoding", partial(misread_page, encoding="cp1252")),
    "read as Mac Roman": ("wrong encoding", partial(misread_page, encoding="mac_roman")),
    "figures": ("not prose", figures),
}


def reasons(texts, lang=None):
    """Why each text would be dropped, or None."""
    clean, _ = normalization.normalize(pl.Series(texts), Normalize())
    stated_langs = pl.Series([lang] * len(texts), dtype=pl.String)
    findings = quality.findings(clean, stated_langs=stated_langs)
    return findings["reason"].to_list()


@pytest.mark.parametrize("kind", JUNK)
def test_each_kind_of_junk_gets_its_reason(kind):
    expected, make = JUNK[kind]
    found = reasons([make(random.Random(seed)) for seed in range(10)])
    assert len(found) == 10
    for reason in found:
        assert reason is not None
        assert reason.startswith(expected)


def test_prose_stays_however_it_is_written():
    text = page(1)
    long_menu = "\n".join(words(random.Random(0), 80))
    chinese = (
        "今天早上下雨了，孩子们在学校里读书。我们买了咖啡和茶，然后一起回家吃饭。这个词大家都知道，没有人觉得奇怪。"
    )
    with_commas_for_full_stops = " ".join(sample()[:60]).replace("።", "፣፣")
    texts = [
        text,
        text.replace(" ", "፡"),
        text.replace(" ", ":"),
        f"{long_menu}\n{text}",
        chinese,
        "ሰላም",
        " ".join(sample("eng")),
        " ".join(sample("tir")),
        with_commas_for_full_stops,
    ]
    assert reasons(texts) == [None] * len(texts)


def test_a_language_with_no_word_list_is_junk_only_if_nobody_has_named_it():
    text = made_up_words(random.Random(0))
    assert reasons([text], lang="sgw") == [None]
    assert reasons([text]) != [None]
    assert reasons([text], lang="am") == reasons([text])


def test_the_detector_can_answer_none_of_these():
    # The letters from ጘ to ጟ would make the detector answer Blin.
    letters = [letter for letter in LETTERS if not "ጘ" <= letter <= "ጟ"]
    other_words = ["".join(random.Random(seed).choices(letters, k=4)) for seed in range(60)]
    texts = pl.Series([" ".join(other_words), page(1), page(1, "tir")])
    assert languages.detect(texts).to_list() == ["und", "amh", "tir"]


def without_recurring(texts, least_spread=5):
    texts = pl.Series(texts)
    counts = recurring_lines.counted(recurring_lines.lines_of(texts))
    return recurring_lines.removed(texts, counts, least_spread=least_spread).to_list()


def test_a_line_goes_once_enough_documents_have_it_whatever_its_numbers():
    with_frames = [framed(seed) for seed in range(5)]
    without_frames = [page(seed) for seed in range(5)]
    assert without_recurring(with_frames[:4]) == with_frames[:4]
    assert without_recurring(with_frames) == without_frames
    assert without_recurring(with_frames[:3], least_spread=3) == without_frames[:3]


def test_a_page_that_was_copied_many_times_keeps_its_own_text():
    texts = [framed(0)] * 8 + [framed(seed) for seed in range(1, 30)]
    assert without_recurring(texts)[:8] == [page(0)] * 8
    assert without_recurring([MENU] * 9) == [MENU] * 9


def test_an_article_that_is_reposted_with_a_byline_or_carried_by_other_pages_is_not_lost():
    article = f"{page(90)}\n{page(91)}"
    bylines = [" ".join(words(random.Random(seed), 6)) for seed in range(6)]
    reposts = [f"{MENU}\n{article}\nምንጭ፦ {byline}" for byline in bylines]
    other_pages = [framed(seed) for seed in range(20)]
    kept = without_recurring(reposts + other_pages)
    for number in range(len(reposts)):
        assert kept[number].startswith(article)

    carriers = [f"{page(seed)}\n{article}" for seed in range(6)]
    kept = without_recurring(carriers)
    assert sum(article in text for text in kept) == 1


def test_verse_and_tables_lose_only_their_frames():
    verses = ["\n".join(words(random.Random(seed), 15)) + f"\n| {seed} | 4.5 |" for seed in range(6)]
    footer = prose(1)[0]
    assert without_recurring([f"{MENU}\n{verse}\n{footer}" for verse in verses]) == verses


def test_a_page_is_labelled_and_judged_without_its_frame(cli):
    english_frame = "\n".join(sample("eng")[:12] + [MENU] * 30)
    amharic_frame = "\n".join(prose(5, seed=99))
    texts = [f"{english_frame}\n{page(seed)}" for seed in range(6)]
    texts += [f"{amharic_frame}\n{page(seed, lang)}" for lang in ("tir", "eng") for seed in range(4)]
    write_jsonl("crawl.jsonl", [{"text": text} for text in texts])
    cli(*PREPARE)
    assert [row["lang"] for row in read_jsonl("clean.jsonl")] == ["amh"] * 6 + ["tir"] * 4


def test_a_paragraph_that_many_pages_carry_stays_in_one():
    paragraph = " ".join(prose(5, seed=99))
    kept = without_recurring([f"{page(seed)}\n\n{paragraph}" for seed in range(8)])
    assert sum(paragraph in text for text in kept) == 1
    assert all(text.startswith(page(seed)) for seed, text in enumerate(kept))


FRAMED_PAGES = 40
JUNK_PAGES = 2 * len(JUNK)


@pytest.fixture
def crawl():
    """Write crawl.jsonl, and return the texts that should be left of it."""
    framed_pages = [framed(seed) for seed in range(FRAMED_PAGES)]
    tigrinya = page(0, "tir")
    english = " ".join(sample("eng"))
    junk = []
    for kind, (_, make) in JUNK.items():
        junk += [make(random.Random(f"{kind} {seed}")) for seed in range(2)]
    write_jsonl("crawl.jsonl", [{"text": text} for text in [*framed_pages, tigrinya, english, *junk]])

    own_texts = [page(seed) for seed in range(FRAMED_PAGES)]
    clean, _ = normalization.normalize(pl.Series([*own_texts, tigrinya]), Normalize())
    return clean.to_list()


def test_the_config_leaves_the_pages_own_text_and_explains_each_drop(cli, crawl):
    done = cli(*PREPARE, "--rejects", "rejects.jsonl", "--json")
    assert [row["text"] for row in read_jsonl("clean.jsonl")] == crawl
    [audit] = json.loads(done.out)["corpus"]
    assert audit["documents_in"] == audit["documents_out"] + sum(audit["dropped"].values())
    assert audit["rules"]["recurring_lines"]["documents"] == FRAMED_PAGES
    assert audit["would_change"] == {}

    menu_reason = "menu or list: over 65% of the words are in very short lines"
    assert audit["dropped"][menu_reason] == 4
    assert audit["drop_examples"][menu_reason].startswith("(here 100.0%) ")

    english_reason, *junk_reasons = [row["reason"] for row in read_jsonl("rejects.jsonl")]
    assert english_reason == "in another language (und)"
    assert junk_reasons.count(f"{menu_reason} (here 100.0%)") == 4
    assert len(junk_reasons) == JUNK_PAGES


def test_shards_partitions_and_a_kill_change_no_line(cli, crawl, monkeypatch):
    command = (*PREPARE, "--set", "shard_mb=0.004")

    def prepare():
        return json.loads(cli(*command, "--json").out)

    kill_at_write(r"dedupe_lines.*/documents", *command)
    resumed_dedupe = prepare()["stages"]["dedupe"]
    assert resumed_dedupe["cached_tasks"] > 5
    assert not resumed_dedupe["cached"]
    assert [row["text"] for row in read_jsonl("clean.jsonl")] == crawl
    assert redone(prepare()) == []

    monkeypatch.setattr(recurring_lines, "_TEXT_BYTES_PER_PARTITION", 10_000)
    assert redone(prepare()) == ["dedupe"]
    assert [row["text"] for row in read_jsonl("clean.jsonl")] == crawl


def test_what_is_left_of_a_page_must_pass_the_filters_too(cli):
    texts = [f"{MENU}\n{page(seed)}" for seed in range(9)] + [f"{MENU}\nሰላም ነው።"]
    write_jsonl("pages.jsonl", [{"text": text} for text in texts])
    settings = ("--set", "dedupe.lines=true", "--set", "normalize.min_length=20")
    cli("prepare", "--data", "pages.jsonl", *settings, "--output", "clean.jsonl", "--rejects", "rejects.jsonl")
    [reject] = read_jsonl("rejects.jsonl")
    assert reject["id"] == "pages.jsonl:10:10"
    assert reject["reason"] == "too short"


def test_the_defaults_drop_none_of_it_and_name_the_config(cli, crawl):
    by_default = cli("prepare", "--data", "crawl.jsonl", "--output", "all.jsonl")
    assert "normalize.quality would drop about 42% of its documents, and dedupe.lines would cut" in by_default.err
    assert "configs/crawl.yaml" in by_default.err
    assert len(read_jsonl("all.jsonl")) == len(read_jsonl("crawl.jsonl"))

    training = cli("train", "--data", "crawl.jsonl", "--vocab-size", 1000, "--no-server")
    assert "configs/crawl.yaml" in training.out

    with_the_config = cli(*PREPARE)
    assert "configs/crawl.yaml" not in with_the_config.err.replace(str(CRAWL), "")

    of_clean_text = cli("prepare", "--data", SAMPLE, "--output", "sample.jsonl")
    assert "crawl" not in of_clean_text.err


@pytest.mark.parametrize("value", ["-3", "2.5", "often"])
def test_a_spread_must_be_a_count(cli, value):
    error = cli("prepare", "--set", f"dedupe.lines={value}", "--output", "clean.jsonl", code=2).err
    assert "dedupe.lines" in error
