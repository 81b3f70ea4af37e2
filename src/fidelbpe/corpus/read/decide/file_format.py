"""What a file holds, where its name says too little: .txt, .xml and .json."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fidelbpe.config.input import AUTO, NO_DELIMITER
from fidelbpe.corpus.read import fields
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.formats import conll
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import LocalFile

_HEAD_LINES = 500
_LINES_SEARCHED_FOR_HEADER = 10
_NEARLY_ALL = 0.9

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_FIRST_LINES_OF_INDENTED_JSON = ("[", "{", "[{")
_MARKUP_START = re.compile(
    r"""
    \s* (?: <\?.*?\?>\s* | <!--.*?-->\s* )*+    # Declarations and comments, with no going back into them.
    (?: <!doctype\s+ | < ) (?:\w+:)? (?P<root>\w+)
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_FORMAT_OF_XML_ROOT = {
    "mediawiki": "mediawiki",
    "tmx": "tmx",
    "html": "html",
    "worddocument": "wordxml",
}
_ANDROID_RESOURCE = re.compile(r"<(?:string|string-array|plurals|color|dimen|style)\s[^<>]*name=")
_WORD_NAMESPACE = "wordprocessingml"
_WIKIEXTRACTOR_START = re.compile(r'\s*<doc id="[^\n]*title="[^\n]*>\n')
_SUBTITLES_START = re.compile(r"\s*(?:WEBVTT|\[Script Info\]|\d+\s*\n[\d:,.]+ *--> *\d)")

_CONLL_COMMENT_STARTS = ("#", "-DOCSTART-")
_CONLL_WIDTHS = range(2, 7)
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")
_PART_OF_SPEECH_TAG = re.compile(r"[A-Z][A-Z$_+-]{0,11}")
_INDEX_OR_ID = re.compile(r"[!-~]*[\d_][!-~]*")


def of(file: LocalFile) -> str:
    if file.format in ("json", "jsonl"):
        return "jsonl" if _is_json_lines(file) else "json"
    is_named = file.settings.format != AUTO and file.depth == 0  # Inside an archive, the named one is the archive's.
    if is_named:
        return file.format
    if file.format == "xml":
        return _format_inside_xml(file.head)
    if file.format == "wikiextractor":
        return "jsonl" if _JSON_START.match(file.head) else _format_inside_txt(file)
    if file.format == "txt":
        return _format_inside_txt(file)
    return file.format


def _is_json_lines(file: LocalFile) -> bool:
    """Whether each line is a record. A .json may be JSON Lines and a .jsonl may not be, so the first line decides."""
    first_line, _, later_lines = file.head.lstrip().partition("\n")
    if file.format == "jsonl":
        return first_line.strip() not in _FIRST_LINES_OF_INDENTED_JSON
    if not later_lines.strip():
        return False
    try:
        return isinstance(json.loads(first_line, strict=False), dict)
    except (ValueError, RecursionError):
        return False


def _format_inside_xml(head: str) -> str:
    root = _root_element(head)
    if root in ("package", "document") and _WORD_NAMESPACE in head:
        return "wordxml"
    if _WIKIEXTRACTOR_START.match(head):
        return "wikiextractor"
    if root == "resources" and _ANDROID_RESOURCE.search(head):
        return "android"
    return _FORMAT_OF_XML_ROOT.get(root, "xml")


def _root_element(head: str) -> str:
    """Its name in lower case, or "" if the text is not markup."""
    start = _MARKUP_START.match(head)
    return start["root"].lower() if start else ""


def _format_inside_txt(file: LocalFile) -> str:
    head = file.head
    if _root_element(head) == "html":
        raise Unreadable(
            "it holds an HTML page, such as a site sends when it wants you to sign in. If the page is the text, "
            "set input.format=html, or txt to train on the markup too."
        )
    if _JSON_START.match(head):
        raise Unreadable("it holds JSON. Rename it to .json, or set input.format=txt to train on the syntax too.")
    if _WIKIEXTRACTOR_START.match(head):
        return "wikiextractor"
    if _SUBTITLES_START.match(head):
        return "subtitles"
    if file.settings.document != "line" or file.settings.delimiter == NO_DELIMITER:
        return "txt"
    if file.settings.delimiter != AUTO and file.settings.delimiter in head:
        return "csv"
    return _format_of_lines(head.split("\n")[:_HEAD_LINES])


def _format_of_lines(all_lines: list[str]) -> str:
    lines = [line for line in all_lines if line.strip() and not line.startswith(_CONLL_COMMENT_STARTS)]
    if _nearly_all(["__label__" in line for line in lines]):
        return "fasttext"
    if len(lines) < 2:
        return "txt"
    has_blank_lines = "\n\n" in "\n".join(line.strip() for line in all_lines).strip()
    if _is_word_on_each_line(lines, has_blank_lines=has_blank_lines):
        return "conll"
    if _is_table(lines, "\t"):
        return "tsv"
    if _is_table(lines, "|") or _has_header_with_text(lines):
        return "csv"
    return "txt"


def _is_word_on_each_line(lines: list[str], *, has_blank_lines: bool) -> bool:
    """Whether the lines have a word, and beside it its number in the sentence or a tag."""
    rows = [conll.cells_of(line) for line in lines]
    if _nearly_all([len(row) == conll.CONLLU_COLUMNS and _starts_with_a_number(row) for row in rows]):
        return True
    columns = _columns_of(rows)
    if len(columns) not in _CONLL_WIDTHS:
        return False
    has_single_words = _nearly_all([" " not in cell for column in columns for cell in column])
    if not has_single_words:
        return False
    if any(_nearly_all_match(_ENTITY_TAG, column) for column in columns):
        return True
    # Numbers and capitals may as well be a table's ids and labels, so they count only if blank lines part sentences.
    first_column = columns[0]
    is_numbered = all(cell.isdigit() for cell in first_column)
    numbers_start_again = is_numbered and first_column.count("1") > 1
    has_capitals = any(_nearly_all_match(_PART_OF_SPEECH_TAG, column) for column in columns[1:])
    return has_blank_lines and (numbers_start_again or has_capitals)


def _starts_with_a_number(row: list[str]) -> bool:
    first_cell = row[0]
    return first_cell[:1].isdigit()


def _columns_of(rows: list[list[str]]) -> list[Sequence[str]]:
    """The columns, or none unless nearly all rows have the same number of cells."""
    rows_by_width = Counter(len(row) for row in rows)
    for width, count in rows_by_width.most_common(1):
        if count >= _NEARLY_ALL * len(rows):
            full_rows = [row for row in rows if len(row) == width]
            return list(zip(*full_rows, strict=True))
    return []


def _is_table(lines: list[str], delimiter: str) -> bool:
    # One that only indents a line, or ends it, parts no cells.
    if not _nearly_all([delimiter in line.strip().strip(delimiter) for line in lines]):
        return False
    # Two widths are allowed, since the last cell may be optional.
    lines_by_count = Counter(line.count(delimiter) for line in lines)
    regular_lines = sum(count for _, count in lines_by_count.most_common(2))
    return regular_lines >= _NEARLY_ALL * len(lines)


def _has_header_with_text(lines: list[str]) -> bool:
    """Whether a line near the top is such as "id;text", and the rows below it have a cell for each name."""
    for position, line in enumerate(lines[:_LINES_SEARCHED_FOR_HEADER]):
        if "text" not in line.lower():
            continue
        for delimiter in "\t,;|":
            names = [fields.folded(cell).strip('"') for cell in line.split(delimiter)]
            is_header = len(names) > 1 and "text" in names and not any(map(fields.is_sentence, names))
            if not is_header:
                continue
            rows = csv.reader(lines[position:], delimiter=delimiter)
            if _nearly_all([len(row) >= len(names) for row in rows]):
                return True
    return False


def with_word_column(file: LocalFile, layout: FileLayout) -> FileLayout:
    """In CoNLL, the words are in the first column that has neither numbers, ids nor tags."""
    lines = file.head.split("\n")[:_HEAD_LINES]
    rows = [conll.cells_of(line) for line in lines if line.strip() and not line.startswith(_CONLL_COMMENT_STARTS)]
    columns = fields.by_position(_columns_of(rows), names=())
    named = [name for name in map(fields.folded, file.settings.columns) if name in columns]
    wordy = [name for name, cells in columns.items() if _are_words(cells)]
    is_indexed = _nearly_all([len(row) > 1 and _starts_with_a_number(row) for row in rows])
    usual = "column2" if is_indexed else "column1"
    best_first = [*named, *wordy, usual]
    return replace(layout, fields=(best_first[0],))


def _are_words(cells: Sequence[str]) -> bool:
    return not any(_nearly_all_match(pattern, cells) for pattern in (_INDEX_OR_ID, _ENTITY_TAG, _PART_OF_SPEECH_TAG))


def _nearly_all_match(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return _nearly_all([pattern.fullmatch(cell) is not None for cell in cells])


def _nearly_all(answers: list[bool]) -> bool:
    if not answers:
        return False
    return answers.count(True) >= _NEARLY_ALL * len(answers)
