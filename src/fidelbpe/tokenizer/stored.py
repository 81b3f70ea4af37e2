"""Tokenizers as tasks pass them: files in the store."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import tokenizers

from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.tokenizer import Tokenizer

# Puts files from outside in the store, where every worker can read them.
KeepFiles = Callable[[Mapping[str, bytes]], dict[str, Ref]]


@dataclass(frozen=True)
class StoredModel(Result):
    filename: str  # It tells the format.
    file: Ref
    # The rest is known if it was trained in this run.
    counts: Ref | None = None  # How often each token occurs in the training text.
    size: int = field(default=0, compare=False)
    rare_tokens: int | None = field(default=None, compare=False)
    notes: list[str] = field(default_factory=list, compare=False)

    def open(self) -> Tokenizer:
        tokenizer = loading.from_files({self.filename: self.file.read()}, self.filename)
        if self.counts:
            tokenizer.backend.counts = json.loads(self.counts.read())
        return tokenizer

    def stock(self) -> tokenizers.Tokenizer:
        """A tokenizer.json as it was saved, with any padding and truncation."""
        return tokenizers.Tokenizer.from_buffer(self.file.read())


def keep_model(tokenizer: Tokenizer, keep: KeepFiles) -> StoredModel:
    filename = tokenizer.backend.filename
    files = keep({filename: tokenizer.backend.data})
    return StoredModel(filename, files[filename])


@dataclass(frozen=True)
class DoubtfulTokens:
    """The tokens of one kind that nobody wants in a vocabulary: how many there are, and the first few."""

    count: int
    examples: list[str]


@dataclass(frozen=True)
class Bundle(Result):
    """Every form of a tokenizer, and by file name the reason for each that is missing."""

    files: dict[str, Ref]
    left_out: dict[str, str]
    broken: dict[str, str]
    doubtful: dict[str, DoubtfulTokens]  # By kind.
