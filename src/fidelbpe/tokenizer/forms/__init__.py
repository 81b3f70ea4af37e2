"""Every form in which a tokenizer is saved. To add one, write a module like these and list it in FORMS."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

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
from fidelbpe.tokenizer.forms.form import CannotHold, Export, Files, Form, Ids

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
_THREADS = 2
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
    wanted_forms = [form for form in FORMS if not only or only(form.names[0])]
    write = partial(_write_and_check, export=export, texts=texts, expected_ids=expected_ids)
    written = Written()
    # Compressing and encoding let go of the GIL, so other forms are written meanwhile.
    with ThreadPoolExecutor(_THREADS) as pool:
        for of_one_form in pool.map(write, wanted_forms):
            written.files |= of_one_form.files
            written.left_out |= of_one_form.left_out
            written.broken |= of_one_form.broken
    return written


def _write_and_check(form: Form, *, export: Export, texts: Sequence[str], expected_ids: Ids) -> Written:
    try:
        files = form.write(export)
    except CannotHold as reason:
        return Written(left_out={form.names[0]: str(reason)})
    problem = form.problem(files, export, texts, expected_ids) if files else None
    if not problem:
        return Written(files=files)
    first_name, *_other_names = files  # A form's problem is reported under its first file.
    if form.must_hold(export):
        return Written(broken={first_name: problem})
    return Written(left_out={first_name: problem})
