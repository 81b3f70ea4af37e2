"""Markdown. Each paragraph, heading, list item or table cell is a document, without its marks."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from fidelbpe.corpus.read import decoding, pages
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batches_of

_FRONT_MATTER = re.compile(r"\A(---|\+\+\+) *\n(?=[\w-]+ ?[:=]).*?\n(?:\1|\.\.\.) *\n", re.DOTALL)
_FOOTNOTE_MARK = re.compile(r"\[\^[^\[\]\s]+\](?::[ \t]*)?")
_LINE_BREAK_TAG = re.compile(r"<br\b", re.IGNORECASE)


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    documents = _blocks(decoding.whole_text(file.text_blocks()), reading_log)
    if file.settings.document == "file":
        documents = iter([Document(1, "\n".join(block.text for block in documents if block.text))])
    return batches_of(documents, reading_log)


def _blocks(source: str, reading_log: ReadingLog) -> Iterator[Document]:
    front_matter = _FRONT_MATTER.match(source)
    if front_matter:
        reading_log.omit("front matter", front_matter[0])
        source = "\n" * front_matter[0].count("\n") + source[front_matter.end() :]  # The lines keep their numbers.
    source = _FOOTNOTE_MARK.sub("", source)

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for token in parser.parse(source):
        if token.type == "fence":
            reading_log.omit("code", token.content)
            continue
        if token.type == "inline":
            text = "".join(map(_text_of, token.children or []))
        elif token.type == "html_block":
            text = pages.all_text(token.content)
        elif token.type == "code_block":
            text = token.content  # In a corpus, what is indented is more often verse than code.
        else:
            continue
        reading_log.records += 1
        first_line = token.map[0] + 1 if token.map else reading_log.records
        yield Document(first_line, text.strip())


def _text_of(span: Token) -> str:
    if span.type in ("text", "code_inline"):
        return span.content
    is_line_break = span.type in ("softbreak", "hardbreak") or _LINE_BREAK_TAG.match(span.content)
    return "\n" if is_line_break else ""
