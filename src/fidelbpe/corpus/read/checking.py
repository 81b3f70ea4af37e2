"""The check of what came out of a file, whatever its format: is it text, and is it all of the text?"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fidelbpe.config.input import AUTO
from fidelbpe.corpus.read import pages
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import listed
from fidelbpe.corpus.read.records import LocalFile, ReadingLog
from fidelbpe.errors import InputError
from fidelbpe.text import garbling

_SAMPLED_DOCUMENTS = 128
# A fault that is common enough to matter shows in the first of them.
_DOCUMENTS_TRIED_FIRST = 24
_FEWEST_IN_FIRST_TRY = 2
_SCRAMBLING_FACTOR = 0x9E3779B9  # From the golden ratio, so that no pattern in the lines hides from it.
_SAMPLED_CHARACTERS = 300
_LONG_DOCUMENT_CHARACTERS = 5000
_EXAMPLE_CHARACTERS = 80
# A document of several lines has a fault if this share of them do.
_FAULTY_LINES_SHARE = 0.3
_WRONG_ENCODING_SHARE = 0.3
# A line or two may well quote a tag or start with a code.
_FEWEST_LINES_WITH_MARKUP = 3
_FEWEST_DOCUMENTS_TO_BE_SURE = 20
_MISREAD_FILES_SHARE = 0.05
_DISTINCT_IDS_SHARE = 0.9
_MUCH_LEFT_OUT_SHARE = 0.4


@dataclass(frozen=True)
class _Markup:
    description: str
    pattern: re.Pattern[str]
    share: float = 0.5  # A file is refused if more of its documents than this have it.
    removed_by: str | None = None  # The key under `normalize` that removes it.
    is_id: bool = False  # Each document has another.


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_TAG = r"(?:[A-Z][A-Z$+-]{0,7}|[BI]-[A-Z]+)"
_TAGGED_WORD = "|".join(
    [
        rf"[^\sA-Z/_|][/_|\\]{_TAG}",  # ቤት/NN
        rf"[^\sA-Z/_|] ?<{_TAG}>",  # ቤት <N>
        r"[^\x00-\x7f][/_][a-z]{1,8}",  # ቤት/noun
    ]
)
_MARKUP = (
    _Markup("tags after words", re.compile(rf"(?:(?:{_TAGGED_WORD})(?: |$).*?){{2}}")),
    _Markup(
        "markup",
        _any_of(
            pages.TAG.pattern,  # <a href="x">
            r"&(?:#x?[0-9a-fA-F]+|amp|quot|apos|nbsp|lt|gt);",
        ),
        removed_by="html",
    ),
    _Markup("a wiki's markup", _any_of(r"\[\[.*\]\]", r"\{\{.*\}\}", "'{3}"), removed_by="markdown"),
    _Markup("Markdown", _any_of(r"\]\(https?://", r"\*\*\w[^*]*\*\*"), removed_by="markdown"),
    _Markup(
        "markup",
        _any_of(
            r"^\s*\{?\\[a-z]+\d?\b|\\[a-z]+\{",  # The commands of USFM, TeX and RTF.
            r"(?:\\[ux][0-9a-fA-F]{2,4}){2}",  # \u1200\u1201
            r"^\[?\{['\"]\w+['\"]:",  # {'text': ...
            r"\[/(?:[biu]|url|quote|color|size)\]",  # A forum's [b]bold[/b].
        ),
    ),
    _Markup(
        "time codes",
        _any_of(
            r"^[\[(]?\d+:\d\d(?::\d\d|[.,]\d{2,3}\b|[\])]|$)",  # [01:02] and 0:01:02
            r"\d --> \d",
            r"^\{\d+\}\{\d*\}",  # {100}{180}
        ),
        share=0.25,  # A time code may have a line of its own, so it is in fewer of them.
    ),
    _Markup("time codes", re.compile(r"^\[?\d+[/.-]\d+[/.-]\d+,? \d+:\d\d")),  # A chat's 12/03/2023, 10:10.
    # A plain number, as in "12. ", is how prose numbers a list.
    _Markup(
        "an id at the start",
        _any_of(
            r"^(?=[!-~]*[A-Za-z])(?=[!-~]*\d)[!-~]{4,}\s+(?=\S)",  # amh_0001 and a space
            r"^(?:0\d{2,}|\d{6,}|\d+[-_:]\d[\d_:-]*)\s+(?=\S)",  # 007, 123456 or 1-2, and a space
            r"^[A-Za-z_-]*\d+(?:[;|\t]|,(?=[^\s\d]))",  # 12; and doc12,
            r'^\( ?[A-Za-z_-]*\d+ "',  # ( amh_0001 "
            r"^[A-Za-z][A-Za-z\d._-]* ?=",  # menu.title=
        ),
        share=0.8,
        is_id=True,
    ),
    # (amh_0001)
    _Markup("an id at the end", re.compile(r"\s\(?[A-Za-z][A-Za-z_-]*\d[\dA-Za-z_-]+\)?$"), share=0.8, is_id=True),
)


class DocumentSample:
    """Excerpts of some documents from all over a file, whose length is not known beforehand.

    Each document's number is scrambled, and those with the lowest results are in the sample.
    """

    def __init__(self) -> None:
        self.documents = 0
        self.total_bytes = 0
        self._excerpts: dict[int, str] = {}  # By scrambled number, the lowest first.

    def add(self, texts: pa.Array) -> None:
        for position in self._positions_to_try(len(texts)):
            text = texts[position].as_py() or ""
            self._excerpts[_scrambled(self.documents + position)] = _excerpts_of(text)
        self._excerpts = dict(sorted(self._excerpts.items())[:_SAMPLED_DOCUMENTS])
        self.documents += len(texts)
        self.total_bytes += texts.nbytes

    def _positions_to_try(self, count: int) -> Iterable[int]:
        """Those in a batch whose documents may enter the sample."""
        if count <= _DOCUMENTS_TRIED_FIRST:
            return range(count)
        scrambled = _scrambled(np.arange(self.documents, self.documents + count))
        is_full = len(self._excerpts) == _SAMPLED_DOCUMENTS
        positions = np.flatnonzero(scrambled < max(self._excerpts)) if is_full else np.arange(count)
        lowest_first = positions[np.argsort(scrambled[positions])]
        return lowest_first[:_SAMPLED_DOCUMENTS].tolist()

    def lines_by_document(self) -> list[list[str]]:
        return [text.strip().split("\n") for text in self._excerpts.values() if text.strip()]


def _excerpts_of(text: str) -> str:
    """Its start and, if it is long, the starts of some lines further in."""
    excerpts = [text[:_SAMPLED_CHARACTERS]]
    if len(text) > _LONG_DOCUMENT_CHARACTERS:
        for fraction in (0.25, 0.5, 0.75):
            line_end = text.find("\n", int(fraction * len(text)))
            if line_end != -1:
                excerpts.append(text[line_end + 1 : line_end + 1 + _SAMPLED_CHARACTERS])
    return "\n".join(excerpts)


def _scrambled(numbers: Any) -> Any:
    return numbers * _SCRAMBLING_FACTOR % 2**32


def check(sample: DocumentSample, file: LocalFile, reading_log: ReadingLog) -> None:
    """Refuse a file that was misread. A short one is only entered in the log, for `refuse_if_common` to judge."""
    reading_log.files += 1
    _warn_of_losses(sample, reading_log)
    documents = sample.lines_by_document()
    are_garbled_ones_dropped = "quality" in file.cleaned_later
    problem = None if are_garbled_ones_dropped else _wrong_encoding(documents, file)
    if file.settings.format != AUTO:  # A user who names the format means it.
        if problem:
            reading_log.warnings.append(problem)
        return
    problem = problem or _markup(documents, file)
    if not problem:
        return
    problem += f" To take it as it is, set input.format: {_format_to_name(file, reading_log)}."
    if len(documents) >= _FEWEST_DOCUMENTS_TO_BE_SURE:
        raise Unreadable(problem)
    reading_log.misreadings.append(problem)


def refuse_if_common(misreadings: Sequence[str], file_count: int) -> None:
    """Among thousands of short files of prose, a few will look like markup by chance."""
    if misreadings and len(misreadings) >= _MISREAD_FILES_SHARE * file_count:
        raise InputError(misreadings[0])


def _format_to_name(file: LocalFile, reading_log: ReadingLog) -> str:
    if file.depth > 0:
        return "zip or tar"
    return "txt" if file.format == "txt" else reading_log.layouts[0].format


def _wrong_encoding(documents: Sequence[list[str]], file: LocalFile) -> str | None:
    for description, test in garbling.TESTS.items():
        share, lines = _faults(documents, test, least_share=_WRONG_ENCODING_SHARE)
        if lines:
            return (
                f"its encoding is wrong. Read as {file.settings.encoding}, {share:.0%} of a sample looks like "
                f"{description}, such as {_quoted(lines[0])}. Save it again from its source as Unicode text, or name "
                "its encoding in input.encoding."
            )
    return None


def _markup(documents: Sequence[list[str]], file: LocalFile) -> str | None:
    for markup in _MARKUP:
        if markup.removed_by in file.cleaned_later:
            continue
        share, lines = _faults(documents, markup.pattern.search, least_share=markup.share)
        if len(lines) < _FEWEST_LINES_WITH_MARKUP or (markup.is_id and not _are_distinct(markup.pattern, lines)):
            continue
        advice = f"Set normalize.{markup.removed_by}=true, or convert" if markup.removed_by else "Convert"
        return (
            f"{share:.0%} of a sample of its documents hold {markup.description}, such as {_quoted(lines[0])}. "
            f"{advice} it to plain text."
        )
    return None


def _faults(
    documents: Sequence[list[str]], is_faulty: Callable[[str], object], *, least_share: float
) -> tuple[float, list[str]]:
    """The share of the documents that have the fault, and their lines that show it, unless that share is too low."""
    most_clean_documents = (1 - least_share) * len(documents)
    faulty_documents = 0
    faulty_lines: list[str] = []
    for tried, lines in enumerate(documents, 1):
        found = list(filter(is_faulty, lines))
        if len(found) >= _FAULTY_LINES_SHARE * len(lines):
            faulty_documents += 1
            faulty_lines += found
        is_rare = tried == _DOCUMENTS_TRIED_FIRST and faulty_documents < _FEWEST_IN_FIRST_TRY
        if is_rare or tried - faulty_documents >= most_clean_documents:
            return 0, []
    return faulty_documents / max(len(documents), 1), faulty_lines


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
