"""Every setting, with its type, default and limits."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)

from fidelbpe import special
from fidelbpe.urls import redact

BYTE_LEVEL_RECIPES = ("phrase", "word", "gpt2")
CLASSICAL_GEEZ = ("gez", "geez", "ge'ez")
COMPRESSION_LEVELS = {"gzip": range(10), "bz2": range(1, 10), "xz": range(10), "zstd": range(1, 23)}


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", name):
        raise ValueError("use up to 80 letters, digits, '.', '_' or '-', starting with a letter or digit")
    return name


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("this is not a text encoding; try utf-8, utf-16-le or cp1252") from None
    return codecs.lookup(name).name


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


Name = Annotated[str, AfterValidator(_safe_name)]
Location = Annotated[str, Field(min_length=1), PlainSerializer(redact, when_used="json")]
Locations = Annotated[tuple[Location, ...], BeforeValidator(_listed)]
Strings = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Share = Annotated[float, Field(ge=0, le=1)]
VocabSize = Annotated[int, Field(gt=0, le=2_000_000)]
Recipe = Literal["phrase", "word", "gpt2", "char", "sentencepiece"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class Input(Section):
    format: Literal["auto", "txt", "json", "jsonl", "csv", "tsv", "parquet"] = "auto"
    columns: Strings = ()
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    document: Literal["line", "paragraph", "file"] = "line"


class Source(Section):
    path: Location
    name: str | None = None
    lang: Name | None = None
    weight: Annotated[float, Field(ge=0.001, le=1000)] = 1.0
    input: Input | None = None
    homophones: Literal["keep", "amharic", "tigrinya"] | None = None


class Normalize(Section):
    defaults: bool = True
    homophones: Literal["keep", "amharic", "tigrinya"] = "keep"
    labialized: bool = False
    wordspace_to_space: bool = False
    numerals_to_digits: bool = False
    html: bool = False
    markdown: bool = False
    gbe_lookalikes: bool = False
    min_length: Annotated[int, Field(ge=0)] = 0
    max_length: Annotated[int, Field(gt=0)] | None = None
    script: Name = "Ethiopic"
    min_script_share: Share = 0.0

    @model_validator(mode="after")
    def _lengths_leave_room(self) -> Self:
        if self.max_length is not None and self.min_length > self.max_length:
            raise ValueError("min_length is above max_length, which would drop every document")
        return self


class Dedupe(Section):
    remove: Literal["near", "exact", "none"] = "near"
    threshold: Annotated[float, Field(ge=0.6, le=1)] = 0.75
    heldout: Annotated[float, Field(ge=0, le=0.5)] = 0.01


class Train(Section):
    min_frequency: Annotated[int, Field(ge=0)] = 2
    special_tokens: Strings | None = None
    template: Literal["none", "bos_eos", "cls_sep"] = "none"
    lowercase: bool = False
    digits: Literal["runs", "groups", "single"] = "runs"
    switch: Share = 0.7
    max_words: Annotated[int, Field(ge=1, le=16)] = 4
    respell: bool = True
    temperature: Annotated[float, Field(ge=1, le=100)] = 1.0
    memory_gb: Annotated[float, Field(gt=0, le=64)] = 4.0
    max_piece_length: Annotated[int, Field(ge=1, le=512)] = 16
    byte_fallback: bool = False


class Extend(Section):
    base: Location
    add: VocabSize
    script: Name = "auto"


class Evaluate(Section):
    files: Locations = ()
    reference: Location | None = None
    baseline: bool = True
    compare: Locations = ()
    sizes: Annotated[tuple[VocabSize, ...], BeforeValidator(_listed)] = ()
    sample_mb: Annotated[float, Field(gt=0, le=1000)] = 2.0


class Gates(Section):
    regression: bool = True
    margin: Annotated[float, Field(ge=0)] = 0.02


class Compress(Section):
    format: Literal["gzip", "bz2", "xz", "zstd", "none"] = "gzip"
    level: int = 6

    @model_validator(mode="after")
    def _level_exists(self) -> Self:
        levels = COMPRESSION_LEVELS.get(self.format)
        if levels and self.level not in levels:
            raise ValueError(f"level runs from {levels[0]} to {levels[-1]} for {self.format}")
        return self


class Publish(Section):
    to: Locations = ()
    hub: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")] | None = None
    private: bool = True
    license: str | None = None


class Config(Section):
    name: Name = "tokenizer"
    out: Location = "artifacts"
    data: Locations = ()
    sources: tuple[Source, ...] = ()
    vocab_size: VocabSize = 32_000
    recipe: Recipe = "phrase"
    per_language: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    input: Input = Field(default_factory=Input)
    normalize: Normalize = Field(default_factory=Normalize)
    dedupe: Dedupe = Field(default_factory=Dedupe)
    train: Train = Field(default_factory=Train)
    extend: Extend | None = None
    evaluate: Evaluate = Field(default_factory=Evaluate)
    gates: Gates = Field(default_factory=Gates)
    compress: Compress = Field(default_factory=Compress)
    publish: Publish = Field(default_factory=Publish)
    runner: Literal["threads", "dask"] = "threads"
    scheduler: Location | None = None
    workers: Annotated[int, Field(gt=0, le=1024)] | None = None
    shard_mb: Annotated[float, Field(ge=0.001, le=1024)] = 16.0

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.extend is None:
            tokens = special.chosen(self.recipe, self.train.special_tokens, self.train.template)
            special.check(tokens, self.recipe, self.train.digits, self.train.template)
            minimum = len(tokens) + (256 if self._has_all_bytes() else 1)
            if (smallest := min((self.vocab_size, *self.evaluate.sizes))) < minimum:
                raise ValueError(f"vocab_size {smallest} is below the minimum of {minimum} for {self.recipe}")
        elif self.evaluate.sizes or self.per_language:
            raise ValueError("evaluate.sizes and per_language don't apply when extending a tokenizer")
        if self.recipe == "sentencepiece" and self.train.lowercase:
            raise ValueError("sentencepiece keeps text as it is, so it can't take train.lowercase")
        for source in self.sources:
            _check_homophones(source, source.homophones or self.normalize.homophones)
        if self.per_language and not (self.sources and all(source.lang for source in self.sources)):
            raise ValueError("per_language needs `sources`, each with a `lang`")
        if self.scheduler and self.runner != "dask":
            raise ValueError("scheduler is a Dask address, so it needs runner: dask")
        return self

    def _has_all_bytes(self) -> bool:
        return self.recipe in BYTE_LEVEL_RECIPES or (self.recipe == "sentencepiece" and self.train.byte_fallback)


def _check_homophones(source: Source, profile: str) -> None:
    lang = (source.lang or "").lower()
    is_classical = lang in CLASSICAL_GEEZ and profile != "keep"
    if is_classical or (lang in ("tir", "ti") and profile == "amharic"):
        language = "Classical Ge'ez" if is_classical else "Tigrinya"
        raise ValueError(
            f"{profile} homophone folding would merge distinct {language} words in "
            f"'{source.name or redact(source.path)}'. Set `homophones: keep` on that source"
        )
