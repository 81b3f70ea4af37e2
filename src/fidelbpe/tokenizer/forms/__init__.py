"""Every form in which a tokenizer is saved. To add one, write a module like these and list it in FORMS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fidelbpe.tokenizer.forms import (
    compressed,
    gguf,
    model_file,
    packed,
    tiktoken,
    transformers_config,
    vocab_and_merges,
    vocab_lists,
)
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form

FORMS: tuple[Form, ...] = (
    model_file.FORM,
    transformers_config.FORM,
    compressed.FORM,
    packed.FORM,
    vocab_and_merges.FORM,
    tiktoken.FORM,
    gguf.FORM,
    vocab_lists.SENTENCEPIECE_FORM,
    vocab_lists.WORDPIECE_FORM,
    vocab_lists.READABLE_FORM,
)
# Kinds of text that a corpus may lack, and that every form must still encode alike.
PROBES = (
    "ሰላም፡ዓለም፡፡ ጤና ይስጥልኝ::",
    "  two  spaces\tand a tab \r\n\n",
    "<s>a</s> [CLS]",
    "ɖɔ́ वार्‍या 🌧 \ufffd 2016",
)


@dataclass
class Written:
    """The files of the forms that hold this tokenizer, and by file name the reason for each that doesn't."""

    files: Files = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)  # These should have held it.


def write_all(export: Export, texts: Sequence[str] = (), *, only: Callable[[str], bool] | None = None) -> Written:
    """Write each form, read it back as its users would, and keep it if it encodes the probes and `texts` alike.

    `only` says which forms are wanted, by the name of their first file.
    """
    texts = [*PROBES, *texts]
    expected_ids = model_file.ids_without_dropout(export.backend, texts)
    written = Written()
    for form in FORMS:
        if only and not only(form.names[0]):
            continue
        try:
            files = form.write(export)
        except CannotHold as reason:
            written.left_out[form.names[0]] = str(reason)
            continue
        if not files:
            continue
        first_name, *_other_names = files  # A form's problem is reported under its first file.
        problem = form.problem(files, export, texts, expected_ids)
        if not problem:
            written.files |= files
        elif form.must_hold(export):
            written.broken[first_name] = problem
        else:
            written.left_out[first_name] = problem
    return written
