"""How a tokenizer is measured, gated, compressed and published."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fidelbpe.config.section import Location, Locations, Section, Strings, VocabSizes, setting

# The lowest and the highest level of each format.
_COMPRESSION_LEVELS = {"gzip": (0, 9), "bz2": (1, 9), "xz": (0, 9), "zstd": (1, 22)}
_MULTIPLIERS = {"K": 10**3, "M": 10**6, "B": 10**9}


def _as_count(value: Any) -> Any:
    """Spells out "300M" or "1.5B"."""
    shortened = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMB])", str(value).strip().upper())
    if not shortened:
        return value
    number, suffix = shortened.groups()
    return round(float(number) * _MULTIPLIERS[suffix])


_ParameterCount = Annotated[int, Field(ge=10**5, le=10**13), BeforeValidator(_as_count)]


class Evaluate(Section):
    files: Locations = setting((), "Your own text to measure on, which is kept out of training")
    reference: Location | None = setting(None, "A parallel file to state costs against")
    baseline: bool = setting(True, "Also train the stock recipe, to compare with")
    compare: Locations = setting((), "Other tokenizers to compare with")
    sizes: VocabSizes = setting((), "Other vocabulary sizes to try")
    recipes: Strings = setting((), "Other recipes to try")
    model_size: _ParameterCount | None = setting(
        None, "Your model's parameters, such as `300M`, for [advice on a size](recipes.md#choosing-a-size)"
    )
    sample_mb: float = setting(2.0, "The most text measured from each source or file", gt=0, le=1000)


class Gates(Section):
    regression: bool = setting(True, "Refuse a tokenizer that is worse than the latest")
    margin: float = setting(0.02, "By more than this share of tokens or, for a model, of its figure", ge=0)
    keep_ids: bool = setting(False, "Refuse a tokenizer in which an id of the latest changes its meaning")
    min_gain: float | None = setting(None, "Leave the latest alone unless this share of tokens is saved", ge=0, le=1)
    no_harm: bool = setting(True, "Refuse an adapted or trimmed [model](adapting.md#what-is-checked) that got worse")


class Compress(Section):
    format: Literal["gzip", "bz2", "xz", "zstd", "none"] = setting("gzip", "Or `bz2`, `xz`, `zstd`, `none`")
    level: int = setting(6, "Up to 9, or 22 for `zstd`")

    @model_validator(mode="after")
    def _check_level(self) -> Self:
        if self.format == "none":
            return self
        lowest, highest = _COMPRESSION_LEVELS[self.format]
        if not lowest <= self.level <= highest:
            raise ValueError(f"level runs from {lowest} to {highest} for {self.format}")
        return self


class Publishing(Section):
    to: Locations = setting((), "Further folders or URLs for the release")
    hub: str | None = setting(None, "A Hub repository, `owner/name`", pattern=r"^[\w.-]+/[\w.-]+$")
    private: bool = setting(True, "Upload only to a private repository")
    license: str | None = setting(None, "The licence in the model card")
