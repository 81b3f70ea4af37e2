"""The stage compress: a tokenizer in every exported form, the packed and compressed ones included."""

from prefect import task

from fidelbpe.config.releasing import Compress
from fidelbpe.evaluation import doubts
from fidelbpe.evaluation.samples import Sample
from fidelbpe.extension import inheriting
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed
from fidelbpe.tokenizer import forms
from fidelbpe.tokenizer.forms.form import Export
from fidelbpe.tokenizer.stored import Bundle, StoredModel

_CHECKED_LINES = 2000


@task(name="compress", **OPTIONS)
@checkpointed
def compress(
    workspace: Workspace,
    model: StoredModel,
    sample: Sample,
    *,
    settings: Compress,
    chat_template: str | None,
    inherited_files: dict[str, Ref] | None,
    is_checked_in_transformers: bool,
) -> Bundle:
    """Write the tokenizer in every file format, then read each back and check that it gives the same ids.

    `inherited_files` are the files of the tokenizer that it extends, if any.
    """
    tokenizer = model.open()
    lines = sample.lines.table("text")["text"]
    step = len(lines) // _CHECKED_LINES + 1  # So that at most that many lines are taken, from all over the sample.
    checked_lines = lines.gather_every(step).to_list()

    export = Export(
        backend=tokenizer.backend,
        roles=tokenizer.roles,
        compress=settings,
        is_ours=inherited_files is None,
        chat_template=chat_template,
    )
    written = forms.write_all(export, checked_lines)
    if inherited_files:
        base_files = {name: ref.read() for name, ref in inherited_files.items()}
        # This changes `written` in place.
        inheriting.inherit(written, base_files, checked_lines, with_transformers=is_checked_in_transformers)

    return Bundle(
        files={name: workspace.checkpoint.put(name, written.files[name]) for name in sorted(written.files)},
        left_out=written.left_out,
        broken=written.broken,
        doubtful=doubts.summary(tokenizer.backend),
    )
