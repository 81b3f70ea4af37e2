"""A tokenizer.json for a base that ships only its older files."""

import json
from collections.abc import Mapping
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers.implementations import BertWordPieceTokenizer, ByteLevelBPETokenizer

from fidelbpe.errors import InputError
from fidelbpe.extension import sentencepiece_model
from fidelbpe.extension.base_files import SENTENCEPIECE_FILES
from fidelbpe.storage.versioned import Json


def converted(files: Mapping[str, bytes], config: Json) -> bytes:
    if "vocab.json" in files and "merges.txt" in files:
        lines = files["merges.txt"].decode("utf-8-sig").splitlines()
        merges = [tuple(line.split(" ")) for line in lines if line and not line.startswith("#version")]
        prefix_space = bool(config.get("add_prefix_space"))
        return ByteLevelBPETokenizer(json.loads(files["vocab.json"]), merges, prefix_space).to_str().encode()  # type: ignore[arg-type]
    if name := next((name for name in SENTENCEPIECE_FILES if name in files), None):
        return _of_sentencepiece(sentencepiece_model.parsed(files[name])).to_str().encode()
    if "vocab.txt" in files:
        words = files["vocab.txt"].decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")
        ids = {word: number for number, word in enumerate(words)}
        return BertWordPieceTokenizer(ids, lowercase=config.get("do_lower_case", True)).to_str().encode()
    raise InputError("it has no tokenizer.json, no SentencePiece model, and no vocab.json with merges.txt.")


def _of_sentencepiece(proto: Any) -> Tokenizer:
    pieces, trained, rule = proto.pieces, proto.trainer_spec, proto.normalizer_spec
    is_bpe = trained.model_type == trained.BPE
    if is_bpe:
        ids = {piece.piece: number for number, piece in enumerate(pieces)}
        unknown = pieces[trained.unk_id].piece
        model = models.BPE(ids, _merges(pieces), unk_token=unknown, fuse_unk=True, byte_fallback=trained.byte_fallback)
        tokenizer = Tokenizer(model)
    else:
        scored = [(piece.piece, piece.score) for piece in pieces]
        tokenizer = Tokenizer(models.Unigram(scored, trained.unk_id, trained.byte_fallback))
    steps: list[Any] = [normalizers.Precompiled(rule.precompiled_charsmap)] if rule.precompiled_charsmap else []
    steps += [normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")] if rule.remove_extra_whitespaces else []
    steps += [normalizers.Prepend("▁")] if rule.add_dummy_prefix else []
    tokenizer.normalizer = normalizers.Sequence([*steps, normalizers.Replace(" ", "▁")])
    if not is_bpe:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    strip = [decoders.Strip(" ", 1, 0)] if rule.add_dummy_prefix else []
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), *strip]
    )
    tokenizer.add_special_tokens([one.piece for one in pieces if one.type in (one.CONTROL, one.UNKNOWN)])
    tokenizer.add_tokens([AddedToken(one.piece, normalized=False) for one in pieces if one.type == one.USER_DEFINED])
    if is_bpe and trained.bos_id >= 0:
        # Llama's convention, which those who ship a BPE `.model` follow.
        first = (pieces[trained.bos_id].piece, trained.bos_id)
        tokenizer.post_processor = processors.TemplateProcessing(
            f"{first[0]} $A", f"{first[0]} $A {first[0]}:1 $B:1", [first]
        )
    return tokenizer


def _merges(pieces: Any) -> list[tuple[str, str]]:
    """SentencePiece joins any two neighbours that make a piece, the best score first."""
    scores = {piece.piece: piece.score for piece in pieces if piece.type == piece.NORMAL}
    splits = ((piece[:at], piece[at:]) for piece in scores for at in range(1, len(piece)))
    merges = [(left, right) for left, right in splits if left in scores and right in scores]
    return sorted(merges, key=lambda merge: (-scores[merge[0] + merge[1]], -len(merge[0]), -len(merge[1])))
