"""Going on with the training of a byte-level BPE tokenizer, such as GPT-2's, Llama 3's or Qwen's."""

import polars as pl

from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.extension import appending
from fidelbpe.storage.versioned import Json

_BYTES_PER_TOKEN = 9


def extend(document: Json, script: str, training: Training) -> Trained:
    ids, words = appending.ids_of(document), training.words()
    vocabulary = appending.OnlyNewTokens(appending.tokens_of(ids), script)
    first = len(vocabulary)
    if document["model"]["ignore_merges"]:
        words = words.filter(~pl.col("piece").is_in(list(document["model"]["vocab"])))
    pieces = characters.as_ids(words, {token: number for token, number in ids.items() if len(token) == 1})
    pieces, size = pieces.merged(appending.merges_of(document)), first + training.size - len(ids)
    usage = training.journal.run("bytes", vocabulary, pieces, size, training.min_count, _BYTES_PER_TOKEN)
    return appending.finished(document, vocabulary, usage, training)
