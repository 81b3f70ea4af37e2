import csv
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
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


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
