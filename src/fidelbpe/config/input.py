"""How files are read."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from fidelbpe.config.section import Section, Strings, setting

AUTO = "auto"
NO_DELIMITER = "none"
NO_HEADER = 0
_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "pipe": "|", "space": " "}


def _canonical_encoding(name: str) -> str:
    """Python's own name for the encoding: "UTF8" is "utf-8"."""
    try:
        "".encode(name)  # Unlike `codecs.lookup`, this refuses the codecs that are not for text, such as "hex".
    except LookupError:
        raise ValueError("this is not a text encoding; try utf-8, utf-16-le or cp1252") from None
    return codecs.lookup(name).name


def _canonical_delimiter(name: str) -> str:
    delimiter = _DELIMITER_NAMES.get(name.lower(), name)
    if delimiter.lower() in (AUTO, NO_DELIMITER):
        return delimiter.lower()
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError("give one character, such as ';', or tab, or none for a table of one column")
    return delimiter


def _header_line(value: Any) -> Any:
    """`true` is the first line, and `false` and `none` are NO_HEADER."""
    if value == AUTO:
        return value
    if str(value).lower() in ("none", "no"):
        return NO_HEADER
    if not isinstance(value, int) or value < 0:
        raise ValueError("give the header's line, counting from 1, or none")
    return int(value)


_Encoding = Annotated[str, AfterValidator(_canonical_encoding)]
_Delimiter = Annotated[str, AfterValidator(_canonical_delimiter)]
_Header = Annotated[int | Literal["auto"], BeforeValidator(_header_line)]


class Input(Section):
    format: str = setting(AUTO, "By extension, or the name of a [format](input.md#formats)")
    delimiter: _Delimiter = setting(AUTO, "Between a table's cells: a character, `tab`, or `none` for one column")
    header: _Header = setting(AUTO, "The line of a table's header, counting from 1, or `none`")
    columns: Strings = setting((), "The fields with the text, as `--column`")
    keep: Strings = setting((), "Other fields, such as a URL or a label, for `prepare` to write beside the text")
    encoding: _Encoding = setting("utf-8", "For files with no BOM")
    document: Literal["line", "paragraph", "file"] = setting("line", "In text files; or `paragraph`, `file`")
