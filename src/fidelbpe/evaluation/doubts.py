"""The tokens of a vocabulary that deserve a look before a model is trained on them."""

from fidelbpe.storage.versioned import Json
from fidelbpe.text import token_kinds
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table
from fidelbpe.tokenizer.backends import Backend

_EXAMPLES = 5


def ids_by_kind(backend: Backend) -> dict[str, list[int]]:
    """Of an extension that has just been made, only the new tokens, which are those with counts."""
    inherited = (number for number, count in enumerate(backend.counts or ()) if count is None)
    return token_kinds.doubtful(backend.vocabulary, {*backend.specials.values(), *inherited})


def summary(backend: Backend) -> dict[str, Json]:
    return {
        kind: {"count": len(ids), "examples": [readable(backend.token(number)) for number in ids[:_EXAMPLES]]}
        for kind, ids in ids_by_kind(backend).items()
    }


def table(found: dict[str, Json]) -> Table:
    rows = [
        (kind, f"{one['count']:,}", " ".join(f"[{token}]" for token in one["examples"])) for kind, one in found.items()
    ]
    return Table("Doubtful tokens", ("Kind", "Tokens", "The first few"), rows)
