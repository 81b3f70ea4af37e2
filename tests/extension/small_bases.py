"""A small English and Russian tokenizer of each family, saved as `transformers` saves one."""

import json

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.support import RUSSIAN, prose, sample

KNOWN_TEXTS = [*sample("eng"), *RUSSIAN]
_ROLES = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "mask_token": "<mask>"}
_OPTIONS = {"vocab_size": 500, "special_tokens": list(_ROLES.values()), "show_progress": False}


def _trained(*, model, pre_tokenizer, decoder, trainer):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoder
    tokenizer.train_from_iterator(prose(200, lang="eng") + KNOWN_TEXTS, trainer)
    return tokenizer


def _byte_level():
    return _trained(
        model=models.BPE(),
        pre_tokenizer=pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoder=decoders.ByteLevel(),
        trainer=trainers.BpeTrainer(**_OPTIONS, initial_alphabet=pre_tokenizers.ByteLevel.alphabet()),
    )


def _characters():
    return _trained(
        model=models.BPE(unk_token="<unk>"),
        pre_tokenizer=pre_tokenizers.Metaspace(),
        decoder=decoders.Metaspace(),
        trainer=trainers.BpeTrainer(**_OPTIONS),
    )


def _byte_fallback():
    document = json.loads(_characters().to_str())
    vocab = document["model"]["vocab"]
    for byte in range(256):
        vocab[f"<0x{byte:02X}>"] = len(vocab)
    document["model"]["byte_fallback"] = True
    tokenizer = Tokenizer.from_str(json.dumps(document))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return tokenizer


def _unigram():
    return _trained(
        model=models.Unigram(),
        pre_tokenizer=pre_tokenizers.Metaspace(),
        decoder=decoders.Metaspace(),
        trainer=trainers.UnigramTrainer(**_OPTIONS, unk_token="<unk>"),
    )


def _wordpiece():
    tokenizer = _trained(
        model=models.WordPiece(unk_token="<unk>"),
        pre_tokenizer=pre_tokenizers.BertPreTokenizer(),
        decoder=decoders.WordPiece(),
        trainer=trainers.WordPieceTrainer(**_OPTIONS),
    )
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.post_processor = processors.BertProcessing(("</s>", 3), ("<s>", 2))
    return tokenizer


FAMILIES = {
    "byte-level": _byte_level,
    "characters": _characters,
    "byte fallback": _byte_fallback,
    "unigram": _unigram,
    "wordpiece": _wordpiece,
}


def save(family, folder):
    """Write the tokenizer, and return it as `AutoTokenizer` reads it back."""
    make_tokenizer = FAMILIES[family]
    PreTrainedTokenizerFast(tokenizer_object=make_tokenizer(), **_ROLES).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)
