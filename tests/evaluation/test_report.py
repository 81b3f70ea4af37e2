import csv
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright

from tests.support import prose, write

HOSTILE = "</script><script>window.ran=1</script> a|b\t`c` =1+1 [red]x \x1b[31m\u200b"


@pytest.fixture
def outcome(train):
    lines = [f"{line} {HOSTILE}" if number % 2 else f"=1+1 <script> {line}" for number, line in enumerate(prose(300))]
    sources = [{"path": str(write("a.txt", lines)), "name": HOSTILE}]
    return train(sources=sources, normalize__defaults=False, normalize__homophones="amharic")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_works_offline_and_keeps_text_as_text(outcome):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        problems, address = [], Path(outcome["release"], "report.html").as_uri()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url == address or problems.append(request.url))
        page.goto(address)
        assert page.evaluate("window.ran") is None
        expect(page.locator("main")).to_contain_text("<script>window.ran=1</script>")
        assert page.evaluate("document.images[0].naturalWidth") > 0
        assert "<script>" in "".join(page.locator(".tokens").all_text_contents())
        page.get_by_label("Search the vocabulary").fill("ነው")
        found = page.locator("#found bdi").all_text_contents()
        assert found and all("ነው" in token for token in found)
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert problems == []


def test_text_stays_text_in_the_card_the_vocabulary_and_the_terminal(outcome):
    card = Path(outcome["release"], "README.md").read_text("utf-8")
    page = MarkdownIt("commonmark").enable("table").render(card)
    assert "<script>" not in page
    assert "&lt;/script&gt; a|b&lt;0x09&gt;`c` =1+1" in page
    with Path(outcome["release"], "vocab.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    assert [int(number) for number, *_ in rows] == list(range(1200))
    assert not any(token.lstrip().startswith(tuple("=+-@")) for _, token, _ in rows)
    assert "\x1b" not in outcome["log"] and "[red]x" in outcome["log"]
