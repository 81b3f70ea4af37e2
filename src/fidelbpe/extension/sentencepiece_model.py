"""A base's SentencePiece `.model` file: converting it to a tokenizer.json, and writing one for its extension."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from fidelbpe.errors import InputError, missing_extra
from fidelbpe.tokenizer.backends import SPACE_MARK, JsonBackend, SentencePieceBackend
from fidelbpe.tokenizer.forms.form import CannotHold

# SentencePiece's ModelProto. The library is an extra, so its type can't be imported here.
Proto = Any


def _parsed(data: bytes) -> Proto:
    try:
        from google.protobuf.message import DecodeError
        from sentencepiece.sentencepiece_model_pb2 import ModelProto
    except ImportError:
        raise missing_extra("sentencepiece", "A base's SentencePiece model") from None
    try:
        return ModelProto.FromString(data)
    except DecodeError:
        raise InputError("its .model file is not a SentencePiece model.") from None


def converted(data: bytes) -> Tokenizer:
    """A tokenizer that gives the same ids as the `.model`."""
    proto = _parsed(data)
    is_bpe = proto.trainer_spec.model_type == proto.trainer_spec.BPE
    tokenizer = _bpe_tokenizer(proto) if is_bpe else _unigram_tokenizer(proto)
    tokenizer.normalizer = _normalizer(proto)
    tokenizer.decoder = _decoder(proto)

    special_tokens = []
    user_tokens = []
    for piece in proto.pieces:
        if piece.type in (piece.CONTROL, piece.UNKNOWN):
            special_tokens.append(piece.piece)
        elif piece.type == piece.USER_DEFINED:
            user_tokens.append(AddedToken(piece.piece, normalized=False))
    tokenizer.add_special_tokens(special_tokens)
    tokenizer.add_tokens(user_tokens)
    return tokenizer


def _bpe_tokenizer(proto: Proto) -> Tokenizer:
    settings = proto.trainer_spec
    model = models.BPE(
        vocab={piece.piece: token_id for token_id, piece in enumerate(proto.pieces)},
        merges=_merges(proto),
        unk_token=proto.pieces[settings.unk_id].piece,
        fuse_unk=True,
        byte_fallback=settings.byte_fallback,
    )
    tokenizer = Tokenizer(model)
    if settings.bos_id >= 0:  # It is -1 in a model that has no such token.
        # Llama starts each text with this token, and other models that ship a BPE `.model` follow it.
        bos = proto.pieces[settings.bos_id].piece
        tokenizer.post_processor = processors.TemplateProcessing(
            single=f"{bos} $A",
            pair=f"{bos} $A {bos}:1 $B:1",
            special_tokens=[(bos, settings.bos_id)],
        )
    return tokenizer


def _merges(proto: Proto) -> list[tuple[str, str]]:
    """A `.model` lists no merges. SentencePiece joins any two neighbours that make a piece, the best score first."""
    scores = {piece.piece: piece.score for piece in proto.pieces if piece.type == piece.NORMAL}
    merges = []
    for token in scores:
        for cut in range(1, len(token)):
            left = token[:cut]
            right = token[cut:]
            if left in scores and right in scores:
                merges.append((left, right))

    def priority(merge: tuple[str, str]) -> tuple[float, int, int]:
        """The score of what it makes. The lengths only break ties."""
        left, right = merge
        return scores[left + right], len(left), len(right)

    return sorted(merges, key=priority, reverse=True)


def _unigram_tokenizer(proto: Proto) -> Tokenizer:
    settings = proto.trainer_spec
    vocab = [(piece.piece, piece.score) for piece in proto.pieces]
    model = models.Unigram(vocab, unk_id=settings.unk_id, byte_fallback=settings.byte_fallback)
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    return tokenizer


def _normalizer(proto: Proto) -> normalizers.Normalizer:
    rules = proto.normalizer_spec
    steps: list[normalizers.Normalizer] = []
    if rules.precompiled_charsmap:
        steps.append(normalizers.Precompiled(rules.precompiled_charsmap))
    if rules.remove_extra_whitespaces:
        steps.append(normalizers.Strip())
        steps.append(normalizers.Replace(Regex(" {2,}"), " "))
    if rules.add_dummy_prefix:
        steps.append(normalizers.Prepend(SPACE_MARK))
    steps.append(normalizers.Replace(" ", SPACE_MARK))
    return normalizers.Sequence(steps)


def _decoder(proto: Proto) -> decoders.Decoder:
    steps = [decoders.Replace(SPACE_MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    if proto.normalizer_spec.add_dummy_prefix:
        steps.append(decoders.Strip(" ", left=1, right=0))
    return decoders.Sequence(steps)


def extended(data: bytes, *, base: JsonBackend, extension: JsonBackend, texts: Sequence[str]) -> bytes:
    """The base's `.model` with the extension's new tokens. Raises `CannotHold` if it would give other ids."""
    try:
        proto = _parsed(data)
    except InputError as error:
        raise CannotHold(str(error).rstrip(".")) from None
    for token_id, piece in enumerate(proto.pieces):
        if piece.piece != base.spelling(token_id):
            raise CannotHold("the base's own numbers its tokens differently from its tokenizer.json")

    _append_pieces(proto, base=base, extension=extension)
    extended_data = proto.SerializeToString()

    # The base's own two files may disagree on a text, and the extension can't be blamed for that.
    agreed_before = _agreement(data, base, texts)
    agrees_now = _agreement(extended_data, extension, texts)
    for before, now in zip(agreed_before, agrees_now, strict=True):
        if before and not now:
            raise CannotHold("SentencePiece would give other ids than tokenizer.json on some text")
    return extended_data


def _append_pieces(proto: Proto, *, base: JsonBackend, extension: JsonBackend) -> None:
    """Add to `proto` each of the extension's tokens that it lacks."""
    model = extension.document["model"]
    lowest_score = np.float32(min(piece.score for piece in proto.pieces))
    for token_id in range(len(proto.pieces), extension.size):
        piece = proto.pieces.add(piece=extension.spelling(token_id))
        if token_id < base.size:
            # One of the base's added tokens, which its `.model` lacked.
            piece.type = piece.CONTROL if piece.piece in base.specials else piece.USER_DEFINED
        elif model["type"] == "Unigram":
            _token, piece.score = model["vocab"][token_id]
        else:
            # In BPE the scores only order the merges, and each new merge comes last.
            lowest_score = _score_below(lowest_score)
            piece.score = lowest_score
    proto.trainer_spec.vocab_size = len(proto.pieces)


def _score_below(score: np.float32) -> np.float32:
    """`score - 1`, or the next float down if that is lower: in 32 bits, -1e9 - 1 is still -1e9."""
    next_float_down = np.nextafter(score, np.float32("-inf"))
    return min(score - 1, next_float_down)


def _agreement(data: bytes, tokenizer: JsonBackend, texts: Sequence[str]) -> list[bool]:
    """For each text, whether the `.model` and the tokenizer.json give it the same ids."""
    from_model = SentencePieceBackend(data).encode(texts, allow_special=False)
    from_json = tokenizer.encode(texts, allow_special=False)
    return [model_ids == json_ids for model_ids, json_ids in zip(from_model, from_json, strict=True)]
