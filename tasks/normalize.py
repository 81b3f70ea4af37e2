"""The stage normalize: language labels, cleaning rules and filters."""

from prefect import task

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus.clean import cleaning
from fidelbpe.corpus.shards import Cleaned, Shard
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed


@task(name="normalize", **OPTIONS)
@checkpointed
def normalize(workspace: Workspace, shard: Shard, *, lang: str | None, settings: Normalize) -> Cleaned:
    """Label, clean and filter one shard. `lang` is the one that its source states."""
    return cleaning.cleaned(shard.file.table(), workspace.checkpoint, lang=lang, settings=settings)
