import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

import fidelbpe
from fidelbpe.corpus.quotes import READABLE_LENGTH
from tests import needs
from tests.support import BYTE_LEVEL, MARATHI, RUSSIAN, prose, sample, write

HOSTILE = "</script><script>window.ran=1</script> a|b\t`c` =1+1 [red]x \x1b[31m\u200b"


@pytest.fixture
def outcome(train):
    lines = []
    for number, line in enumerate(prose(300)):
        lines.append(f"{line} {HOSTILE}" if number % 2 else f"=1+1 <script> {line}")
    sources = [{"path": str(write("a.txt", lines)), "name": HOSTILE}]
    return train(sources=sources, input__format="txt", normalize__defaults=False, normalize__homophones="amharic")


@pytest.fixture
def opened():
    """Opens a release's report, and fails the test on any error in the page or request from it."""
    problems = []

    def note_request(request):
        if not request.url.endswith("/report.html"):
            problems.append(request.url)

    def open_report(release):
        page.goto(Path(release, "report.html").as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", note_request)
        yield open_report
    assert problems == []


def shown_ids(tokenizer, text):
    return [str(token_id) for token_id in tokenizer.encode(text)]


def listed_ids(page):
    return [int(text) for text in page.locator("#found li > small:first-child").all_text_contents()]


@needs.chromium
def test_the_report_works_offline_and_keeps_text_as_text(outcome, opened):
    page = opened(Path(outcome["report"]).parent)
    assert page.evaluate("window.ran") is None
    expect(page.locator("main")).to_contain_text("<script>window.ran=1</script>")
    expect(page.locator(".verdict")).to_contain_text("tokens than")
    assert "<script>" in "".join(page.locator(".tokens").all_text_contents())
    page.get_by_label("Search the vocabulary").fill("ነው ")
    found = page.locator("#found bdi").all_text_contents()
    assert all("ነው" in token for token in found)
    assert any(token.endswith("ነው") for token in found)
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
    search.fill("ጯጰጷዥ")
    split_ids = shown_ids(tokenizer, " ጯጰጷዥ")
    expect(page.locator("#split")).to_be_visible()
    expect(page.locator("#split-tokens small")).to_have_text(split_ids)
    search.fill("ነው")
    expect(page.locator("#split")).to_be_hidden()
    search.fill("␣ጯጰጷዥ")
    expect(page.locator("#split-tokens small")).to_have_text(split_ids)
    search.fill("ጯጰጷዥ")

    page.goto(Path(outcome["report"]).as_uri())
    page.go_back()
    expect(search).to_have_value("ጯጰጷዥ")
    expect(page.locator("#split-tokens small")).to_have_text(split_ids)
    expect(page.locator("#found li")).to_have_count(0)
    expect(page.locator("#playground-tokens small")).to_have_text(shown_ids(tokenizer, typed))

    targets = page.locator("a").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert "#meanings" in targets
    for target in set(targets):
        expect(page.locator(target)).to_have_count(1)
    expect(page.locator("th", has_text="Tokens/word")).to_contain_text("lower is better")


@needs.chromium
def test_a_token_is_found_by_its_text_and_by_how_the_page_shows_it(train, opened):
    lines = [f"{line}\u200b።\u00a0ነው" for line in prose(300)]
    release = train("--data", write("a.txt", lines), normalize__defaults=False, recipe="gpt2")["release"]
    tokenizer = fidelbpe.load(release)
    page = opened(release)
    text_by_query = {"\u200b።": "\u200b።", "<0xE2><0x80><0x8B>።": "\u200b።", "\u00a0": "\u00a0", "␣ነው": " ነው"}
    for query, text in text_by_query.items():
        [token_id] = tokenizer.encode(text)
        page.get_by_label("Search the vocabulary").fill(query)
        assert listed_ids(page)[0] == token_id, ascii(query)
        expect(page.locator("#split")).to_be_hidden()


@needs.chromium
def test_the_vocabulary_is_filtered_sorted_and_shown_bit_by_bit(train, corpus, opened):
    release = train("--data", corpus, recipe="phrase")["release"]
    tokenizer = fidelbpe.load(release)
    page = opened(release)

    page.get_by_label("Sort by").select_option("id")
    assert listed_ids(page) == list(range(120))
    page.get_by_role("button", name="Show more").click()
    assert listed_ids(page) == list(range(240))

    page.get_by_label("Sort by").select_option("longest")
    lengths = [len(tokenizer.decode([token_id])) for token_id in range(tokenizer.vocab_size)]
    assert [lengths[token_id] for token_id in listed_ids(page)] == sorted(lengths, reverse=True)[:120]

    page.get_by_label("Which tokens").select_option("phrases")
    word_counts = [len(tokenizer.decode([token_id]).split()) for token_id in listed_ids(page)]
    assert min(word_counts) > 1

    page.get_by_label("Search the vocabulary").fill("ጯጰጷዥ")
    expect(page.locator("#count")).to_have_text("No token matches.")
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()


@needs.chromium
def test_the_playground_says_how_much_of_the_text_it_encoded(outcome, opened):
    page = opened(outcome["release"])
    page.locator("#playground").fill("a")
    expect(page.locator("#playground-count")).to_contain_text("1 token for 1 character,")

    long_line = " ".join(prose(200))
    page.locator("#playground").fill(long_line)
    expect(page.locator("#playground-count")).to_contain_text("for 4,000 characters")
    expect(page.locator("#playground-count")).to_contain_text("The rest is left out")
    tokenizer = fidelbpe.load(outcome["release"])
    assert page.locator("#playground-tokens small").all_text_contents() == shown_ids(tokenizer, long_line[:4000])


@needs.chromium
def test_a_refused_report_leads_with_why_what_changed_and_what_to_do(train, corpus, opened):
    train("--data", corpus, vocab_size=1500)
    error = train("--data", corpus / "a.txt", vocab_size=500, train__digits="single", code=1)
    assert "add --set gates.regression=false" in error
    [candidate] = Path("artifacts/candidates/tokenizer").absolute().iterdir()
    page = opened(candidate)
    expect(page.locator("#corpus")).not_to_contain_text("the release's folder")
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
    assert len(audit["drop_examples"]["exact duplicate"]) >= READABLE_LENGTH
    near = audit["drop_details"]["near duplicate"]
    assert (near["place"], near["kept_place"]) == ("second.jsonl:103", "first.txt:102")
    assert audit["drop_examples"]["near duplicate"].endswith("ተጨማሪ")
    assert near["kept_text"].endswith(article[-30:])

    full = Path(outcome["report"]).read_text("utf-8")
    for words in ("second.jsonl:104", "normalize.min_length, which is 2", "75% or more", "prepare --rejects"):
        assert words in full
    assert "no-break space (U+00A0) becomes space (U+0020)" in full
    for file in Path(outcome["release"]).iterdir():
        content = file.read_bytes()
        assert b"first.txt" not in content
        assert article[-30:].encode() not in content


def test_the_verdict_names_the_worst_served_language_and_those_that_lose(train):
    texts = {"amh": prose(400), "tir": sample("tir"), "en": sample("eng")}
    sources = [{"path": str(write(f"{lang}.txt", lines)), "lang": lang, "name": lang} for lang, lines in texts.items()]
    outcome = train(sources=sources, vocab_size=800)
    ours, stock = outcome["metrics"]["tokenizers"]
    names = {"amh held-out": "Amharic", "tir held-out": "Tigrinya", "en held-out": "English"}

    worst = min(names, key=lambda text: ours["texts"][text]["characters_per_token"])
    losers = set()
    for text, name in names.items():
        if ours["texts"][text]["tokens"] > stock["texts"][text]["tokens"]:
            losers.add(name)
    assert losers

    report = Path(outcome["report"]).read_text("utf-8")
    [verdict] = re.findall('class="verdict">(.*)</p>', report)
    assert f"It serves {names[worst]} worst" in verdict
    named_as_losing = re.findall(r"on (\w+) \([\d.]+% more", verdict)
    assert set(named_as_losing) == losers


def test_only_a_tokenizer_that_joins_words_says_so_and_the_summarys_line_loads_it(cli, corpus):
    from transformers import AutoTokenizer

    for recipe in ("phrase", "word"):
        options = ("--vocab-size", 1500, "--recipe", recipe, "--name", recipe, "--set", "evaluate.baseline=false")
        summary = cli("train", "--data", corpus, "--no-server", *options).out
        [folder] = re.findall(r"AutoTokenizer.from_pretrained\('(.*)'\)", summary)
        assert AutoTokenizer.from_pretrained(folder).encode("ሰላም ነው") == fidelbpe.load(folder).encode("ሰላም ነው")
        card = Path(folder, "README.md").read_text("utf-8")
        warns_of_joined_words = "is_split_into_words" in card
        assert warns_of_joined_words == (recipe == "phrase")


def test_the_summary_of_a_held_run_says_which_lines_are_about_the_release_that_stays(train, corpus):
    first = train("--data", corpus)
    assert "which stays" not in first["log"]
    held = train("--data", corpus, vocab_size=1210, gates__min_gain=0.05)
    divider = f"The lines below are about tokenizer {first['version']}, which stays."
    about_the_run, about_the_release = held["log"].split(divider)
    assert "Corpus   kept" in about_the_run
    assert "Load it" in about_the_release


def test_the_summary_says_what_became_of_each_languages_tokenizer(train):
    sources = [
        {"path": str(write("amh.txt", prose(400))), "lang": "amh", "weight": 100},
        {"path": str(write("tir.txt", prose(2, lang="tir"))), "lang": "tir"},
    ]
    settings = {"sources": sources, "per_language": True, "vocab_size": 900}
    train(**settings)
    write("tir.txt", prose(30, lang="tir"))
    outcome = train(**settings, gates__min_gain=0.03, gates__regression=False)
    assert not outcome["published"]

    about_the_run, about_the_release = outcome["log"].split("The lines below are about")
    assert "Also     Published tokenizer-tir v2-" in about_the_run
    assert "tokenizer-tir" not in about_the_release


@needs.chromium
@pytest.mark.parametrize(
    "settings",
    [*({"recipe": recipe} for recipe in [*BYTE_LEVEL, "compact"]), {"recipe": "gpt2", "train__lowercase": True}],
    ids=str,
)
def test_the_playground_gives_pythons_ids(train, corpus, opened, settings):
    release = train("--data", corpus, evaluate__baseline=False, **settings)["release"]
    page = opened(release)
    tokenizer = fidelbpe.load(release)
    odd_line = "ሰላም፡ዓለም፡፡  1234567 <s> it's ΟΔΟΣ\n\n🌧 a\tb "
    for text in [*sample("tir")[:5], *prose(5), *RUSSIAN, *MARATHI, odd_line]:
        page.locator("#playground").fill(text)
        expect(page.locator("#playground-tokens small")).to_have_text(shown_ids(tokenizer, text))


def test_text_stays_text_in_the_card_the_vocabulary_and_the_terminal(outcome):
    card = Path(outcome["release"], "README.md").read_text("utf-8")
    page = MarkdownIt("commonmark").enable("table").render(card)
    assert "<script>" not in page
    assert "&lt;/script&gt; a|b&lt;0x09&gt;`c` =1+1" in page
    with Path(outcome["release"], "vocab.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    assert [int(number) for number, *_ in rows] == list(range(1200))
    assert not any(token.lstrip().startswith(tuple("=+-@")) for _, token, *_ in rows)
    assert "\x1b" not in outcome["log"]
    assert "[red]x" in outcome["log"]
