"""Counting and training for any recipe. The pipeline and `fidelbpe.train` both come through here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl
from tokenizers import Tokenizer, normalizers

from fidelbpe import special, strings
from fidelbpe.bpe import counts, delegated, extension, mixing, recipes, splitting, vocabulary
from fidelbpe.bpe.tally import Tally
from fidelbpe.config import BYTE_LEVEL_RECIPES, Train
from fidelbpe.errors import InputError

RARE_BELOW = 10
# With unequal weights, this count stands for one occurrence, so that fractions survive in integers.
_WEIGHTED_UNIT = 64


@dataclass(frozen=True)
class Rule:
    """All that counting depends on."""

    recipe: str
    digits: str
    lowercase: bool
    seed: int

    @property
    def needs_words(self) -> bool:
        return self.recipe in BYTE_LEVEL_RECIPES

    @property
    def needs_lines(self) -> bool:
        return self.recipe not in ("word", "gpt2")

    def prepared(self, texts: strings.Texts) -> strings.Texts:
        return pl.Series(texts).str.to_lowercase() if self.lowercase else texts

    def words(self, chunks: Tally) -> pl.DataFrame:
        recipe = "gpt2" if self.recipe == "gpt2" else "word"
        return counts.split_chunks(chunks, splitting.pattern_of(recipe, self.digits))

    def phrases(self, lines: pl.DataFrame) -> pl.DataFrame:
        """The pieces of the second pass. The delegated recipes take whole lines."""
        return counts.extract(lines, splitting.phrase_body(self.digits)) if self.recipe == "phrase" else lines


@dataclass(frozen=True)
class Counted:
    """The tables of one source, which are read once, and the share of its lines that `phrases` holds."""

    words: Iterable[pl.DataFrame]
    phrases: Iterable[pl.DataFrame]
    weight: float = 1.0
    rate: float = 1.0


@dataclass(frozen=True)
class Trained:
    model: Tokenizer | bytes  # bytes are a SentencePiece model
    rare_tokens: int | None
    notes: list[str]


def train(
    sources: Sequence[Counted], recipe: str, size: int, settings: Train, seed: int, journal: recipes.Journal
) -> Trained:
    specials = special.chosen(recipe, settings.special_tokens, settings.template)
    notes = _sampling_notes(sources, settings)
    if recipe not in BYTE_LEVEL_RECIPES:
        return Trained(_delegate(sources, recipe, size, specials, settings), None, notes)
    unit = _unit(sources)
    room, min_count = size - len(specials), settings.min_frequency * unit
    if recipe == "gpt2":
        learned, usage = recipes.gpt2(_words(sources, True, settings, seed, notes), room, min_count, journal)
    else:
        phrases = None
        if recipe == "phrase":
            phrases = counts.total(
                _scaled(table, source.weight / source.rate * unit) for source in sources for table in source.phrases
            )
        learned, usage = recipes.word_or_phrase(
            _words(sources, False, settings, seed, notes), phrases, room, min_count, settings, seed, journal
        )
    tokenizer = vocabulary.export(learned, splitting.pattern_of(recipe, settings.digits), specials, settings.lowercase)
    special.add_template(tokenizer, specials, settings.template)
    return Trained(tokenizer, learned.slots - int((usage >= RARE_BELOW * unit).sum()), notes)


def extend(
    sources: Sequence[Counted],
    base: Tokenizer,
    add: int,
    script: str,
    settings: Train,
    seed: int,
    journal: recipes.Journal,
) -> Trained:
    notes: list[str] = []
    words, unit = _words(sources, False, settings, seed, notes), _unit(sources)
    tokenizer, usage = extension.extend(base, words, add, script, settings.min_frequency * unit, journal)
    if not len(usage):
        raise InputError(f"The corpus has too little {script} text to learn a token. Check extend.script.")
    return Trained(tokenizer, int((usage < RARE_BELOW * unit).sum()), notes)


def shortfall_notes(asked: int, reached: int) -> list[str]:
    if reached >= asked:
        return []
    return [f"The corpus is too small for {asked:,} tokens, so the vocabulary has {reached:,}."]


def _unit(sources: Sequence[Counted]) -> int:
    return 1 if all(source.weight == source.rate == 1 for source in sources) else _WEIGHTED_UNIT


def _words(sources: Sequence[Counted], in_bytes: bool, settings: Train, seed: int, notes: list[str]) -> pl.DataFrame:
    unit = _unit(sources)
    words = counts.total(
        (_scaled(table, source.weight * unit) for source in sources for table in source.words), are_distinct=True
    )
    words, threshold = counts.thin(words, mixing.max_symbols(settings.memory_gb), in_bytes, seed)
    if threshold > 1:
        notes.append(
            f"To stay within train.memory_gb = {settings.memory_gb:g}, words seen under "
            f"{-(-threshold // unit)} times were sampled."
        )
    return words


def _scaled(table: pl.DataFrame, factor: float) -> pl.DataFrame:
    return table.with_columns(pl.col("count") * round(factor))


def _sampling_notes(sources: Sequence[Counted], settings: Train) -> list[str]:
    rate = min(source.rate for source in sources)
    if rate == 1:
        return []
    return [
        f"Lines were sampled, down to {rate:.1%} of a source, by weight and to stay within "
        f"train.memory_gb = {settings.memory_gb:g}."
    ]


def _delegate(
    sources: Sequence[Counted], recipe: str, size: int, specials: Sequence[str], settings: Train
) -> Tokenizer | bytes:
    lines = counts.total(table for source in sources for table in source.phrases)
    if recipe == "sentencepiece":
        return delegated.sentencepiece(lines, size, specials, settings)
    tokenizer = delegated.char(lines, size, specials, settings)
    if settings.lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    special.add_template(tokenizer, specials, settings.template)
    return tokenizer
