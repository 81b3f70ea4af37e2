"""What the report's script needs to encode text as the tokenizer does."""

import itertools

from fidelbpe.bpe import encoder
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend, JsonBackend
from fidelbpe.tokenizer.forms.form import pre_tokenizer_steps

_KNOWN_NORMALIZERS = (None, "Lowercase", "NFC")
# `compact` scores its learned tokens at about -1, and its byte tokens far lower so that they are the last resort.
_LOWEST_LEARNED_SCORE = -2


def model_of(backend: Backend) -> Json | None:
    """The tokenizer as the script takes it, or None. The script can run only byte-level BPE and recipe `compact`."""
    if not (isinstance(backend, JsonBackend) and backend.has_all_bytes):
        return None
    document = backend.document
    normalizer = document["normalizer"]["type"] if document["normalizer"] else None
    kind = document["model"]["type"]
    if kind == "Unigram":
        return _shortest_path_model(backend, normalizer)
    if kind == "BPE" and normalizer in _KNOWN_NORMALIZERS:
        return _bpe_model(document, normalizer)
    return None


def _shortest_path_model(backend: JsonBackend, normalizer: str | None) -> Json:
    """For `compact`, a Unigram model whose scores make it spell a text in the fewest tokens."""
    vocab = backend.document["model"]["vocab"]
    id_and_score = {}
    for token_id, (token, score) in enumerate(vocab):
        if score > _LOWEST_LEARNED_SCORE:
            id_and_score[token] = [token_id, score]
    byte_ids = []
    for byte in range(256):
        is_ascii = byte < 0x80
        token = chr(byte) if is_ascii else f"<0x{byte:02X}>"
        byte_ids.append(backend.stock.token_to_id(token))
    return {"scores": id_and_score, "bytes": byte_ids, "normalizer": normalizer}


def _bpe_model(document: Json, normalizer: str | None) -> Json | None:
    model = document["model"]
    patterns = _splitting_patterns(document)
    if patterns is None or model["ignore_merges"]:
        return None
    ids = model["vocab"]
    # One flat list keeps the page small: three ids for each merge.
    merges = list(itertools.chain.from_iterable(encoder.merges_of(document)))
    return {
        "merges": merges,
        "bytes": [ids.get(token) for token in bytelevel.BYTE_TOKENS],
        "patterns": [_for_javascript(pattern) for pattern in patterns],
        "normalizer": normalizer,
    }


def _splitting_patterns(document: Json) -> list[str] | None:
    """The regular expressions that cut text into pieces, in order. None if some step is of another kind."""
    patterns = []
    for step in pre_tokenizer_steps(document):
        if step.get("type") == "ByteLevel" and not step["add_prefix_space"]:
            if step["use_regex"]:
                patterns.append(bytelevel.GPT2_PATTERN)
        elif _isolates_matches_of_regex(step):
            patterns.append(step["pattern"]["Regex"])
        elif step.get("individual_digits"):
            patterns.append(r"\p{N}")
        else:
            return None
    return patterns


def _isolates_matches_of_regex(step: Json) -> bool:
    return step.get("behavior") == "Isolated" and "Regex" in step.get("pattern", {})


def _for_javascript(pattern: str) -> str:
    """The same regular expression in JavaScript's dialect."""
    pattern = pattern.replace(r"\x{", r"\u{")
    # JavaScript's own \s matches U+FEFF and not U+0085, unlike that of `tokenizers`.
    pattern = pattern.replace(r"\s", r"\p{White_Space}")
    return pattern.replace(r"\S", r"\P{White_Space}")
