"""What a form is: some files that hold a tokenizer, and a way to see that they do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fidelbpe.config.releasing import Compress
from fidelbpe.tokenizer.backends import Backend, JsonBackend

Files = dict[str, bytes]
Ids = list[list[int]]


class CannotHold(Exception):
    """Why a form can't hold this kind of tokenizer. The model card quotes it."""


@dataclass(frozen=True)
class Export:
    """A tokenizer on its way into files."""

    backend: Backend
    roles: Mapping[str, str]
    compress: Compress
    is_ours: bool  # Others' tokenizers may be laid out in ways that a form can't hold.
    chat_template: str | None = None

    def bpe(self) -> JsonBackend:
        """The backend, for a form that needs a list of merges."""
        if not isinstance(self.backend, JsonBackend) or self.backend.document["model"]["type"] != "BPE":
            raise CannotHold("it needs a list of merges, which this kind of model lacks")
        return self.backend


@dataclass(frozen=True)
class Form:
    """A form that is a copy of the model has `is_a_copy`; one for another encoder has `encode`."""

    names: tuple[str, ...]  # Every file that it may write.
    write: Callable[[Export], Files]
    is_a_copy: Callable[[Files, Export], bool] | None = None
    encode: Callable[[Files, Export, Sequence[str]], Ids] | None = None
    holds_any: bool = False  # A failure is a fault, whoever made the tokenizer.
    holds_ours: bool = True

    def problem(self, files: Files, export: Export, texts: Sequence[str], expected: Ids) -> str | None:
        try:
            if self.is_a_copy and not self.is_a_copy(files, export):
                return "it is not the same model"
            if self.encode and self.encode(files, export, texts) != expected:
                return "it gives other ids"
        except Exception as error:  # `tokenizers` raises no narrower type.
            return f"it can't be rebuilt: {error}"
        return None
