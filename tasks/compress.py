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


@task(name="compress", tags=["compress"], **OPTIONS)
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
    """Write every form, then read each back and compare its ids. `inherited_files` are those of a base."""
    tokenizer = model.open()
    lines = sample.lines.table("text")["text"]
    checked_lines = lines.gather_every(len(lines) // _CHECKED_LINES + 1).to_list()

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
        inheriting.inherit(written, base_files, checked_lines, with_transformers=is_checked_in_transformers)

    return Bundle(
        files={name: workspace.checkpoint.put(name, written.files[name]) for name in sorted(written.files)},
        left_out=written.left_out,
        broken=written.broken,
        doubtful=doubts.summary(tokenizer.backend),
    )
