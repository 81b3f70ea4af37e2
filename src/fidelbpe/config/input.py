"""How files are read."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator

from fidelbpe.config.section import Section, Strings, setting


def _canonical_encoding(name: str) -> str:
    """Python's own name for the encoding: "UTF8" is "utf-8"."""
    try:
        "".encode(name)  # Unlike `codecs.lookup`, this refuses the codecs that are not for text, such as "hex".
    except LookupError:
        raise ValueError("this is not a text encoding; try utf-8, utf-16-le or cp1252") from None
    return codecs.lookup(name).name


_Encoding = Annotated[str, AfterValidator(_canonical_encoding)]


class Input(Section):
    format: str = setting("auto", "By extension, or the name of a [format](input.md#formats)")
    columns: Strings = setting((), "The fields with the text, as `--column`")
    encoding: _Encoding = setting("utf-8", "For files with no BOM")
    document: Literal["line", "paragraph", "file"] = setting("line", "In text files; or `paragraph`, `file`")
