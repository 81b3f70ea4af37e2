"""The recipes that another library trains: `char` and `sentencepiece`."""

import io
import re
from collections.abc import Iterator, Sequence

import polars as pl
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from fidelbpe import special
from fidelbpe.bpe import counts
from fidelbpe.config import Train
from fidelbpe.errors import InputError, missing_extra

# SentencePiece skips lines over 4,192 bytes, and the stock trainer is quadratic in a word's length.
_SEGMENT = r"(?s).{1,1000}(?: |$)|.{1000}"


def _segments(lines: pl.DataFrame) -> Iterator[str]:
    for batch in counts.extract(lines, _SEGMENT).sort("piece").iter_slices():
        for segment, count in batch.iter_rows():
            yield from [segment.removesuffix(" ")] * count


def _below_minimum(size: int, minimum: int | str) -> InputError:
    return InputError(f"vocab_size {size} is below the minimum of {minimum} that this corpus's characters need.")


def char(lines: pl.DataFrame, size: int, special_tokens: Sequence[str], settings: Train) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(unk_token=special.roles(special_tokens)["unk"]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=settings.min_frequency,
        special_tokens=list(special_tokens),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_segments(lines), trainer)
    if tokenizer.get_vocab_size() > size:
        raise _below_minimum(size, tokenizer.get_vocab_size())
    return tokenizer


def sentencepiece(lines: pl.DataFrame, size: int, special_tokens: Sequence[str], settings: Train) -> bytes:
    try:
        from sentencepiece import SentencePieceTrainer
    except ImportError:
        raise missing_extra("sentencepiece", "Recipe sentencepiece") from None
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=_segments(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            pad_id=0,
            unk_id=1,
            bos_id=2,
            eos_id=3,
            control_symbols=list(special_tokens[4:]),
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            character_coverage=1.0,
            split_digits=True,
            max_sentencepiece_length=settings.max_piece_length,
            byte_fallback=settings.byte_fallback,
            num_threads=1,  # The model records it, so it must not follow the machine.
            minloglevel=2,
        )
    except RuntimeError as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise _below_minimum(size, needed[1]) from None
        raise InputError(f"SentencePiece could not train on this text: {error}") from None
    return model.getvalue()
