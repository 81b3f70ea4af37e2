"""How a tokenizer is measured, gated, compressed and published."""

from typing import Literal, Self

from pydantic import model_validator

from fidelbpe.config.section import Location, Locations, Section, VocabSizes, setting

# The lowest and the highest level of each format.
_COMPRESSION_LEVELS = {"gzip": (0, 9), "bz2": (1, 9), "xz": (0, 9), "zstd": (1, 22)}


class Evaluate(Section):
    files: Locations = setting((), "Your own text to measure on, which is kept out of training")
    reference: Location | None = setting(None, "A parallel file to state costs against")
    baseline: bool = setting(True, "Also train the stock recipe, to compare with")
    compare: Locations = setting((), "Other tokenizers to compare with")
    sizes: VocabSizes = setting((), "Other vocabulary sizes to try")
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
