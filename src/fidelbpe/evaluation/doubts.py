"""The tokens of a vocabulary that deserve a look before a model is trained on them."""

from fidelbpe.text import token_kinds
from fidelbpe.text.bytelevel import readable
from fidelbpe.text.markdown import Table
from fidelbpe.tokenizer.backends import Backend
from fidelbpe.tokenizer.stored import DoubtfulTokens

_EXAMPLES = 5


def ids_by_kind(backend: Backend) -> dict[str, list[int]]:
    """The ids of the doubtful tokens, by the kind of doubt."""
    exempt = set(backend.special_ids)
    # In an extension that has just been made, the base's tokens have no count, and only the new ones are judged.
    for token_id, count in enumerate(backend.counts or ()):
        if count is None:
            exempt.add(token_id)
    return token_kinds.doubtful(backend.vocabulary, exempt)


def summary(backend: Backend) -> dict[str, DoubtfulTokens]:
    doubts = {}
    for kind, ids in ids_by_kind(backend).items():
        examples = [readable(backend.token(token_id)) for token_id in ids[:_EXAMPLES]]
        doubts[kind] = DoubtfulTokens(count=len(ids), examples=examples)
    return doubts


def table(doubts: dict[str, DoubtfulTokens]) -> Table:
    rows = []
    for kind, tokens in doubts.items():
        examples = " ".join(f"[{token}]" for token in tokens.examples)
        rows.append((kind, f"{tokens.count:,}", examples))
    return Table("Doubtful tokens", ("Kind", "Tokens", "The first few"), rows)
