"""How files are read."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator

from fidelbpe.config.section import Section, Strings, setting


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("this is not a text encoding; try utf-8, utf-16-le or cp1252") from None
    return codecs.lookup(name).name


class Input(Section):
    format: str = setting("auto", "By extension, or the name of a [format](input.md#formats)")
    columns: Strings = setting((), "The fields with the text, as `--column`")
    encoding: Annotated[str, AfterValidator(_known_encoding)] = setting("utf-8", "For files with no BOM")
    document: Literal["line", "paragraph", "file"] = setting("line", "In text files; or `paragraph`, `file`")
