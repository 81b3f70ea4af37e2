"""What a file holds, where its extension says too little: .txt and .xml."""

import re
from collections import Counter

from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.records import Account, LocalFile

_LOOKED_AT, _MOST_LINES = 1 << 16, 500
_NEARLY_ALL = 0.9
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
_MARKUP_ROOT = re.compile(r"(?s)\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*)*(?:<!doctype\s+(\w+)|<(\w+))", re.IGNORECASE)
_TAG = re.compile(r"O|[BIESLU]-\S+")
_PART_OF_SPEECH = re.compile(r"[A-Z][A-Z$_+-]{0,11}")
_DESCRIPTIONS = {
    "fasttext": "fastText's labelled lines",
    "conll": "CoNLL's word on each line",
    "tsv": "a table with tabs",
}


def format_inside(file: LocalFile, account: Account) -> str:
    if file.format not in ("txt", "xml"):
        return file.format
    head = next(file.text_blocks(), "")[:_LOOKED_AT]
    markup = _MARKUP_ROOT.match(head)
    root = (markup[1] or markup[2]).lower() if markup else None
    if file.format == "xml":
        return root if root in ("mediawiki", "tmx", "html") else "xml"
    if root == "html":
        raise Unreadable(
            "it holds an HTML page, such as a site sends when it wants you to sign in. If the page is the text, "
            "set input.format=html, or txt to train on the markup too."
        )
    if _JSON_START.match(head):
        raise Unreadable("it holds JSON. Rename it to .json, or set input.format=txt to train on the syntax too.")
    layout = _layout(head) if file.settings.document == "line" else None
    if layout:
        account.notes.append(f"read as {_DESCRIPTIONS[layout]}; input.format=txt would take each line as it is")
    return layout or "txt"


def _layout(head: str) -> str | None:
    all_lines = head.split("\n")[: -1 if len(head) == _LOOKED_AT else None][:_MOST_LINES]
    lines = [line for line in all_lines if line.strip() and not line.startswith(("# ", "-DOCSTART-"))]
    if _nearly_all([line.lstrip().startswith("__label__") for line in lines]):
        return "fasttext"
    if len(lines) < 2:
        return None
    if _is_tagged_words(lines, has_gaps=not all(map(str.strip, all_lines[:-1]))):
        return "conll"
    # A tab that indents a line parts no cells.
    return "tsv" if _nearly_all(["\t" in line.strip() for line in lines]) and _has_steady_width(lines) else None


def _is_tagged_words(lines: list[str], has_gaps: bool) -> bool:
    if _nearly_all([line.count("\t") == 9 and line[0].isdigit() for line in lines]):
        return True
    rows = [line.split() for line in lines]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if not 2 <= width <= 6 or not _nearly_all([len(row) == width for row in rows]):
        return False
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))[1:]
    patterns = [_TAG, _PART_OF_SPEECH] if has_gaps else [_TAG]
    return any(_nearly_all([bool(tag.fullmatch(cell)) for cell in column]) for column in columns for tag in patterns)


def _has_steady_width(lines: list[str]) -> bool:
    """A last cell may be optional."""
    widths = Counter(line.count("\t") for line in lines).most_common(2)
    return sum(count for _, count in widths) >= _NEARLY_ALL * len(lines)


def _nearly_all(tests: list[bool]) -> bool:
    return bool(tests) and sum(tests) >= _NEARLY_ALL * len(tests)
