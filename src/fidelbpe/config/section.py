"""What every section of the config is built from."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from fidelbpe.storage import credentials


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )


def setting(default: Any, description: str, **limits: Any) -> Any:
    """A field with its default, or `...` if it has none, and its row in docs/configuration.md."""
    return Field(default, description=description, **limits)


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError("use up to 80 letters, digits, '.', '_' or '-', starting with a letter or digit")
    return name


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


OneOrMany = BeforeValidator(_listed)
Name = Annotated[str, AfterValidator(_safe_name)]
Location = Annotated[str, Field(min_length=1), AfterValidator(credentials.parted)]
Locations = Annotated[tuple[Location, ...], OneOrMany]
Strings = Annotated[tuple[str, ...], OneOrMany]
Share = Annotated[float, Field(ge=0, le=1)]
VocabSize = Annotated[int, Field(gt=0, le=2_000_000)]
