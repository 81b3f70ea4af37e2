"""What the report's script needs to encode text as the tokenizer does."""

import re

from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend, JsonBackend

_NORMALIZERS = (None, "Lowercase", "NFC")


def model_of(backend: Backend) -> Json | None:
    """None for the kinds that the script doesn't know: it has byte-level BPE, and the shortest path of `compact`."""
    if not (isinstance(backend, JsonBackend) and backend.has_all_bytes):
        return None
    document, model = backend.document, backend.document["model"]
    normalizer = document["normalizer"] and document["normalizer"]["type"]
    if model["type"] == "Unigram":
        scores = {token: [number, score] for number, (token, score) in enumerate(model["vocab"]) if score > -2}
        spelled = (chr(byte) if byte < 0x80 else f"<0x{byte:02X}>" for byte in range(256))
        return {"scores": scores, "bytes": list(map(backend.stock.token_to_id, spelled)), "normalizer": normalizer}
    patterns = _patterns(document["pre_tokenizer"])
    if model["type"] != "BPE" or model["ignore_merges"] or patterns is None or normalizer not in _NORMALIZERS:
        return None
    ids = model["vocab"]
    return {
        "merges": [number for left, right in model["merges"] for number in (ids[left], ids[right], ids[left + right])],
        "bytes": [ids.get(bytelevel.spell(bytes([byte]))) for byte in range(256)],
        "patterns": list(map(_for_javascript, patterns)),
        "normalizer": normalizer,
    }


def _patterns(rule: Json) -> list[str] | None:
    patterns = []
    for step in rule.get("pretokenizers") or [rule]:
        if step["type"] == "ByteLevel" and not step["add_prefix_space"]:
            patterns += [bytelevel.GPT2_PATTERN] * step["use_regex"]
        elif step.get("behavior") == "Isolated" and "Regex" in step.get("pattern", {}):
            patterns.append(step["pattern"]["Regex"])
        elif step.get("individual_digits"):
            patterns.append(r"\p{N}")
        else:
            return None
    return patterns


def _for_javascript(pattern: str) -> str:
    r"""Its own \s has U+FEFF and lacks U+0085."""
    return re.sub(r"\\x\{", r"\\u{", pattern).replace(r"\s", r"\p{White_Space}").replace(r"\S", r"\P{White_Space}")
