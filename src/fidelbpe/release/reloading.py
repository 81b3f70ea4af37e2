"""Load each exported form as its users would, and see that it gives the same ids."""

import base64
import json
from collections.abc import Callable, Mapping, Sequence

import tiktoken
import tokenizers

from fidelbpe import loading
from fidelbpe.backends import JSON_FILE, without_limits
from fidelbpe.release import exports, packed
from fidelbpe.tokenizer import Tokenizer

# What a corpus may lack, and every lossless tokenizer must still give back.
PROBES = (
    "ሰላም፡ዓለም፡፡ ጤና ይስጥልኝ::",
    "  two  spaces\tand a tab \r\n\n",
    "<s>a</s> [CLS]",
    "ɖɔ́ वार्‍या 🌧 \ufffd 2016",
)
_PARTNERS = {exports.MERGES_FILE: exports.VOCAB_FILE, exports.TIKTOKEN_FILE: exports.TIKTOKEN_SETTINGS_FILE}
Files = Mapping[str, bytes]


def mismatches(files: Files, tokenizer: Tokenizer, texts: Sequence[str]) -> dict[str, str]:
    """The forms that fail, and how."""
    expected = tokenizer.encode_batch(texts)
    readers: dict[str, Callable[[Files, str, Sequence[str]], list[list[int]]]] = {
        **{name: _whole_model for name in files if name.startswith(tokenizer.backend.filename)},
        packed.FILE: _whole_model,
        exports.MERGES_FILE: _vocabulary_and_merges,
        exports.TIKTOKEN_FILE: _tiktoken,
    }
    failed = {}
    for name in files.keys() & readers.keys():
        try:
            if readers[name](files, name, texts) != expected:
                failed[name] = "it gives other ids"
        except ValueError as error:
            failed[name] = f"it can't be rebuilt: {error}"
    return dict(sorted(failed.items()))


def without(files: Files, form: str) -> dict[str, bytes]:
    return {name: data for name, data in files.items() if name not in (form, _PARTNERS.get(form))}


def _whole_model(files: Files, name: str, texts: Sequence[str]) -> list[list[int]]:
    reloaded = loading.from_files({name: files[name]}, name)
    if reloaded.backend.data != files[reloaded.backend.filename]:
        raise ValueError("it is not the same model")
    return reloaded.encode_batch(texts)


def _vocabulary_and_merges(files: Files, name: str, texts: Sequence[str]) -> list[list[int]]:
    document = json.loads(files[JSON_FILE])
    merges = [line.split(" ") for line in files[name].decode().split("\n")[1:-1]]
    document["model"] |= {"vocab": json.loads(files[exports.VOCAB_FILE]), "merges": merges}
    stock = without_limits(tokenizers.Tokenizer.from_str(json.dumps(document)))
    stock.encode_special_tokens = True
    return [encoding.ids for encoding in stock.encode_batch_fast(texts, add_special_tokens=False)]


def _tiktoken(files: Files, name: str, texts: Sequence[str]) -> list[list[int]]:
    ranks = {
        base64.b64decode(token): int(rank) for token, rank in (line.split(b" ") for line in files[name].splitlines())
    }
    if any(bytes([byte]) not in ranks for byte in range(256)):
        raise ValueError("tiktoken needs all 256 bytes")
    settings = json.loads(files[exports.TIKTOKEN_SETTINGS_FILE])
    encoding = tiktoken.Encoding(
        name, pat_str=settings["pat_str"], mergeable_ranks=ranks, special_tokens=settings["special_tokens"]
    )
    return [encoding.encode_ordinary(text) for text in texts]
