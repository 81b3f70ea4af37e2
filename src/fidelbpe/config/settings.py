"""The whole config: its sources, its sections, and the rules that tie them together."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fidelbpe.config.cleaning import Dedupe, Homophones, Normalize
from fidelbpe.config.input import Input
from fidelbpe.config.releasing import Compress, Evaluate, Gates, Publishing
from fidelbpe.config.section import Location, Locations, Name, Section, VocabSize, setting
from fidelbpe.config.training import Adapt, Extend, Tokenize, Train, Trim
from fidelbpe.text import language_codes


class Source(Section):
    path: Location
    name: str | None = None
    lang: Name | None = None
    weight: float = Field(default=1.0, ge=0.001, le=1000)
    input: Input | None = None
    homophones: Homophones | None = None


class Config(Section):
    name: Name = setting("tokenizer", "The name to publish under")
    out: Location = setting("artifacts", "The [store](releases.md#the-store): a folder or URL")
    data: Locations = setting((), "Files, folders, globs or URLs")
    sources: tuple[Source, ...] = setting(
        (),
        "[Sources](input.md#sources), each with a `path` and optionally `name`, `lang`, `weight`, `input` and "
        "`homophones`",
    )
    vocab_size: VocabSize = setting(32_000, "Tokens, special ones included, up to 2,000,000")
    recipe: str = setting("balanced", "One of the [recipes](recipes.md). Without it, a name keeps its latest release's")
    per_language: bool = setting(False, "Also train a tokenizer for each `lang`")
    seed: int = setting(0, "For the held-out split and all sampling", ge=0, lt=2**32)
    input: Input = Field(default_factory=Input)
    normalize: Normalize = Field(default_factory=Normalize)
    dedupe: Dedupe = Field(default_factory=Dedupe)
    train: Train = Field(default_factory=Train)
    extend: Extend | None = None
    adapt: Adapt = Field(default_factory=Adapt)
    trim: Trim = Field(default_factory=Trim)
    tokenize: Tokenize = Field(default_factory=Tokenize)
    evaluate: Evaluate = Field(default_factory=Evaluate)
    gates: Gates = Field(default_factory=Gates)
    compress: Compress = Field(default_factory=Compress)
    publish: Publishing = Field(default_factory=Publishing)
    runner: Literal["threads", "dask"] = setting("threads", "Or [`dask`](scaling.md)")
    scheduler: Location | None = setting(None, "A Dask scheduler's address; without it, a local cluster")
    workers: int | None = setting(None, "Threads or local Dask workers; without it, one for each core", gt=0, le=1024)
    shard_mb: float = setting(16.0, "The text in one task", ge=0.001, le=1024)

    @model_validator(mode="after")
    def _check_settings_agree(self) -> Self:
        trains_several = self.evaluate.sizes or self.evaluate.recipes or self.evaluate.model_size or self.per_language
        if self.extend and trains_several:
            raise ValueError("evaluate.sizes, recipes, model_size and per_language don't apply when extending")
        for source in self.sources:
            _check_homophones(source, folding=source.homophones or self.normalize.homophones)
        if self.per_language and not self._knows_every_language():
            raise ValueError("per_language needs `sources`, each with a `lang`, or normalize.detect_language")
        if self.scheduler and self.runner != "dask":
            raise ValueError("scheduler is a Dask address, so it needs runner: dask")
        return self

    def _knows_every_language(self) -> bool:
        if self.normalize.detects_language:
            return True
        if not self.sources:
            return False
        return all(source.lang for source in self.sources)

    def for_language(self, lang: str) -> "Config":
        """The config of one of the tokenizers that `per_language` asks for."""
        hub = f"{self.publish.hub}-{lang}" if self.publish.hub else None
        # A source with no `lang` stays, since detection may find this language in it.
        sources = [source for source in self.sources if source.lang in (lang, None)]
        changes: dict[str, Any] = {
            "name": f"{self.name}-{lang}",
            "sources": tuple(sources),
            "per_language": False,
            "publish": self.publish.model_copy(update={"hub": hub}),
        }
        if self.normalize.detects_language:
            changes["normalize"] = self.normalize.model_copy(update={"languages": (lang,)})
        return self.model_copy(update=changes)


def _check_homophones(source: Source, *, folding: Homophones) -> None:
    """Refuse to fold letters that sound different in the source's language."""
    lang = language_codes.canonical(source.lang or "")
    if lang == "gez" and folding != "keep":
        language = "Classical Ge'ez"
    elif lang == "tir" and folding == "amharic":
        language = "Tigrinya"
    else:
        return
    raise ValueError(
        f"{folding} homophone folding would merge distinct {language} words in "
        f"'{source.name or source.path}'. Set `homophones: keep` on that source"
    )
