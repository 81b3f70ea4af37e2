"""What was decided about a file, and how to say it."""

from collections.abc import Sequence
from dataclasses import dataclass

from fidelbpe.config.input import NO_DELIMITER, NO_HEADER

_SHOWN_FIELDS = 8


@dataclass(frozen=True)
class FileLayout:
    """How to read a file, or one sheet of a workbook. A part that its format doesn't have is None or empty."""

    format: str
    sheet: str | None = None

    delimiter: str | None = None  # NO_DELIMITER in a table of one column.
    is_padded: bool = False  # A space follows each delimiter.
    quote: str = '"'
    escape: str | None = None  # What comes before a quote inside a cell, if that is not a second quote.
    may_span_lines: bool = True  # A quoted cell may have several lines.
    header: int | None = None  # Its line, or NO_HEADER.
    column_names: tuple[str, ...] | None = None  # For records that are rows of cells. Empty if they have no names.

    keyed_objects: frozenset[str] = frozenset()  # The routes of the objects whose keys are ids or words.
    fields: tuple[str, ...] = ()  # The paths of the text.
    left_out: tuple[str, ...] = ()  # The other fields that have strings.
    left_out_share: float = 0  # Of all the prose in the file.

    def in_words(self) -> str:
        """Such as "read as csv, delimiter ';', header in line 3; text from 'body'; left out 'id'"."""
        shape = [f"read as {self.format}"]
        if self.sheet is not None:
            shape.append(f"sheet {self.sheet!r}")
        if self.delimiter == NO_DELIMITER:
            shape.append("one column")
        elif self.delimiter is not None:
            shape.append(f"delimiter {self.delimiter!r}")
        if self.header == NO_HEADER:
            shape.append("no header")
        elif self.header is not None:
            shape.append(f"header in line {self.header}")

        parts = [", ".join(shape)]
        if self.fields:
            parts.append(f"text from {listed(self.fields)}")
        if self.left_out:
            parts.append(f"left out {listed(self.left_out)}")
        return "; ".join(parts)


def listed(fields: Sequence[str]) -> str:
    names = []
    for field in fields[:_SHOWN_FIELDS]:
        if field:
            names.append(repr(field))
        else:
            names.append("the bare strings")  # A record that is only a string has no name for it.
    shown = ", ".join(names)
    if len(fields) > _SHOWN_FIELDS:
        shown += f" and {len(fields) - _SHOWN_FIELDS:,} more"
    return shown
