"""A base's `.model` file, and one for its extension."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fidelbpe.errors import InputError, missing_extra
from fidelbpe.tokenizer.backends import JsonBackend, SentencePieceBackend
from fidelbpe.tokenizer.forms.form import CannotHold


def parsed(data: bytes) -> Any:
    try:
        from google.protobuf.message import DecodeError
        from sentencepiece.sentencepiece_model_pb2 import ModelProto
    except ImportError:
        raise missing_extra("sentencepiece", "A base's SentencePiece model") from None
    try:
        return ModelProto.FromString(data)
    except DecodeError:
        raise InputError("its .model file is not a SentencePiece model.") from None


def extended(data: bytes, base: JsonBackend, extension: JsonBackend, texts: Sequence[str]) -> bytes:
    """The `.model` with the new tokens, once it is seen to agree with the extension wherever it did with the base."""
    try:
        proto = parsed(data)
    except InputError as error:
        raise CannotHold(str(error).rstrip(".")) from None
    if any(piece.piece != base.spelling(number) for number, piece in enumerate(proto.pieces)):
        raise CannotHold("the base's own numbers its tokens differently from its tokenizer.json")
    model = extension.document["model"]
    score = np.float32(min(piece.score for piece in proto.pieces))
    for number in range(len(proto.pieces), extension.size):
        piece = proto.pieces.add(piece=extension.spelling(number))
        if number < base.size:
            piece.type = piece.CONTROL if piece.piece in base.specials else piece.USER_DEFINED
        elif model["type"] == "Unigram":
            piece.score = model["vocab"][number][1]
        else:
            # In BPE a score is a rank, and the next may be more than 1 below where floats are coarse.
            piece.score = score = min(score - 1, np.nextafter(score, np.float32("-inf")))
    proto.trainer_spec.vocab_size = len(proto.pieces)
    result = proto.SerializeToString()
    encoders = (SentencePieceBackend(data), base, SentencePieceBackend(result), extension)
    for old_model, old_json, new_model, new_json in zip(*(one.encode(texts, False) for one in encoders), strict=True):
        if old_model == old_json and new_model != new_json:
            raise CannotHold("SentencePiece would give other ids than tokenizer.json on some text")
    return result
