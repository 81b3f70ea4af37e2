"""How the cost of `fidelbpe prepare --until ingest` grows with a file of each format, and with many small files."""

import argparse
import html
import io
import itertools
import json
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import openpyxl
import polars as pl

from benchmarks import harness

_LINES_PER_PAGE = 20
_SMALL_FILES = 20_000
_WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'

Writer = Callable[[Path, list[str]], object]


def text_file(each: str, start: str = "", end: str = "", *, spell: Callable[[str], str] = html.escape) -> Writer:
    """`each` is what a line becomes. It may use {number} and {text}."""

    def write(path: Path, lines: list[str]) -> None:
        parts = [each.format(number=number, text=spell(line)) for number, line in enumerate(lines)]
        path.write_text(start + "".join(parts) + end, "utf-8")

    return write


def quoted(line: str) -> str:
    return json.dumps(line, ensure_ascii=False)


def as_tagged_words(line: str) -> str:
    return "".join(f"{word}\tO\n" for word in line.split())


def as_table(lines: list[str]) -> pl.DataFrame:
    return pl.DataFrame({"text": lines}).with_row_index("id")


def pages_of(lines: list[str]) -> list[str]:
    pages = []
    for start in range(0, len(lines), _LINES_PER_PAGE):
        paragraphs = [f"<p>{html.escape(line)}</p>" for line in lines[start : start + _LINES_PER_PAGE]]
        pages.append(f"<html><body>{''.join(paragraphs)}</body></html>")
    return pages


def write_workbook(path: Path, lines: list[str]) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in [("id", "text"), *enumerate(lines)]:
        sheet.append(row)
    workbook.save(path)


def write_zip(path: Path, members: dict[str, str]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_word(path: Path, lines: list[str]) -> None:
    paragraphs = "".join(f"<w:p><w:r><w:t>{html.escape(line)}</w:t></w:r></w:p>" for line in lines)
    write_zip(path, {"word/document.xml": f"<w:document {_WORD}><w:body>{paragraphs}</w:body></w:document>"})


def write_book(path: Path, lines: list[str]) -> None:
    chapters = {f"{number}.xhtml": page for number, page in enumerate(pages_of(lines))}
    items = "".join(f'<item id="{name}" href="{name}"/><itemref idref="{name}"/>' for name in chapters)
    container = '<container><rootfile full-path="book.opf"/></container>'
    write_zip(path, {"META-INF/container.xml": container, "book.opf": f"<package>{items}</package>", **chapters})


def write_tar(path: Path, lines: list[str]) -> None:
    with tarfile.open(path, "w") as archive:
        for number, page in enumerate(pages_of(lines)):
            member = tarfile.TarInfo(f"{number}.html")
            member.size = len(page.encode())
            archive.addfile(member, io.BytesIO(page.encode()))


def write_crawl(path: Path, lines: list[str]) -> None:
    with path.open("wb") as file:
        for page in pages_of(lines):
            response = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n{page}".encode()
            header = f"WARC/1.0\r\nWARC-Type: response\r\nContent-Length: {len(response)}\r\n\r\n"
            file.write(header.encode() + response + b"\r\n\r\n")


WRITERS: dict[str, Writer] = {
    "a.txt": text_file("{text}\n", spell=str),
    "fasttext.txt": text_file("__label__a {text}\n", spell=str),
    "a.jsonl": lambda path, lines: as_table(lines).write_ndjson(path),
    "a.json": lambda path, lines: as_table(lines).write_json(path),
    "a.csv": lambda path, lines: as_table(lines).write_csv(path),
    "a.tsv": lambda path, lines: as_table(lines).write_csv(path, separator="\t"),
    "a.parquet": lambda path, lines: as_table(lines).write_parquet(path),
    "a.arrow": lambda path, lines: as_table(lines).write_ipc(path),
    "a.xlsx": write_workbook,
    "a.xml": text_file("<p>{text}</p>", "<corpus>", "</corpus>"),
    "a.tmx": text_file('<tu><tuv xml:lang="am"><seg>{text}</seg></tuv></tu>', "<tmx><body>", "</body></tmx>"),
    "android.xml": text_file('<string name="s{number}">{text}</string>', "<resources>", "</resources>"),
    "wiki.xml": text_file("<page><text>{text}</text></page>", "<mediawiki>", "</mediawiki>"),
    "wiki_00": text_file('<doc id="{number}" title="a">\n{text}\n</doc>\n'),
    "a.conll": text_file("{text}\n", spell=as_tagged_words),
    "a.po": text_file('msgid "m{number}"\nmsgstr {text}\n\n', spell=quoted),
    "a.srt": text_file("{number}\n00:00:01,000 --> 00:00:02,000\n{text}\n\n"),
    "a.md": text_file("{text}\n\n", spell=str),
    "a.html": text_file("<div><font face=f{number}>{text}<p>", "<html><body>"),  # No tag is ever closed.
    "a.warc": write_crawl,
    "a.docx": write_word,
    "a.epub": write_book,
    "a.zip": lambda path, lines: write_zip(path, {f"{n}.html": page for n, page in enumerate(pages_of(lines))}),
    "a.tar": write_tar,
}


def cpu_seconds(data: Path, work: Path, *, until: str) -> float:
    shutil.rmtree(work / "store", ignore_errors=True)
    options = ("--until", until, "--out", work / "store", "--output", work / "out.parquet")
    return harness.run(*harness.FIDELBPE, "prepare", "--data", data, *options).cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--lines", type=int, default=10_000, help="in the smaller file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        corpus_lines = harness.lines_of(harness.raw_documents(args.corpus, work, "dedupe")["text"])
        corpus_lines = [line for line in corpus_lines if line.isprintable()]  # A workbook can't hold the others.
        lines = list(itertools.islice(itertools.cycle(corpus_lines), args.lines))

        rows = []
        for name, write in WRITERS.items():
            seconds = []
            for times in (1, 10):
                write(work / name, lines * times)
                seconds.append(cpu_seconds(work / name, work, until="ingest"))
            rows.append((name, f"{seconds[0]:.1f} s", f"{seconds[1]:.1f} s", f"{seconds[1] / seconds[0]:.1f}"))
        harness.show(("File", "CPU", "At ten times the size", "Ratio"), rows)

        (work / "small").mkdir()
        next_lines = itertools.cycle(corpus_lines)
        for number in range(_SMALL_FILES):
            harness.write_lines(work / f"small/{number}.txt", itertools.islice(next_lines, 3))
        print(
            f"{_SMALL_FILES:,} files of three lines: {cpu_seconds(work / 'small', work, until='dedupe'):.1f} s of CPU"
        )


if __name__ == "__main__":
    main()
