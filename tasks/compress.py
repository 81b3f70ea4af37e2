from fidelbpe.config.releasing import Compress
from fidelbpe.evaluation import doubts
from fidelbpe.evaluation.samples import Sample
from fidelbpe.extension import inheriting
from fidelbpe.storage.checkpoints import Checkpoint, Ref
from fidelbpe.tasks.stage_task import checkpointed
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.forms.form import Export
from fidelbpe.tokenizer.stored import Bundle, StoredModel

_CHECKED_LINES = 2000


@checkpointed("compress")
def compress(
    checkpoint: Checkpoint,
    model: StoredModel,
    text: Sample,
    base: dict[str, Ref],
    settings: Compress,
    chat_template: str | None,
    with_transformers: bool,
) -> Bundle:
    """Write every form, then read each back and compare its ids. `base` has the files of an extension's base."""
    tokenizer, lines = model.open(), text.lines.table("text")["text"]
    checked = lines.gather_every(len(lines) // _CHECKED_LINES + 1).to_list()
    written = forms.write_all(Export(tokenizer.backend, tokenizer.roles, settings, not base, chat_template), checked)
    if base:
        inheriting.inherit(written, {name: ref.read() for name, ref in base.items()}, checked, with_transformers)
    files = {name: checkpoint.put(name, data) for name, data in sorted(written.files.items())}
    return Bundle(files, written.left_out, written.broken, doubts.summary(tokenizer.backend))
