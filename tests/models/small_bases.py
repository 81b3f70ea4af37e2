"""A small English tokenizer of each family, saved as `transformers` saves one."""

import json

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tests.support import RUSSIAN, prose, sample

KNOWN = [*sample("eng"), *RUSSIAN]
_ROLES = {"pad_token": "<pad>", "unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>", "mask_token": "<mask>"}
_OPTIONS = {"vocab_size": 500, "special_tokens": list(_ROLES.values()), "show_progress": False}


def _trained(model, pre_tokenizer, decoder, trainer):
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizer, decoder
    tokenizer.train_from_iterator([*prose(200, lang="eng"), *KNOWN], trainer)
    return tokenizer


def _byte_level():
    trainer = trainers.BpeTrainer(**_OPTIONS, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    return _trained(models.BPE(), pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel(), trainer)


def _characters():
    trainer = trainers.BpeTrainer(**_OPTIONS)
    return _trained(models.BPE(unk_token="<unk>"), pre_tokenizers.Metaspace(), decoders.Metaspace(), trainer)


def _byte_fallback():
    document = json.loads(_characters().to_str())
    vocab = document["model"]["vocab"]
    vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    document["model"]["byte_fallback"] = True
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(document))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    return tokenizer


def _unigram():
    trainer = trainers.UnigramTrainer(**_OPTIONS, unk_token="<unk>")
    return _trained(models.Unigram(), pre_tokenizers.Metaspace(), decoders.Metaspace(), trainer)


def _wordpiece():
    trainer = trainers.WordPieceTrainer(**_OPTIONS)
    tokenizer = _trained(
        models.WordPiece(unk_token="<unk>"), pre_tokenizers.BertPreTokenizer(), decoders.WordPiece(), trainer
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
    PreTrainedTokenizerFast(tokenizer_object=FAMILIES[family](), **_ROLES).save_pretrained(folder)
    return AutoTokenizer.from_pretrained(folder)
