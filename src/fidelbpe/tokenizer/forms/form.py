"""What a form is: some files that hold a tokenizer, and a way to see that they do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fidelbpe.config.releasing import Compress
from fidelbpe.storage.versioned import Json
from fidelbpe.tokenizer import chat_templates
from fidelbpe.tokenizer.backends import Backend, JsonBackend

Files = dict[str, bytes]  # By file name.
Ids = list[list[int]]  # A list for each text.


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

    def end_of_turn(self) -> str | None:
        """The special token that ends an answer in the chat template, if that is not the EOS."""
        if not self.chat_template:
            return None
        marker = chat_templates.end_of_turn(self.chat_template, roles=self.roles)
        is_another_special = marker in self.backend.specials and marker != self.roles.get("eos")
        return marker if is_another_special else None

    def has_model_type(self, model_type: str) -> bool:
        """Whether it is a tokenizer.json with such a model, as "BPE" or "WordPiece"."""
        return isinstance(self.backend, JsonBackend) and self.backend.document["model"]["type"] == model_type

    def bpe(self) -> JsonBackend:
        """The backend, for a form that needs a list of merges."""
        if isinstance(self.backend, JsonBackend) and self.has_model_type("BPE"):
            return self.backend
        raise CannotHold("it needs a list of merges, which this kind of model lacks")


@dataclass(frozen=True, kw_only=True)
class Form:
    # Every file that it may write.
    names: tuple[str, ...]
    # It returns no files where nobody would look for this form, and raises CannotHold where they need a reason.
    write: Callable[[Export], Files]
    # The check of a form that copies the model: whether the files, read back, are that model.
    is_a_copy: Callable[[Files, Export], bool] | None = None
    # The check of a form that has its own encoder: the ids that the files give for some texts.
    encode: Callable[[Files, Sequence[str]], Ids] | None = None
    # Which tokenizers it must hold. For those a failed check is a fault, and for others the form is just left out.
    must_hold_ours: bool = True
    must_hold_others: bool = False

    def must_hold(self, export: Export) -> bool:
        return self.must_hold_ours if export.is_ours else self.must_hold_others

    def problem(self, files: Files, export: Export, texts: Sequence[str], expected_ids: Ids) -> str | None:
        """What is wrong with the files that `write` gave, or None if they pass the form's check."""
        try:
            if self.is_a_copy and not self.is_a_copy(files, export):
                return "it is not the same model"
            if self.encode and self.encode(files, texts) != expected_ids:
                return "it gives other ids"
        except Exception as error:  # `tokenizers` raises no narrower type.
            return f"it can't be rebuilt: {error}"
        return None


def pre_tokenizer_steps(document: Json) -> list[Json]:
    """The steps by which a tokenizer.json splits text. With no pre-tokenizer, there is one empty step."""
    pre_tokenizer = document["pre_tokenizer"] or {}
    steps = pre_tokenizer.get("pretokenizers")
    if steps:
        return steps
    return [pre_tokenizer]  # It is not a sequence of steps, but a single one.
