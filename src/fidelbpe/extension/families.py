"""The kinds of tokenizer that can be extended, and how each counts a corpus and learns from it."""

import json
from collections.abc import Callable

from tokenizers import Tokenizer

from fidelbpe.bpe.training import Trained, Training
from fidelbpe.errors import InputError
from fidelbpe.extension import by_bytes, by_characters, growing
from fidelbpe.extension.pieces import is_byte_level
from fidelbpe.storage.versioned import Json

_BY_CHARACTERS: dict[str, Callable[[Json, str, Training], Trained]] = {
    "BPE": by_characters.extend_bpe,
    "Unigram": by_characters.extend_unigram,
    "WordPiece": by_characters.extend_wordpiece,
}


def check(document: Json, config: bytes) -> None:
    model = document["model"]
    if b"WhisperTokenizer" in config or any(
        token["content"] == "<|notimestamps|>" for token in document["added_tokens"]
    ):
        raise InputError(
            "Whisper reads every id after its special tokens as a timestamp, so new tokens would vanish from its "
            "transcripts, and making room before them would move ids that the model has learned. Its byte-level "
            "tokenizer can spell any script, so fine-tune it as it is."
        )
    if model["type"] not in _BY_CHARACTERS or (model["type"] != "BPE" and is_byte_level(document)):
        kind = f"{'byte-level ' * is_byte_level(document)}{model['type']}"
        raise InputError(f"it is a {kind} model. BPE, Unigram and WordPiece can be.")
    if model["type"] == "Unigram" and not (document["pre_tokenizer"] or document["normalizer"]):
        raise InputError(
            "a `compact` tokenizer is chosen as a whole, and can't grow. Train it afresh, or use `phrase`."
        )
    if model["type"] == "BPE" and (model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")):
        raise InputError("it is a BPE model that marks the parts of words, as CLIP's does.")


def extend(base: Tokenizer, script: str, training: Training) -> Trained:
    """Add tokens to the base until it has `training.size`."""
    document = json.loads(base.to_str())
    if origin := growing.origin_of(document):
        return growing.grow(document, origin, script, training)
    method = by_bytes.extend if is_byte_level(document) else _BY_CHARACTERS[document["model"]["type"]]
    return method(document, script, training)
