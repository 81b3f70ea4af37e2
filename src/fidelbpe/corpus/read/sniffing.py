"""What a file holds, where its extension says too little: .txt and .xml."""

import re
from collections import Counter
from collections.abc import Sequence

from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import LocalFile, ReadingLog

_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES = 500
_NEARLY_ALL = 0.9

_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_MARKUP_START = re.compile(
    r"""
    \s* (?: <\?.*?\?>\s* | <!--.*?-->\s* )*     # Declarations and comments.
    (?: <!doctype\s+ | < ) (?P<root>\w+)
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
# Each of these has a reader of the same name.
_KNOWN_XML_ROOTS = ("mediawiki", "tmx", "html")

_CONLL_COMMENT_STARTS = ("# ", "-DOCSTART-")
_CONLLU_TABS = 9
_CONLL_WIDTHS = range(2, 7)
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")
_PART_OF_SPEECH_TAG = re.compile(r"[A-Z][A-Z$_+-]{0,11}")

_DESCRIPTIONS = {
    "fasttext": "fastText's labelled lines",
    "conll": "CoNLL's word on each line",
    "tsv": "a table with tabs",
}


def format_inside(file: LocalFile, reading_log: ReadingLog) -> str:
    """The format to read the file in, judging by its start."""
    if file.format == "xml":
        return _format_inside_xml(file)
    if file.format == "txt":
        return _format_inside_txt(file, reading_log)
    return file.format


def _format_inside_xml(file: LocalFile) -> str:
    root = _root_element(_head(file))
    return root if root in _KNOWN_XML_ROOTS else "xml"


def _format_inside_txt(file: LocalFile, reading_log: ReadingLog) -> str:
    head = _head(file)
    if _root_element(head) == "html":
        raise Unreadable(
            "it holds an HTML page, such as a site sends when it wants you to sign in. If the page is the text, "
            "set input.format=html, or txt to train on the markup too."
        )
    if _JSON_START.match(head):
        raise Unreadable("it holds JSON. Rename it to .json, or set input.format=txt to train on the syntax too.")
    if file.settings.document != "line":
        return "txt"
    format_name = _format_of_lines(_whole_lines_of(head))
    if format_name != "txt":
        reading_log.notes.append(
            f"read as {_DESCRIPTIONS[format_name]}; input.format=txt would take each line as it is"
        )
    return format_name


def _head(file: LocalFile) -> str:
    first_block = next(file.text_blocks(), "")
    return first_block[:_HEAD_CHARACTERS]


def _root_element(head: str) -> str:
    """Its name in lower case, or "" if the text is not markup."""
    start = _MARKUP_START.match(head)
    return start["root"].lower() if start else ""


def _whole_lines_of(head: str) -> list[str]:
    lines = head.split("\n")
    if len(head) == _HEAD_CHARACTERS:
        lines.pop()  # The file goes on, so this one is cut short.
    return lines[:_HEAD_LINES]


def _format_of_lines(all_lines: list[str]) -> str:
    lines = [line for line in all_lines if line.strip() and not line.startswith(_CONLL_COMMENT_STARTS)]
    starts_with_label = [line.lstrip().startswith("__label__") for line in lines]
    if _nearly_all(starts_with_label):
        return "fasttext"
    if len(lines) < 2:
        return "txt"
    # The last item is left out: it is "" in any file that ends in a line feed.
    has_blank_lines = any(not line.strip() for line in all_lines[:-1])
    if _is_conllu(lines) or _is_tagged_words(lines, has_blank_lines=has_blank_lines):
        return "conll"
    if _is_table(lines):
        return "tsv"
    return "txt"


def _is_conllu(lines: list[str]) -> bool:
    return _nearly_all([_is_conllu_word(line) for line in lines])


def _is_conllu_word(line: str) -> bool:
    """Whether the line has ten columns, and starts with the word's number in its sentence."""
    return line.count("\t") == _CONLLU_TABS and line[0].isdigit()


def _is_tagged_words(lines: list[str], *, has_blank_lines: bool) -> bool:
    """Whether the lines have a word and then a few columns, one of which is tags."""
    rows = [line.split() for line in lines]
    rows_by_width = Counter(len(row) for row in rows)
    [(width, _)] = rows_by_width.most_common(1)
    is_regular = _nearly_all([len(row) == width for row in rows])
    if width not in _CONLL_WIDTHS or not is_regular:
        return False
    full_rows = [row for row in rows if len(row) == width]
    for position in range(1, width):
        column = [row[position] for row in full_rows]
        if _nearly_all_match(_ENTITY_TAG, column):
            return True
        # Capitals may as well be a table's labels, so they count only if blank lines part the sentences.
        if has_blank_lines and _nearly_all_match(_PART_OF_SPEECH_TAG, column):
            return True
    return False


def _is_table(lines: list[str]) -> bool:
    # A tab that only indents a line separates no cells.
    if not _nearly_all(["\t" in line.strip() for line in lines]):
        return False
    # Two widths are allowed, since the last cell may be optional.
    lines_by_tab_count = Counter(line.count("\t") for line in lines)
    regular_lines = sum(count for _, count in lines_by_tab_count.most_common(2))
    return regular_lines >= _NEARLY_ALL * len(lines)


def _nearly_all_match(pattern: re.Pattern[str], cells: Sequence[str]) -> bool:
    return _nearly_all([pattern.fullmatch(cell) is not None for cell in cells])


def _nearly_all(answers: list[bool]) -> bool:
    if not answers:
        return False
    return answers.count(True) >= _NEARLY_ALL * len(answers)
