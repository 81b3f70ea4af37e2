"""The check of what came out of a file, whatever its format: is it text, and is it all of the text?"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import listed
from fidelbpe.corpus.read.records import LocalFile, ReadingLog
from fidelbpe.text import garbling

_SAMPLED_DOCUMENTS = 200
_SAMPLED_CHARACTERS = 400
_EXAMPLE_CHARACTERS = 80
# A document of several lines has a fault if this share of them do.
_FAULTY_LINES_SHARE = 0.3
_WRONG_ENCODING_SHARE = 0.3
# A few documents may well quote a tag or start with a code.
_FEWEST_DOCUMENTS_WITH_MARKUP = 3
_DISTINCT_IDS_SHARE = 0.9
_MUCH_LEFT_OUT_SHARE = 0.4


@dataclass(frozen=True)
class _Markup:
    description: str
    pattern: re.Pattern[str]
    share: float = 0.5  # A file is refused if more of its documents than this have it.
    removed_by: str | None = None  # The key under `normalize` that removes it.
    is_id: bool = False  # Each document has another.


_TAG = r"(?:[A-Z][A-Z$+-]{0,7}|[BI]-[A-Z]+)"
_MARKUP = (
    _Markup("tags after words", re.compile(rf"(?:[^\sA-Z/_|](?:[/_|]{_TAG}| ?<{_TAG}>)(?: |$).*?){{2}}")),
    _Markup(
        "markup",
        re.compile(r"</?[A-Za-z][\w:-]*(?:\s[^<>=]*=[^<>]*|\s*/?)>|&(?:#x?[0-9a-fA-F]+|amp|quot|apos|nbsp|lt|gt);"),
        removed_by="html",
    ),
    _Markup("a wiki's markup", re.compile(r"\[\[.*\]\]|\{\{.*\}\}|'''"), removed_by="markdown"),
    # The commands of USFM, TeX and RTF, escapes such as \u1200, and records that were printed as text.
    _Markup(
        "markup", re.compile(r"^\s*\{?\\[a-z]+\d?\b|\\[a-z]+\{|(?:\\[ux][0-9a-fA-F]{2,4}){2}|^\[?\{['\"]\w+['\"]:")
    ),
    # A time code may have a line of its own, so it is in fewer of them.
    _Markup("time codes", re.compile(r"^[\[(]?\d+:\d\d(?::\d\d|[.,]\d{2,3}\b|[\])]|$)|\d --> \d"), share=0.25),
    # A plain number, as in "12. ", is how prose numbers a list.
    _Markup(
        "an id at the start",
        re.compile(
            r"^(?:(?=[!-~]*[A-Za-z])(?=[!-~]*\d)[!-~]{4,}|0\d{2,}|\d{6,}|\d+[-_:]\d[\d_:-]*)\s(?=\s*\S)|^\d+[;|\t]"
        ),
        share=0.8,
        is_id=True,
    ),
    _Markup("an id at the end", re.compile(r"\s\(?[A-Za-z][A-Za-z_-]*\d[\dA-Za-z_-]+\)?$"), share=0.8, is_id=True),
)


class DocumentSample:
    """The starts of documents that are evenly spread over a file, whose length is not known beforehand."""

    def __init__(self) -> None:
        self.starts: list[str] = []
        self.total_bytes = 0
        self._step = 1  # Every document whose number is a multiple of this is in the sample.
        self._count = 0

    def add(self, texts: pa.Array) -> None:
        while (self._count + len(texts)) // self._step > _SAMPLED_DOCUMENTS:
            self._step *= 2
            self.starts = self.starts[::2]
        first_position = -self._count % self._step
        positions = range(first_position, len(texts), self._step)
        self.starts += [(texts[position].as_py() or "")[:_SAMPLED_CHARACTERS] for position in positions]
        self._count += len(texts)
        self.total_bytes += pc.sum(pc.binary_length(texts)).as_py() or 0


def check(sample: DocumentSample, file: LocalFile, reading_log: ReadingLog) -> None:
    """Refuse a file that was misread. A user who names its format means it, and is only warned."""
    documents = [start.strip().split("\n") for start in sample.starts if start.strip()]
    problem = _wrong_encoding(documents, file)
    is_format_named = file.settings.format != "auto"
    if problem and is_format_named:
        reading_log.warnings.append(problem)
    if not is_format_named:
        problem = problem or _markup(documents, file)
        if problem:
            raise Unreadable(f"{problem} To take it as it is, set input.format: {_format_to_name(file, reading_log)}.")
    _warn_of_losses(sample, reading_log)


def _format_to_name(file: LocalFile, reading_log: ReadingLog) -> str:
    if file.depth > 0:
        return "zip or tar"
    return "txt" if file.format == "txt" else reading_log.layouts[0].format


def _wrong_encoding(documents: Sequence[list[str]], file: LocalFile) -> str | None:
    for description, test in garbling.TESTS.items():
        examples = _faulty_lines(documents, test)
        if len(examples) > _WRONG_ENCODING_SHARE * len(documents):
            return (
                f"its encoding is wrong. Read as {file.settings.encoding}, {len(examples) / len(documents):.0%} of a "
                f"sample looks like {description}, such as {_quoted(examples[0])}. Save it again from its source as "
                "Unicode text, or name its encoding in input.encoding."
            )
    return None


def _markup(documents: Sequence[list[str]], file: LocalFile) -> str | None:
    for markup in _MARKUP:
        if markup.removed_by in file.cleaned_later:
            continue
        examples = _faulty_lines(documents, markup.pattern.search)
        is_common = len(examples) >= _FEWEST_DOCUMENTS_WITH_MARKUP and len(examples) > markup.share * len(documents)
        if not is_common or (markup.is_id and not _are_distinct(markup.pattern, examples)):
            continue
        advice = f"Set normalize.{markup.removed_by}=true, or convert" if markup.removed_by else "Convert"
        return (
            f"{len(examples) / len(documents):.0%} of a sample of its documents hold {markup.description}, such as "
            f"{_quoted(examples[0])}. {advice} it to plain text."
        )
    return None


def _faulty_lines(documents: Sequence[list[str]], is_faulty: Callable[[str], object]) -> list[str]:
    """One line from each document that has the fault."""
    examples = []
    for lines in documents:
        faulty_lines = [line for line in lines if is_faulty(line)]
        if len(faulty_lines) >= _FAULTY_LINES_SHARE * len(lines):
            examples.append(faulty_lines[0])
    return examples


def _are_distinct(pattern: re.Pattern[str], lines: list[str]) -> bool:
    matches = {match for line in lines for match in pattern.findall(line)}
    return len(matches) >= _DISTINCT_IDS_SHARE * len(lines)


def _quoted(line: str) -> str:
    return repr(line[:_EXAMPLE_CHARACTERS])


def _warn_of_losses(sample: DocumentSample, reading_log: ReadingLog) -> None:
    for layout in reading_log.layouts:
        if layout.left_out_share > _MUCH_LEFT_OUT_SHARE:
            reading_log.warnings.append(
                f"over {_MUCH_LEFT_OUT_SHARE:.0%} of its prose is in fields that were left out, among "
                f"{listed(layout.left_out)}. --column can add them"
            )
    omitted_bytes = reading_log.omitted.total()
    if omitted_bytes > _MUCH_LEFT_OUT_SHARE * (omitted_bytes + sample.total_bytes):
        [(largest_kind, _)] = reading_log.omitted.most_common(1)
        reading_log.warnings.append(
            f"over {_MUCH_LEFT_OUT_SHARE:.0%} of its text was left out, most of it {largest_kind}"
        )
