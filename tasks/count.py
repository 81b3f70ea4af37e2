from fidelbpe.bpe.count import counts
from fidelbpe.bpe.count.counting import Counting, Counts
from fidelbpe.corpus.shards import Shard
from fidelbpe.extension import pieces
from fidelbpe.storage.checkpoints import Checkpoint
from fidelbpe.tasks.stage_task import checkpointed
from fidelbpe.tokenizer.stored import StoredModel


@checkpointed("count")
def count(checkpoint: Checkpoint, shard: Shard, counting: Counting, line_rate: float, seed: int) -> Counts:
    """Count the pieces of one shard of training text, as a recipe needs them."""
    texts, words, phrases = counting.prepared(shard.file.table("text")["text"]), None, None
    if counting.word_pattern:
        words = checkpoint.put_table("words", counting.words(counts.count_chunks(texts)))
    if counting.takes_lines:
        phrases = checkpoint.put_table("phrases", counting.phrases(counts.sample_lines(texts, line_rate, seed)))
    return Counts(words, phrases)


@checkpointed("count")
def count_for_base(checkpoint: Checkpoint, shard: Shard, base: StoredModel, script: str) -> Counts:
    """Count the pieces of one shard of training text, as another tokenizer splits it."""
    chunks = counts.count_chunks(shard.file.table("text")["text"]).table()
    return Counts(checkpoint.put_table("words", pieces.split_chunks(chunks, base.stock(), script)), None)
