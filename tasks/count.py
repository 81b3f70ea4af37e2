"""The stage count: from shards of training text to tables of piece counts."""

from prefect import task

from fidelbpe.bpe.count import counts
from fidelbpe.bpe.count.counts import Counting, ShardCounts
from fidelbpe.corpus.shards import Shard
from fidelbpe.extension import pieces
from fidelbpe.method import BaseSplitting
from fidelbpe.tasks.runtime.caching import OPTIONS, Workspace, checkpointed


@task(name="count", **OPTIONS)
@checkpointed
def count(
    workspace: Workspace, shard: Shard, *, rule: Counting | BaseSplitting, line_rate: float, seed: int
) -> ShardCounts:
    """Count the pieces of one shard. Words are counted in all of it, and phrases in `line_rate` of its lines."""
    checkpoint = workspace.checkpoint
    texts = shard.file.table("text")["text"]
    if isinstance(rule, BaseSplitting):
        # The text is tallied in chunks of about a word first, so that the base has to cut each distinct one only once.
        chunks = counts.count_chunks(texts).table()
        words = pieces.count_as_base(chunks, rule.base.stock(), rule.script)
        return ShardCounts(words=checkpoint.put_table("words", words), phrases=None)

    # A recipe's rule asks for words, for phrases (which are cut from whole lines), or for both.
    prepared = rule.prepared(texts)
    words_file = None
    if rule.word_pattern:
        words = rule.words(counts.count_chunks(prepared))
        words_file = checkpoint.put_table("words", words)
    phrases_file = None
    if rule.takes_lines:
        lines = counts.sample_lines(prepared, rate=line_rate, seed=seed)
        phrases_file = checkpoint.put_table("phrases", rule.phrases(lines))
    return ShardCounts(words=words_file, phrases=phrases_file)
