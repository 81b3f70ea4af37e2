"""Reading the tokens of a tokenizer.json, deciding which may be added, and adding them."""

import json
from collections.abc import Callable, Iterable, Sequence

import polars as pl
from tokenizers import Tokenizer

from fidelbpe.bpe.learn.vocabulary import NOT_ALLOWED, Vocabulary
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, unicode_scripts
from fidelbpe.text.bytelevel import CONTINUATION_BYTES

ANY_SCRIPT = "any"
_MAX_CHARACTER_BYTES = 4
_UNASSIGNED = r"\p{Cn}"


def ids_of(document: Json) -> dict[str, int]:
    """The id of every token, whether it is in the model or among the added tokens."""
    vocab = document["model"]["vocab"]
    if document["model"]["type"] == "Unigram":
        ids = {token: token_id for token_id, (token, _score) in enumerate(vocab)}
    else:
        ids = dict(vocab)
    for added in document["added_tokens"]:
        ids[added["content"]] = added["id"]
    return ids


def tokens_by_id(ids: dict[str, int], *, as_bytes: Callable[[str], bytes | None]) -> list[bytes]:
    """Each id's token. It is empty if the id is unused, or if `as_bytes` can't read its spelling."""
    tokens = [b""] * next_id(ids)
    for token, token_id in ids.items():
        tokens[token_id] = as_bytes(token) or b""
    return tokens


def next_id(ids: dict[str, int]) -> int:
    """The first id after these. Ids can have gaps, so it may be more than their number."""
    return max(ids.values()) + 1


def is_byte_level(document: Json) -> bool:
    # The step may be nested in a Sequence.
    return '"ByteLevel"' in json.dumps(document["pre_tokenizer"])


class NewTokenRule:
    """A token may be added if the base lacks it, and if it can occur only in text that has the script.

    So text in other scripts keeps the ids that the base gives it.
    """

    def __init__(self, old_tokens: Iterable[bytes], script: str) -> None:
        self.old_tokens = set(old_tokens)
        self._script_bytes = None if script == ANY_SCRIPT else _bytes_only_in(script)

    def allows(self, token: bytes) -> bool:
        return token not in self.old_tokens and self._has_script(token)

    def _has_script(self, token: bytes) -> bool:
        """Whether any run of the token's bytes is a character of the script, or the start of one."""
        if self._script_bytes is None:
            return True
        for start in range(len(token)):
            for length in range(1, _MAX_CHARACTER_BYTES + 1):
                if token[start : start + length] in self._script_bytes:
                    return True
        return False


class ExtendedVocabulary(Vocabulary):
    """A base's tokens, and merges over them that keep to the `NewTokenRule`."""

    def __init__(self, tokens: list[bytes], script: str) -> None:
        super().__init__(tokens)
        self._new_token_rule = NewTokenRule(tokens, script)

    def cost(self, left: int, right: int) -> int:
        token = self.tokens[left] + self.tokens[right]
        return 1 if self._new_token_rule.allows(token) else NOT_ALLOWED


def _bytes_only_in(script: str) -> set[bytes]:
    """The script's characters in UTF-8, and those of their prefixes that no other script's character has.

    Byte-level BPE builds a character of three bytes from its first two, so that prefix must be allowed as a token.
    """
    characters = {character.encode() for character in unicode_scripts.characters(script)}
    prefixes = {character[:-1] for character in characters if len(character) > 2}

    # Each prefix begins 64 code points. If any of those is a character of another script, the prefix is shared.
    completions = []
    for prefix in prefixes:
        for last_byte in CONTINUATION_BYTES:
            completions.append(prefix + bytes([last_byte]))
    neighbours = pl.Series(completions, dtype=pl.Binary)
    is_unassigned = neighbours.cast(pl.String).str.contains(_UNASSIGNED)
    assigned_neighbours = set(neighbours.filter(~is_unassigned))
    foreign_neighbours = assigned_neighbours - characters
    shared_prefixes = {character[:-1] for character in foreign_neighbours}

    return characters | (prefixes - shared_prefixes)


def with_added_tokens_in_model(document: Json) -> Json:
    """List the added tokens in the model's vocabulary too, which pins their ids.

    On loading, `tokenizers` renumbers an added token that the model lacks, to follow the model's last token.
    """
    model = dict(document["model"])
    ids = ids_of(document)
    if model["type"] == "Unigram":
        model["vocab"] = _unigram_vocab_with(ids, model["vocab"])
    else:
        model["vocab"] = ids
    return document | {"model": model}


def _unigram_vocab_with(ids: dict[str, int], vocab: list[tuple[str, float]]) -> list[tuple[str, float]]:
    """The vocab, lengthened by those of `ids` that lie past its end."""
    lowest_score = min(score for _token, score in vocab)
    tokens = {token_id: token for token, token_id in ids.items()}
    longer_vocab = list(vocab)
    for token_id in range(len(vocab), next_id(ids)):
        # In Unigram a token's id is its place in the list, so a gap between ids needs a filler.
        token = tokens.get(token_id, f"<unused {token_id}>")
        longer_vocab.append((token, lowest_score))
    return longer_vocab


def with_byte_level_merges(document: Json, vocabulary: Vocabulary, training: Training) -> Trained:
    """The base with the vocabulary's merges after its own."""
    new_merges = [(bytelevel.spell(left), bytelevel.spell(right)) for left, right in vocabulary.exported_merges()]
    new_tokens = [left + right for left, right in new_merges]
    return with_tokens(document, new_tokens, training, merges=new_merges)


def with_tokens(
    document: Json,
    tokens: Sequence[str],
    training: Training,
    *,
    merges: Sequence[tuple[str, str]] = (),
    scores: Sequence[float] = (),
) -> Trained:
    """The base with these tokens at the next ids. BPE needs their merges, and Unigram their scores."""
    document = with_added_tokens_in_model(document)
    model = document["model"]
    if model["type"] == "Unigram":
        model["vocab"].extend(zip(tokens, scores, strict=True))
    else:
        for token_id, token in enumerate(tokens, start=next_id(model["vocab"])):
            model["vocab"][token] = token_id
    if merges:
        model["merges"] = [*model["merges"], *merges]
    tokenizer = Tokenizer.from_str(json.dumps(document))
    return training.finished(tokenizer)
