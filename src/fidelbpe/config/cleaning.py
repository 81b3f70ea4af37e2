"""How documents are cleaned, and which are dropped or held out."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fidelbpe.config.section import Name, Section, Share, Strings, setting

Homophones = Literal["keep", "amharic", "tigrinya"]
DEFAULT_SPREAD = 5


class Normalize(Section):
    defaults: bool = setting(True, "The conservative rules")
    homophones: Homophones = setting("keep", "Or fold them as `amharic` or `tigrinya`")
    labialized: bool = setting(False, "Join labialized spellings")
    wordspace_to_space: bool = setting(False, "`፡` to a space")
    numerals_to_digits: bool = setting(False, "Ethiopic numerals to digits")
    html: bool = setting(False, "Remove tags and decode entities")
    markdown: bool = setting(False, "Remove the marks of Markdown and of wikis")
    gbe_lookalikes: bool = setting(False, "Mend look-alike letters in Ewe and Fon")
    contacts: bool = setting(False, "Remove e-mail addresses and phone numbers")
    quality: bool = setting(False, "Drop the [junk of a crawl](normalization.md#junk), such as menus and spam")
    detect_language: bool = setting(False, "Give each document that has no `lang` [one](normalization.md#languages)")
    languages: Strings = setting((), "Keep only the documents in these languages, which turns detection on")
    min_length: int = setting(0, "Drop documents with fewer characters", ge=0)
    max_length: int | None = setting(None, "Drop documents with more characters", gt=0)
    script: Name = setting("Ethiopic", "The script that the next key counts")
    min_script_share: Share = setting(0.0, "Drop documents with a lower share of letters in it")

    @property
    def detects_language(self) -> bool:
        """Whether languages are detected, which keeping only some of them needs too."""
        return self.detect_language or bool(self.languages)

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.max_length is not None and self.min_length > self.max_length:
            raise ValueError("min_length is above max_length, which would drop every document")
        return self


class Dedupe(Section):
    remove: Literal["near", "exact", "none"] = setting("near", "Near and exact duplicates; or `exact`, `none`")
    threshold: float = setting(0.75, "The similarity of near duplicates, from 0.6 to 1", ge=0.6, le=1)
    lines: bool | Annotated[int, Field(ge=2)] = setting(
        False, "Remove [lines that recur](normalization.md#recurring-lines) in 5 documents, or in this many"
    )
    heldout: float = setting(0.01, "The share of documents held out, up to 0.5", ge=0, le=0.5)

    @property
    def least_spread(self) -> int:
        """In how many documents a line must be for `lines` to remove it."""
        return DEFAULT_SPREAD if self.lines is True else self.lines
