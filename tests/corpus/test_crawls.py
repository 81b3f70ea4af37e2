"""configs/crawl.yaml: junk goes, frames go, and a page's own text stays."""

import json
import random
import re

import polars as pl
import pytest

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus.clean import languages, normalization, quality
from fidelbpe.corpus.dedupe import recurring_lines
from tests.support import ROOT, kill_at_write, prose, read_jsonl, redone, sample, write_jsonl

CRAWL = ROOT / "configs/crawl.yaml"
LETTERS = [chr(point) for point in range(0x1200, 0x1358) if chr(point).isalpha()]
MENU = "መነሻ | ዜና | ስፖርት | ስለ እኛ"


def page(seed, lang="amh"):
    return "\n".join(f"{line}።" for line in prose(4, seed=seed, lang=lang))


def framed(seed):
    return f"{MENU}\n{seed} አስተያየቶች\n{page(seed)}\n© {2000 + seed} ሁሉም መብቶች በሕግ የተጠበቁ ናቸው።"


def words(chance, count):
    return chance.sample(sorted(set(re.findall("[ሀ-ፚ]{2,}", " ".join(sample())))), count)


def with_noise(chance, text, share, characters):
    return "".join(letter + chance.choice(characters) if chance.random() < share else letter for letter in text)


def made_up_words(chance):
    return " ".join("".join(chance.choices(LETTERS, k=4)) + chance.choice(["", "", "።"]) for _ in range(80))


def spam(chance):
    phrases = [" ".join(words(chance, 2)) for _ in range(12)]
    return "። ".join(chance.choices(phrases, k=35))


JUNK = {
    "menu in lines": ("menu or list", lambda chance: "\n".join(words(chance, 25))),
    "menu in a row": ("menu or list", lambda chance: " | ".join(words(chance, 25))),
    "menu with no marks": ("no sentences", lambda chance: " ".join(words(chance, 30))),
    "numbered links": ("menu or list", lambda chance: "\n".join(f"1. {word}" for word in words(chance, 9))),
    "tags": ("menu or list", lambda chance: "፣ ".join(words(chance, 25))),
    "one line many times": ("repeated text", lambda chance: f"{' '.join(words(chance, 9))}።\n" * 6),
    "spam": ("keyword spam", spam),
    "word salad": ("no sentences", lambda chance: " ".join(words(chance, 100))),
    "random letters": ("random letters", made_up_words),
    "stray marks": ("bad scan", lambda chance: with_noise(chance, page(chance.random()), 0.1, "1lI#^~")),
    "spaced letters": ("bad scan", lambda chance: with_noise(chance, page(chance.random()), 0.7, " ")),
    "stray punctuation": ("bad scan", lambda chance: with_noise(chance, page(chance.random()), 0.25, ".,'-")),
    "read as cp1252": ("wrong encoding", lambda chance: page(chance.random()).encode().decode("cp1252", "replace")),
    "read as Mac Roman": ("wrong encoding", lambda chance: page(chance.random()).encode().decode("mac_roman")),
    "figures": ("not prose", lambda chance: "\n".join(f"{word} 1,204 88.5 7,310" for word in words(chance, 20))),
}


def reasons(texts, lang=None):
    clean, _ = normalization.normalize(pl.Series(texts), Normalize())
    return quality.findings(clean, stated_langs=pl.Series([lang] * len(texts), dtype=pl.String))["reason"].to_list()


@pytest.mark.parametrize("kind", JUNK)
def test_each_kind_of_junk_gets_its_reason(kind):
    reason, make = JUNK[kind]
    found = reasons([make(random.Random(seed)) for seed in range(10)])
    assert all(each and each.startswith(reason) for each in found), found


def test_prose_stays_however_it_is_written():
    text = page(1)
    long_menu = "\n".join(words(random.Random(0), 80))
    chinese = (
        "今天早上下雨了，孩子们在学校里读书。我们买了咖啡和茶，然后一起回家吃饭。"
        + "这个词大家都知道，没有人觉得奇怪。"
    )
    texts = [text, text.replace(" ", "፡"), text.replace(" ", ":"), f"{long_menu}\n{text}", chinese, "ሰላም"]
    texts += [" ".join(sample("eng")), " ".join(sample("tir")), " ".join(sample()[:60]).replace("።", "፣፣")]
    assert reasons(texts) == [None] * len(texts)


def test_a_language_with_no_word_list_is_junk_only_if_nobody_has_named_it():
    text = made_up_words(random.Random(0))
    assert reasons([text], lang="sgw") == [None]
    assert reasons([text], lang="am") == reasons([text]) != [None]


def test_the_detector_can_answer_none_of_these():
    letters = [letter for letter in LETTERS if not "ጘ" <= letter <= "ጟ"]  # Those would make it Blin.
    other_language = " ".join("".join(random.Random(seed).choices(letters, k=4)) for seed in range(60))
    assert languages.detect(pl.Series([other_language, page(1), page(1, "tir")])).to_list() == ["und", "amh", "tir"]


def without_recurring(texts, least_spread=5):
    texts = pl.Series(texts)
    counts = recurring_lines.counted(recurring_lines.lines_of(texts))
    return recurring_lines.removed(texts, counts, least_spread=least_spread).to_list()


def test_a_line_goes_once_enough_documents_have_it_whatever_its_numbers():
    assert without_recurring([framed(seed) for seed in range(4)]) == [framed(seed) for seed in range(4)]
    assert without_recurring([framed(seed) for seed in range(5)]) == [page(seed) for seed in range(5)]
    assert without_recurring([framed(seed) for seed in range(3)], least_spread=3) == [page(seed) for seed in range(3)]


def test_a_page_that_was_copied_many_times_keeps_its_own_text():
    texts = [framed(0)] * 8 + [framed(seed) for seed in range(1, 30)]
    assert without_recurring(texts)[:8] == [page(0)] * 8
    assert without_recurring([MENU] * 9) == [MENU] * 9


def test_an_article_that_is_reposted_with_a_byline_or_carried_by_other_pages_is_not_lost():
    article = "\n".join(map(page, (90, 91)))
    reposts = [f"{MENU}\n{article}\nምንጭ፦ {' '.join(words(random.Random(seed), 6))}" for seed in range(6)]
    kept = without_recurring(reposts + [framed(seed) for seed in range(20)])
    assert all(text.startswith(article) for text in kept[:6])
    kept = without_recurring([f"{page(seed)}\n{article}" for seed in range(6)])
    assert sum(article in text for text in kept) == 1


def test_verse_and_tables_lose_only_their_frames():
    verses = ["\n".join(words(random.Random(seed), 15)) + f"\n| {seed} | 4.5 |" for seed in range(6)]
    footer = prose(1)[0]
    assert without_recurring([f"{MENU}\n{verse}\n{footer}" for verse in verses]) == verses


def test_a_page_is_labelled_and_judged_without_its_frame(cli):
    frame = "\n".join([*sample("eng")[:12], *[MENU] * 30])
    amharic_frame = "\n".join(prose(5, seed=99))
    texts = [f"{frame}\n{page(seed)}" for seed in range(6)]
    texts += [f"{amharic_frame}\n{page(seed, lang)}" for lang in ("tir", "eng") for seed in range(4)]
    write_jsonl("crawl.jsonl", [{"text": text} for text in texts])
    cli(*PREPARE)
    assert [row["lang"] for row in read_jsonl("clean.jsonl")] == ["amh"] * 6 + ["tir"] * 4


def test_a_paragraph_that_many_pages_carry_stays_in_one():
    paragraph = " ".join(prose(5, seed=99))
    kept = without_recurring([f"{page(seed)}\n\n{paragraph}" for seed in range(8)])
    assert sum(paragraph in text for text in kept) == 1
    assert all(text.startswith(page(seed)) for seed, text in enumerate(kept))


@pytest.fixture
def crawl():
    """The texts that should be left of crawl.jsonl."""
    junk = [make(random.Random(f"{kind} {seed}")) for kind, (_, make) in JUNK.items() for seed in range(2)]
    pages = [framed(seed) for seed in range(40)] + [page(0, "tir"), " ".join(sample("eng"))]
    write_jsonl("crawl.jsonl", [{"text": text} for text in pages + junk])
    own_texts, _ = normalization.normalize(pl.Series([*map(page, range(40)), page(0, "tir")]), Normalize())
    return own_texts.to_list()


PREPARE = ("prepare", CRAWL, "--data", "crawl.jsonl", "--output", "clean.jsonl")


def test_the_config_leaves_the_pages_own_text_and_explains_each_drop(cli, crawl):
    done = cli(*PREPARE, "--rejects", "rejects.jsonl", "--json")
    assert [row["text"] for row in read_jsonl("clean.jsonl")] == crawl
    [audit] = json.loads(done.out)["corpus"]
    assert audit["documents_in"] == audit["documents_out"] + sum(audit["dropped"].values())
    assert audit["rules"]["recurring_lines"]["documents"] == 40 and audit["would_change"] == {}

    menu_reason = "menu or list: over 65% of the words are in very short lines"
    assert audit["dropped"][menu_reason] == 4 and audit["drop_examples"][menu_reason].startswith("(here 100.0%) ")
    rejects = [row["reason"] for row in read_jsonl("rejects.jsonl")]
    assert rejects.count(f"{menu_reason} (here 100.0%)") == 4 and rejects[0] == "in another language (und)"
    assert len(rejects) == 1 + 2 * len(JUNK)


def test_shards_partitions_and_a_kill_change_no_line(cli, crawl, monkeypatch):
    small_shards = ("--set", "shard_mb=0.004")
    kill_at_write(r"dedupe_lines.*/documents", *PREPARE, *small_shards)
    stages = json.loads(cli(*PREPARE, *small_shards, "--json").out)["stages"]
    assert stages["dedupe"]["cached_tasks"] > 5 and not stages["dedupe"]["cached"]
    assert [row["text"] for row in read_jsonl("clean.jsonl")] == crawl
    assert redone(json.loads(cli(*PREPARE, *small_shards, "--json").out)) == []

    monkeypatch.setattr(recurring_lines, "_TEXT_BYTES_PER_PARTITION", 10_000)
    assert redone(json.loads(cli(*PREPARE, *small_shards, "--json").out)) == ["dedupe"]
    assert [row["text"] for row in read_jsonl("clean.jsonl")] == crawl


def test_what_is_left_of_a_page_must_pass_the_filters_too(cli):
    texts = [f"{MENU}\n{page(seed)}" for seed in range(9)] + [f"{MENU}\nሰላም ነው።"]
    write_jsonl("pages.jsonl", [{"text": text} for text in texts])
    settings = ("--set", "dedupe.lines=true", "--set", "normalize.min_length=20")
    cli("prepare", "--data", "pages.jsonl", *settings, "--output", "clean.jsonl", "--rejects", "rejects.jsonl")
    assert [(row["id"], row["reason"]) for row in read_jsonl("rejects.jsonl")] == [("pages.jsonl:10:10", "too short")]


def test_the_defaults_drop_none_of_it_and_name_the_config(cli, train, crawl):
    advice = "normalize.quality would drop about 42% of its documents, and dedupe.lines would cut"
    said = " ".join(cli("prepare", "--data", "crawl.jsonl", "--output", "all.jsonl").err.split())
    assert advice in said and "configs/crawl.yaml" in said
    assert len(read_jsonl("all.jsonl")) == 42 + 2 * len(JUNK)
    assert "configs/crawl.yaml" in cli("train", "--data", "crawl.jsonl", "--vocab-size", 1000, "--no-server").out
    assert "configs/crawl.yaml" not in cli(*PREPARE).err.replace(str(CRAWL), "")
    assert "crawl" not in cli("prepare", "--data", ROOT / "data/sample", "--output", "sample.jsonl").err


@pytest.mark.parametrize("value", ["-3", "2.5", "often"])
def test_a_spread_must_be_a_count(cli, value):
    error = cli("prepare", "--set", f"dedupe.lines={value}", "--output", "clean.jsonl", code=2).err
    assert "dedupe.lines" in error
