"""Encoding much text at once. `tokenizers` merges each line of a `phrase` tokenizer from its bytes; this merges each
distinct word once, and then only the joins between words."""

import itertools

import numpy as np
import polars as pl

from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.learn import characters
from fidelbpe.bpe.learn.sequences import Merge
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend, JsonBackend

_BYTES_PER_CALL = 2_000_000


def encode(backend: Backend, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """All the ids, and how many each text has. They are those of `Tokenizer.encode`."""
    if isinstance(backend, JsonBackend) and _is_default_phrase(backend):
        return _by_words(backend, texts)
    # A list of Python numbers is large, so only a little text is encoded at a time.
    parts = texts.to_frame("text").group_by(
        pl.col("text").str.len_bytes().cast(pl.Int64).cum_sum().alias("end") // _BYTES_PER_CALL, maintain_order=True
    )
    ids, lengths = [np.empty(0, np.int32)], list[int]()
    for _, part in parts:
        batch = backend.encode(part["text"].to_list(), allow_special=False)
        ids.append(np.fromiter(itertools.chain.from_iterable(batch), np.int32))
        lengths += map(len, batch)
    return np.concatenate(ids), np.array(lengths, np.int64)


def merges_within_words(merges: list[Merge], tokens: list[bytes]) -> int:
    """How many merges come before the first that may join two words."""
    texts = (tokens[merged].decode(errors="replace").lstrip() for _, _, merged in merges)
    return next((rank for rank, text in enumerate(texts) if len(text.split()) > 1 or text[-1:].isspace()), len(merges))


def _is_default_phrase(backend: JsonBackend) -> bool:
    document = backend.document
    is_plain = all(token["special"] for token in document["added_tokens"]) and not document["normalizer"]
    is_ours = document["pre_tokenizer"] == splitting.pre_tokenizer(bytelevel.SUPERBPE_PATTERN)
    return (
        is_ours and is_plain and not (document["model"].get("dropout") or document["model"].get("ignore_merges", True))
    )


def _by_words(backend: JsonBackend, texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    ids = backend.document["model"]["vocab"]
    merges = [(ids[left], ids[right], ids[left + right]) for left, right in backend.document["model"]["merges"]]
    id_of_byte = np.array([ids[bytelevel.spell(bytes([byte]))] for byte in range(256)], np.int32)
    pieces = (
        texts.str.extract_all(r"[^\p{N}]+|\p{N}+")
        .to_frame("piece")
        .with_row_index("document")
        .explode("piece")
        .drop_nulls()
    )
    # A run of numerals is cut at each thousand. Doing that for each distinct one keeps Python out of the loop.
    numbers = pieces["piece"].filter(pieces["piece"].str.contains(r"^\p{N}{4}")).unique()
    cut = pl.DataFrame(
        {"piece": numbers, "parts": pl.Series(map(splitting.in_thousands, numbers), dtype=pl.List(pl.String))}
    )
    pieces = pieces.join(cut, on="piece", how="left", maintain_order="left").explode("parts")
    pieces = pieces.select("document", piece=pl.coalesce("parts", "piece"), count=pl.lit(1, pl.Int64))
    first = merges_within_words(merges, backend.vocabulary)
    encoded = characters.as_word_tokens(pieces, lambda words: characters.as_bytes(words, id_of_byte), merges[:first])
    encoded = encoded.merged(merges[first:])
    return encoded.ids, np.bincount(pieces["document"], np.diff(encoded.offsets), len(texts)).astype(np.int64)
