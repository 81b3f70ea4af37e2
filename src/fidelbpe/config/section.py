"""What every section of the config is built from."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from fidelbpe.storage import credentials


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,  # Building the validators at import would slow the commands that read no config.
        allow_inf_nan=False,
        coerce_numbers_to_str=True,  # So that `name: 2024` needs no quotes.
    )


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A field. `default` is `...` if it is required, and `description` is its row in docs/configuration.md."""
    return Field(default, description=description, **limits)


def _check_name(name: str) -> str:
    """A name becomes part of a path, so it must be safe as one."""
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError("use up to 80 letters, digits, '.', '_' or '-', starting with a letter or digit")
    return name


def _as_list(value: Any) -> Any:
    if isinstance(value, str | int | float):
        return [value]
    return value


MAX_VOCAB_SIZE = 2_000_000

OneOrMany = BeforeValidator(_as_list)  # Where a list is expected, `data: a.txt` stands for `data: [a.txt]`.
Name = Annotated[str, AfterValidator(_check_name)]
Location = Annotated[str, Field(min_length=1), AfterValidator(credentials.stripped)]  # No Config holds a password.
Locations = Annotated[tuple[Location, ...], OneOrMany]
Strings = Annotated[tuple[str, ...], OneOrMany]
Share = Annotated[float, Field(ge=0, le=1)]
VocabSize = Annotated[int, Field(gt=0, le=MAX_VOCAB_SIZE)]
VocabSizes = Annotated[tuple[VocabSize, ...], OneOrMany]
