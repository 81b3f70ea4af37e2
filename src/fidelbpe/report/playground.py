"""What the report's script needs to encode text as the tokenizer does."""

from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend, JsonBackend

_KNOWN_NORMALIZERS = (None, "Lowercase", "NFC")
# `compact` scores its learned tokens at about -1, and its byte tokens far lower so that they are the last resort.
_LOWEST_LEARNED_SCORE = -2


def model_of(backend: Backend) -> Json | None:
    """None for the kinds that the script doesn't know: it has byte-level BPE, and the shortest path of `compact`."""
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
    scores = {}
    for token_id, (token, score) in enumerate(backend.document["model"]["vocab"]):
        if score > _LOWEST_LEARNED_SCORE:
            scores[token] = [token_id, score]
    byte_ids = []
    for byte in range(256):
        token = chr(byte) if byte < 0x80 else f"<0x{byte:02X}>"
        byte_ids.append(backend.stock.token_to_id(token))
    return {"scores": scores, "bytes": byte_ids, "normalizer": normalizer}


def _bpe_model(document: Json, normalizer: str | None) -> Json | None:
    model = document["model"]
    patterns = _splitting_patterns(document["pre_tokenizer"])
    if patterns is None or model["ignore_merges"]:
        return None
    ids = model["vocab"]
    # One flat list keeps the page small: three ids for each merge.
    merges = []
    for left, right in model["merges"]:
        merges += [ids[left], ids[right], ids[left + right]]
    byte_tokens = [bytelevel.spell(bytes([byte])) for byte in range(256)]
    return {
        "merges": merges,
        "bytes": [ids.get(token) for token in byte_tokens],
        "patterns": [_for_javascript(pattern) for pattern in patterns],
        "normalizer": normalizer,
    }


def _splitting_patterns(pre_tokenizer: Json) -> list[str] | None:
    """The regular expressions that cut text into pieces, in order. None if some step is of another kind."""
    steps = pre_tokenizer.get("pretokenizers") or [pre_tokenizer]
    patterns = []
    for step in steps:
        if step["type"] == "ByteLevel" and not step["add_prefix_space"]:
            if step["use_regex"]:
                patterns.append(bytelevel.GPT2_PATTERN)
        elif step.get("behavior") == "Isolated" and "Regex" in step.get("pattern", {}):
            patterns.append(step["pattern"]["Regex"])
        elif step.get("individual_digits"):
            patterns.append(r"\p{N}")
        else:
            return None
    return patterns


def _for_javascript(pattern: str) -> str:
    r"""JavaScript writes a code point as \u{...}, and its \s has U+FEFF and lacks U+0085."""
    pattern = pattern.replace(r"\x{", r"\u{")
    pattern = pattern.replace(r"\s", r"\p{White_Space}")
    return pattern.replace(r"\S", r"\P{White_Space}")
