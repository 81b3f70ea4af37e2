"""How a tokenizer is trained or extended."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from fidelbpe.config.section import (
    MAX_VOCAB_SIZE,
    Location,
    Name,
    OneOrMany,
    Section,
    Share,
    Strings,
    VocabSize,
    setting,
)

Digits = Literal["thousands", "runs", "groups", "single"]


def _check_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"it is not a regular expression as Python writes them ({error})") from None
    return pattern


_NonEmptyString = Annotated[str, Field(min_length=1)]
_NonEmptyStrings = Annotated[tuple[_NonEmptyString, ...], OneOrMany]
_Regex = Annotated[str, AfterValidator(_check_regex)]
_Regexes = Annotated[tuple[_Regex, ...], OneOrMany]


class Train(Section):
    grow: int = setting(
        0, "Keep the latest release's ids, and [add up to this many tokens](retraining.md)", ge=0, le=MAX_VOCAB_SIZE
    )
    min_frequency: int = setting(2, "The fewest occurrences that earn a merge", ge=0)
    special_tokens: Strings | None = setting(None, "A list, such as `['<s>', '</s>']`. Without it, the recipe's own")
    template: Literal["none", "bos_eos", "cls_sep"] = setting("none", "Or `bos_eos`, `cls_sep`")
    chat_template: str | None = setting(None, "`chatml` or a Jinja file. Its markers become special tokens")
    reserved_tokens: int = setting(0, "Special tokens to keep for later use, out of `vocab_size`", ge=0, le=100_000)
    pad_to: int = setting(1, "Add reserved tokens until the size is a multiple of this", ge=1, le=100_000)
    lowercase: bool = setting(False, "Make the tokenizer lowercase its input, which is lossy")
    digits: Digits | None = setting(
        None, "`thousands`, the default of `balanced` and `phrase`; `runs`, that of `word`; `groups` or `single`"
    )
    require: _NonEmptyStrings = setting((), "Strings that must each be one token")
    forbid: _Regexes = setting((), "Regular expressions that no learned token may match")
    switch: Share = setting(0.7, "The share of the merges that come before any may join words")
    max_words: int = setting(4, "The most words in a token", ge=1, le=16)
    respell: bool = setting(True, "Keep [other spellings](recipes.md#spellings) of `።` and `፡` cheap")
    temperature: float = setting(1.0, "Higher lifts small sources", ge=1, le=100)
    memory_gb: float = setting(4.0, "The memory budget", gt=0, le=64)
    max_piece_length: int = setting(16, "In `sentencepiece`", ge=1, le=512)
    byte_fallback: bool = setting(False, "In `sentencepiece`")


class Extend(Section):
    base: Location = setting(..., "The tokenizer to extend")
    add: VocabSize = setting(..., "How many tokens to add")
    script: Name = setting("auto", "The script that new tokens must contain: the corpus's main one, a name, or `any`")


class Adapt(Section):
    calibrate: bool = setting(
        True, "Run the model, to [start new rows](adapting.md) well and to check it. Turn it off if it won't fit"
    )


class Trim(Section):
    keep: VocabSize | None = setting(
        None, "The most tokens that [`trim`](trimming.md) keeps; without it, all that are used"
    )


class Tokenize(Section):
    bos: bool | None = setting(
        None, "Whether each document of a [shard](pretraining.md) starts with BOS; without it, as the tokenizer has it"
    )
