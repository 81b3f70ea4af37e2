"""How a tokenizer is trained or extended."""

from typing import Literal

from fidelbpe.config.section import Location, Name, Section, Share, Strings, VocabSize, setting

Digits = Literal["runs", "groups", "single"]


class Train(Section):
    grow: int = setting(
        0, "Keep the latest release's ids, and [add up to this many tokens](retraining.md)", ge=0, le=2_000_000
    )
    min_frequency: int = setting(2, "The fewest occurrences that earn a merge", ge=0)
    special_tokens: Strings | None = setting(None, "A list, such as `['<s>', '</s>']`. Without it, the recipe's own")
    template: Literal["none", "bos_eos", "cls_sep"] = setting("none", "Or `bos_eos`, `cls_sep`")
    lowercase: bool = setting(False, "Make the tokenizer lowercase its input, which is lossy")
    digits: Digits = setting("runs", "Or `groups`, `single`; in `word` and `phrase`")
    switch: Share = setting(0.7, "The share of `phrase`'s merges learned within words")
    max_words: int = setting(4, "The most words in a token", ge=1, le=16)
    respell: bool = setting(True, "Keep other spellings of `።` and `፡` cheap")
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
        True, "Run the model to [start the new rows](adapting.md) well. Turn it off if it won't fit"
    )
