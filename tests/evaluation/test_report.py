import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

import fidelbpe
from tests import needs
from tests.support import BYTE_LEVEL, MARATHI, RUSSIAN, prose, sample, write

HOSTILE = "</script><script>window.ran=1</script> a|b\t`c` =1+1 [red]x \x1b[31m\u200b"


@pytest.fixture
def outcome(train):
    lines = [f"{line} {HOSTILE}" if number % 2 else f"=1+1 <script> {line}" for number, line in enumerate(prose(300))]
    sources = [{"path": str(write("a.txt", lines)), "name": HOSTILE}]
    return train(sources=sources, input__format="txt", normalize__defaults=False, normalize__homophones="amharic")


@pytest.fixture
def opened():
    """Opens a release's report, and fails the test on any error in the page or request from it."""
    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.endswith("/report.html") or problems.append(request.url))
        yield lambda release: page.goto(Path(release, "report.html").as_uri()) and page
    assert problems == []


@needs.chromium
def test_the_report_works_offline_and_keeps_text_as_text(outcome, opened):
    page = opened(Path(outcome["report"]).parent)
    assert page.evaluate("window.ran") is None
    expect(page.locator("main")).to_contain_text("<script>window.ran=1</script>")
    expect(page.locator(".verdict")).to_contain_text("tokens than")
    assert "<script>" in "".join(page.locator(".tokens").all_text_contents())
    page.get_by_label("Search the vocabulary").fill("ነው ")
    found = page.locator("#found bdi").all_text_contents()
    assert all("ነው" in token for token in found) and any(token.endswith("ነው") for token in found)
    assert_fits_a_phone(page)


def assert_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    too_wide = "all => all.filter(each => each.getBoundingClientRect().right > 390).map(each => each.outerHTML)"
    assert page.locator("main *").evaluate_all(too_wide) == []


@needs.chromium
def test_the_playground_and_the_search_show_what_is_hard_to_see_and_survive_back(outcome, opened):
    page = opened(outcome["release"])
    tokenizer = fidelbpe.load(outcome["release"])
    typed = "ሰላም ነው\nа\u200b<s>"
    page.locator("#playground").fill(typed)
    expect(page.locator("#playground-tokens")).to_contain_text("␣")
    expect(page.locator("#playground-tokens")).to_contain_text("↵")
    expect(page.locator("#playground-names")).to_contain_text("zero width space (U+200B); cyrillic small letter a")

    search = page.get_by_label("Search the vocabulary")
    search.fill("ነው")
    expect(page.locator("#split")).to_be_hidden()
    search.fill("ጯጰጷዥ")
    split_ids = list(map(str, tokenizer.encode(" ጯጰጷዥ")))
    expect(page.locator("#split-tokens small")).to_have_text(split_ids)

    page.goto(Path(outcome["report"]).as_uri())
    page.go_back()
    expect(search).to_have_value("ጯጰጷዥ")
    expect(page.locator("#split-tokens small")).to_have_text(split_ids)
    expect(page.locator("#found li")).to_have_count(0)
    expect(page.locator("#playground-tokens small")).to_have_text(list(map(str, tokenizer.encode(typed))))

    targets = page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert all(page.locator(target).count() == 1 for target in set(targets))
    expect(page.locator("th", has_text="Tokens/word")).to_contain_text("lower is better")


@needs.chromium
def test_a_refused_report_leads_with_why_what_changed_and_what_to_do(train, corpus, opened):
    train("--data", corpus, vocab_size=1500)
    error = train("--data", corpus / "a.txt", vocab_size=500, train__digits="single", code=1)
    assert "add --set gates.regression=false" in error
    page = opened(next(Path("artifacts/candidates/tokenizer").iterdir()).absolute())
    lead = page.locator("section").first
    for words in (
        "past gates.margin",
        "from 1,500 tokens to 500",
        "train.digits went from null to single",
        "These files are gone: b.txt",
        "Set vocab_size to 1500 or more",
        "add gates.regression=false to settings",
    ):
        expect(lead).to_contain_text(words)
    assert_fits_a_phone(page)


def test_each_drop_is_explained_with_its_place_and_a_duplicate_with_the_copy_that_stayed(train):
    article = " ".join(prose(12, seed=7))
    first = write("first.txt", ["ዐዐ", *prose(100), article, "ሰላም\u00a0ለዓለም", "ዐ"])
    records = [json.dumps({"text": text}) for text in ["ዐዐ", *prose(100, seed=1), article + "!", article + " ተጨማሪ"]]
    second = write("second.jsonl", [*records, "{oops"])
    outcome = train("--data", first, second, normalize__min_length=2)

    audit = outcome["metrics"]["corpus"][1]
    assert len(audit["drop_examples"]["exact duplicate"]) >= 80
    near = audit["drop_details"]["near duplicate"]
    assert (near["place"], near["kept_place"]) == ("second.jsonl:103", "first.txt:102")
    assert audit["drop_examples"]["near duplicate"].endswith("ተጨማሪ") and near["kept_text"].endswith(article[-30:])

    full = Path(outcome["report"]).read_text("utf-8")
    for words in ("second.jsonl:104", "normalize.min_length, which is 2", "75% or more", "prepare --rejects"):
        assert words in full
    assert "no-break space (U+00A0) becomes space (U+0020)" in full
    for file in Path(outcome["release"]).iterdir():
        assert b"first.txt" not in file.read_bytes() and article[-30:].encode() not in file.read_bytes()


def test_the_verdict_names_the_worst_served_language_and_those_that_lose(train):
    texts = {"amh": prose(400), "tir": sample("tir"), "en": sample("eng")}
    sources = [{"path": str(write(f"{lang}.txt", lines)), "lang": lang, "name": lang} for lang, lines in texts.items()]
    outcome = train(sources=sources, vocab_size=800)
    ours, stock = outcome["metrics"]["tokenizers"]
    names = {"amh held-out": "Amharic", "tir held-out": "Tigrinya", "en held-out": "English"}

    worst = min(names, key=lambda text: ours["texts"][text]["characters_per_token"])
    losers = {name for text, name in names.items() if ours["texts"][text]["tokens"] > stock["texts"][text]["tokens"]}
    [verdict] = re.findall('class="verdict">(.*)</p>', Path(outcome["report"]).read_text("utf-8"))
    assert f"It serves {names[worst]} worst" in verdict
    assert losers and set(re.findall(r"on (\w+) \([\d.]+% more", verdict)) == losers


def test_only_a_tokenizer_that_joins_words_says_so_and_the_summarys_line_loads_it(cli, corpus):
    from transformers import AutoTokenizer

    for recipe in ("phrase", "word"):
        options = ("--vocab-size", 1500, "--recipe", recipe, "--name", recipe, "--set", "evaluate.baseline=false")
        summary = cli("train", "--data", corpus, "--no-server", *options).out
        [folder] = re.findall(r"AutoTokenizer.from_pretrained\('(.*)'\)", summary)
        assert AutoTokenizer.from_pretrained(folder).encode("ሰላም ነው") == fidelbpe.load(folder).encode("ሰላም ነው")
        assert ("is_split_into_words" in Path(folder, "README.md").read_text("utf-8")) == (recipe == "phrase")


@needs.chromium
@pytest.mark.parametrize("recipe", [*BYTE_LEVEL, "compact"])
def test_the_playground_gives_pythons_ids(train, corpus, opened, recipe):
    release = train("--data", corpus, recipe=recipe, evaluate__baseline=False)["release"]
    page, tokenizer = opened(release), fidelbpe.load(release)
    for text in [*sample("tir")[:5], *prose(5), *RUSSIAN, *MARATHI, "ሰላም፡ዓለም፡፡  1234567 <s> it's\n\n🌧 a\tb "]:
        page.locator("#playground").fill(text)
        expected = list(map(str, tokenizer.encode(text)))
        expect(page.locator("#playground-tokens small")).to_have_text(expected)


def test_text_stays_text_in_the_card_the_vocabulary_and_the_terminal(outcome):
    card = Path(outcome["release"], "README.md").read_text("utf-8")
    page = MarkdownIt("commonmark").enable("table").render(card)
    assert "<script>" not in page
    assert "&lt;/script&gt; a|b&lt;0x09&gt;`c` =1+1" in page
    with Path(outcome["release"], "vocab.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    assert [int(number) for number, *_ in rows] == list(range(1200))
    assert not any(token.lstrip().startswith(tuple("=+-@")) for _, token, *_ in rows)
    assert "\x1b" not in outcome["log"] and "[red]x" in outcome["log"]


def test_files_of_the_same_name_are_told_apart(train):
    write("news/2023/a.txt", prose(100))
    write("news/2024/a.txt", [*prose(100, seed=1), prose(100)[4]])
    [audit] = train("--data", "news")["metrics"]["corpus"]
    detail = audit["drop_details"]["exact duplicate"]
    assert detail["place"].endswith("2024/a.txt:101") and detail["kept_place"].endswith("2023/a.txt:5")
