"""Tokenizers as tasks pass them: files in the store."""

import json
from dataclasses import dataclass, field

import tokenizers

from fidelbpe.storage.checkpoints import Ref, Result
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import loading
from fidelbpe.tokenizer.tokenizer import Tokenizer


@dataclass(frozen=True)
class StoredModel(Result):
    filename: str  # It tells the format.
    file: Ref
    rare_tokens: int | None = field(default=None, compare=False)
    notes: list[str] = field(default_factory=list, compare=False)
    counts: Ref | None = None
    size: int = field(default=0, compare=False)  # Known if it was trained here.

    def open(self) -> Tokenizer:
        tokenizer = loading.from_files({self.filename: self.file.read()}, self.filename)
        tokenizer.backend.counts = json.loads(self.counts.read()) if self.counts else None
        return tokenizer

    def stock(self) -> tokenizers.Tokenizer:
        """A tokenizer.json as it was saved, with any padding and truncation."""
        return tokenizers.Tokenizer.from_buffer(self.file.read())


@dataclass(frozen=True)
class Bundle(Result):
    """Every form of a tokenizer, and by file name the reason for each that is missing."""

    files: dict[str, Ref]
    left_out: dict[str, str]
    broken: dict[str, str]
    doubtful: dict[str, Json]  # By kind, how many there are and the first few.
