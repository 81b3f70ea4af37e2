"""Pages, documents and crawls give all their text, and nothing else."""

import gzip
import io
import tarfile
import zlib

import docx
import pyarrow as pa
import pytest

from fidelbpe import InputError
from fidelbpe.corpus.read.records import ReadingLog
from tests.corpus.test_formats import TEXT, write_bytes, zipped
from tests.corpus.test_reading import LINES, ONE, THREE, TWO, read
from tests.support import read_jsonl, write

FRAME = '<nav><a href="/">ዜና</a> መነሻ ገጽ</nav><ul><li><a href="/a">ስፖርት እና መዝናኛ</a></ul>'


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        pytest.param(
            "a.vtt",
            f"WEBVTT\n\nNOTE a remark\n\ncue-1\n00:01.000 --> 00:02.000 line:0\n<v A>{ONE}\n{TWO}",
            [f"{ONE}\n{TWO}"],
            id="WebVTT with a note, an id and a voice",
        ),
        pytest.param(
            "a.srt",
            f"1\n00:00:01,0 --> 00:00:02,0\n{{\\an8}}{ONE}\n2\n00:00:03,0 --> 00:00:04,0\n{TWO}",
            [ONE, TWO],
            id="SubRip with no blank lines",
        ),
        pytest.param("a.txt", f"1\n00:00:01,000 --> 00:00:02,000\n\n{ONE}\n", [ONE], id="SubRip named txt"),
        pytest.param(
            "a.ass",
            f"[Script Info]\n[Events]\nDialogue: 0,0:0,0:1,A,,0,0,0,,{{\\i1}}{ONE}\\N{TWO}, a",
            [f"{ONE}\n{TWO}, a"],
            id="SubStation Alpha",
        ),
        pytest.param(
            "a.po",
            f'msgid "a"\nmsgid_plural "b"\nmsgstr[0] "{ONE}"\nmsgstr[1] ""\n"{TWO}"\n\n#~ msgid "c"\n#~ msgstr "d"',
            [ONE, TWO],
            id="gettext plurals and obsolete entries",
        ),
        pytest.param(
            "a.md",
            f"---\ntitle: a\n---\n> [{ONE}](a.html)[^1]\n\n```\nx = 1\n```\n\n| {TWO} |\n|--|\n\n[^1]: {THREE}",
            [ONE, TWO, THREE],
            id="Markdown",
        ),
        pytest.param(
            "a.xml",
            f'<resources><plurals name="a"><item>\\"{ONE}\\u1362\\"</item><item>@string/b</item></plurals></resources>',
            [f'"{ONE}።"'],
            id="Android escapes and references",
        ),
        pytest.param(
            "a.xml",
            f"<rss><item><title>{ONE}</title><description>&lt;p&gt;{TWO}&lt;/p&gt;</description></item></rss>",
            [ONE, TWO],
            id="RSS with escaped HTML",
        ),
        pytest.param(
            "a.xml",
            f'<TEI><teiHeader><p>{THREE}</p></teiHeader><p>{ONE[:2]}<lb break="no"/>{ONE[2:]}<lb/>{TWO}&#11;</p></TEI>',
            [f"{ONE} {TWO}"],
            id="TEI with a header and line breaks",
        ),
        pytest.param("wiki_01", f'{{"id": "1", "title": "a b", "text": "{ONE}"}}', [ONE], id="WikiExtractor JSON"),
        pytest.param(
            "a.xml",
            f"<mediawiki><page><text>{{{{main|ሌላ ገጽ}}}}{{{{quote|{ONE}|ደራሲ}}}}"
            "{{cn|date=May 2020}}</text></page></mediawiki>",
            [ONE],
            id="MediaWiki templates",
        ),
        pytest.param(
            "a.html",
            f"<title/>{FRAME}<div class=has-sidebar>{ONE}<p>{TWO}<div id=footer>© 2024</div></div>",
            [f"{ONE}\n{TWO}"],
            id="a menu and a footer",
        ),
        pytest.param(
            "a.html",
            f"<div>ዜና ጣቢያ</div><article><header><h1>{ONE}</h1></header>"
            f"<p>{TWO[:3]}<a href=/>{TWO[3:6]}</a>{TWO[6:]}</article>",
            [f"{ONE}\n{TWO}"],
            id="an article with a header and a link",
        ),
        pytest.param(
            "a.html",
            f"<![if !IE]><nav><pre>{ONE}\n{TWO}</pre><script>if (a<b) go()</script>",
            [f"{ONE}\n{TWO}"],
            id="a nav that is never closed",
        ),
        pytest.param(
            "a.html",
            f"<div><button><div>ክፈት</div>ዝጋ</div>{ONE}<button>ላክ<p>{TWO}</button>",
            [f"{ONE}\n{TWO}"],
            id="buttons that are badly closed",
        ),
        pytest.param(
            "a.html",
            f"<div class='post category-social'>{ONE}</div><p>{TWO}<p>{THREE}",
            [f"{ONE}\n{TWO}\n{THREE}"],
            id="a class that only looks like a frame",
        ),
        pytest.param(
            "a.html",
            FRAME + "".join(f"<div class=share>{line}</div>" for line in LINES),
            ["\n".join(LINES)],
            id="all the text in frames",
        ),
        pytest.param(
            "a.html", f"<article>{ONE}<aside class=footnote>{TWO}</aside></article>", [f"{ONE}\n{TWO}"], id="a footnote"
        ),
        pytest.param(
            "a.vtt",
            f"WEBVTT\n\n0:01.0 --> 0:02.0\n\ncue-2\n0:03.0 --> 0:04.0\n{ONE}",
            [ONE],
            id="WebVTT with an empty cue",
        ),
        pytest.param(
            "a.xml",
            f'<resources><string translatable="false">k</string><string name="a">{ONE}</string></resources>',
            [ONE],
            id="an untranslatable Android string",
        ),
        pytest.param(
            "a.xml",
            f"<resources><item>{ONE}</item><item>{TWO}</item></resources>",
            [ONE, TWO],
            id="resources that are not Android's",
        ),
        pytest.param(
            "a.txt", "<!-- a -->\n" * 60 + "\n".join(LINES), ["<!-- a -->"] * 60 + LINES, id="text after many comments"
        ),
    ],
)
def test_text_without_its_markup(name, content, expected):
    assert read(write(name, [content])) == expected


def test_a_folder_gives_its_markdown_and_wikiextractor_files_but_not_its_readme():
    write("corpus/README.md", [THREE])
    write("corpus/a.md", [ONE])
    write("corpus/b/wiki_00", ['<doc id="1" title="a">', TWO, "</doc>"])
    assert read("corpus") == [ONE, TWO]
    assert read("corpus/README.md") == [THREE]


def test_a_page_that_loses_much_of_its_text_says_so():
    reading_log = ReadingLog()
    links = "".join(f'<p><a href="/">{line}</a>' for line in LINES[1:])
    path = write("a.html", [f"<p>{ONE}{links}"])
    assert read(path, reading_log) == [ONE]
    [warning] = reading_log.warnings
    assert "left out" in warning
    assert "links" in warning


def test_a_word_document_says_that_its_page_header_was_left_out():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = THREE
    paragraph = document.add_paragraph(ONE)
    paragraph.paragraph_format.tab_stops.add_tab_stop(100)  # Word marks a tab stop with the same tag as a tab.
    table = document.add_table(rows=1, cols=1)
    table.cell(0, 0).text = TWO
    hidden_run = document.add_paragraph().add_run(THREE)
    hidden_run.font.hidden = True
    document.save("a.docx")

    reading_log = ReadingLog()
    assert read("a.docx", reading_log) == [ONE, TWO]
    assert reading_log.omissions() == ["left out page headers"]


@pytest.mark.parametrize("name", ["a.docx", "a.epub", "a.xlsx"])
def test_a_zip_that_is_no_document_is_refused(name):
    path = write_bytes(name, zipped({"a.txt": TEXT}))
    with pytest.raises(InputError, match=f"{name}: it is not a whole"):
        read(path)


@pytest.mark.parametrize(("name", "advice"), [("a.doc", ".docx"), ("a.odt", ".docx"), ("a.xls", ".xlsx")])
def test_a_document_that_has_no_reader_gets_advice(name, advice):
    with pytest.raises(InputError, match=f"Save it as {advice}"):
        read(write_bytes(name, b"anything"))


def test_an_article_that_is_cut_short_is_refused():
    with pytest.raises(InputError, match="cut short"):
        read(write("wiki_00", ['<doc id="1" title="a">', ONE]))


def test_a_tar_that_is_cut_anywhere_is_refused():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in ("a.txt", "b.txt"):
            archive.add(write(name, LINES))
        end_of_members = archive.offset
    whole = buffer.getvalue()
    two_archives = write_bytes("a.tar", whole * 2)
    assert read(two_archives) == LINES * 4

    for length in range(128, end_of_members + 1, 128):
        path = write_bytes("a.tar", whole[:length])
        with pytest.raises(InputError, match="not a whole archive"):
            read(path)


def response(body, *headers):
    """A WARC record of one page."""
    lines = ["HTTP/1.1 200 OK", "Content-Type: text/html", *headers, "", ""]
    content = "\r\n".join(lines).encode() + body
    start = f"WARC/1.0\r\nWARC-Type: response\r\nContent-Length: {len(content)}\r\nWARC-Target-URI: http://a.example/"
    return start.encode() + b"\r\n\r\n" + content + b"\r\n\r\n"


PAGE = f"<p>{ONE}</p>".encode()


def test_a_crawl_that_is_cut_anywhere_is_refused():
    record = response(PAGE)
    end_of_page = len(record.removesuffix(b"\r\n\r\n"))
    for length in range(1, end_of_page):
        path = write_bytes("a.warc", record + record[:length])
        with pytest.raises(InputError, match="cut short"):
            read(path)


@pytest.mark.parametrize(
    ("body", "header"),
    [
        (gzip.compress(PAGE), "Content-Encoding: gzip"),
        (zlib.compress(PAGE), "Content-Encoding: deflate"),
        (pa.compress(PAGE, "zstd", asbytes=True), "Content-Encoding: zstd"),
        (PAGE, "Content-Encoding: gzip"),
        (b"%x\r\n%b\r\n0\r\n\r\n" % (len(PAGE), PAGE), "Transfer-Encoding: chunked"),
    ],
    ids=["gzip", "deflate", "zstd", "stored unpacked", "chunked"],
)
def test_a_page_in_a_crawl_is_unpacked(body, header):
    path = write_bytes("a.warc", response(body, header))
    assert read(path) == [ONE]


def test_a_page_in_a_crawl_may_state_its_encoding_and_keeps_its_url(cli):
    page = '<meta charset="windows-1252"><p>déjà vu'.encode("cp1252")
    write_bytes("a.warc", response(page))
    cli("prepare", "--data", "a.warc", "--output", "out.jsonl", "--set", "input.keep=url")
    [row] = read_jsonl("out.jsonl")
    assert row["text"] == "déjà vu"
    assert row["url"] == "http://a.example/"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.po", f'msgid "a"\nmsgstr "{ONE}'.encode(), "cut short"),
        ("a.docx", zipped({"word/document.xml": b"<document><altChunk/></document>"}), "embedded page"),
        ("a.csv", f"label~text\na~{ONE}\nb~{TWO}".encode(), "input.delimiter"),
    ],
)
def test_a_file_that_would_lose_text_or_keep_labels_is_refused(name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write_bytes(name, content))
