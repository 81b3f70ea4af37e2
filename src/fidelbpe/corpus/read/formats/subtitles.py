"""Subtitles as SubRip, WebVTT or SubStation Alpha. Each cue is a document, without its times and styles."""

import html
import re
from collections.abc import Iterator

from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batches_of

_TIMES = re.compile(r"\s*\d[\d:,.]*\s*--?>\s*\d")
_CUE_NAME = re.compile(r"[A-Za-z_-]*\d[\dA-Za-z_-]*")
_STYLE = re.compile(r"</?[A-Za-z\d][^<>\n]*>|\{\\[^{}]*\}")
_SUBSTATION_START = "[Script Info]"
_SUBSTATION_CELLS = 10  # The last is the text, in which a comma parts nothing.
_SUBSTATION_LINE_BREAK = re.compile(r"\\[Nn]")


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    is_substation = file.head.lstrip().startswith(_SUBSTATION_START)
    cues = _substation_cues(file) if is_substation else _timed_cues(file, reading_log)
    return batches_of(_without_styles(cues, reading_log), reading_log)


def _without_styles(cues: Iterator[Document], reading_log: ReadingLog) -> Iterator[Document]:
    for cue in cues:
        reading_log.records += 1
        text = html.unescape(_STYLE.sub("", cue.text))
        yield Document(cue.line, text.strip())


def _timed_cues(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    """A cue's text runs from the line with its times to the next blank line."""
    cue_line = 0  # Outside a cue it is 0.
    text_lines: list[str] = []
    for number, line in file.numbered_lines():
        has_times = _TIMES.match(line)
        if has_times and text_lines and _CUE_NAME.fullmatch(text_lines[-1]):
            text_lines.pop()  # The cue had no text or no blank line after it, so this is the next one's name.
        # Some files have a blank line between the times and the text.
        is_end = has_times or (text_lines and not line.strip())
        if cue_line and is_end:
            yield Document(cue_line, "\n".join(text_lines))
            cue_line = 0
            text_lines = []
        if has_times:
            cue_line = number
        elif cue_line and line.strip():
            text_lines.append(line.strip())
        elif " " in line.strip() or not line.isascii():
            reading_log.omit("lines outside the cues", line)
    if cue_line:
        yield Document(cue_line, "\n".join(text_lines))


def _substation_cues(file: LocalFile) -> Iterator[Document]:
    for number, line in file.numbered_lines():
        if line.startswith("Dialogue:"):
            *_, text = line.split(",", _SUBSTATION_CELLS - 1)
            text = _SUBSTATION_LINE_BREAK.sub("\n", text)
            yield Document(number, text.replace(r"\h", " "))
