"""A byte-level vocabulary while it grows, and its export as a tokenizer.json."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.learn.sequences import Merge
from fidelbpe.bpe.learn.token_rules import TokenRules
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.text import bytelevel, geez

_STOP = geez.FULL_STOP.encode()
_RESPELLINGS = [spelling.encode() for spelling in geez.FULL_STOP_RESPELLINGS]
_WORDSPACE = geez.WORDSPACE.encode()


class Vocabulary:
    """The 256 bytes and the merges over them. Without `rules`, any merge is allowed."""

    def __init__(self, tokens: Sequence[bytes] | None = None, rules: TokenRules | None = None) -> None:
        self._rules = rules
        self.tokens = list(tokens or (bytes([byte]) for byte in bytelevel.BYTE_ORDER))
        self.merges: list[Merge] = []
        self.size = len(self.tokens)  # As exported, where a merge may take several ids.

    def __len__(self) -> int:
        return len(self.tokens)

    def cost(self, left: int, right: int) -> int:
        """How many ids of the exported vocabulary this merge takes, or 0 if it is not allowed."""
        return int(not self._rules or self._rules.allows(self.tokens[left] + self.tokens[right]))

    def joins_words(self, left: int, right: int) -> bool:
        return token_rules.words_in((self.tokens[left] + self.tokens[right]).decode(errors="ignore")) > 1

    def symbols_of(self, text: str) -> list[int]:
        """The ids from which a text's merging starts."""
        return [bytelevel.BYTE_ORDER.index(byte) for byte in text.encode()]

    def spellings(self, token: bytes) -> list[bytes]:
        """The tokens that are exported for this one."""
        return [token]

    def exported(self, usage: np.ndarray) -> list[int]:
        """Each token's count, and then a 0 for each of its other spellings, in the order of the exported ids."""
        first = len(self) - len(self.merges)
        counts = usage[:first].tolist()
        for (left, right, merged), count in zip(self.merges, usage[first:].tolist(), strict=True):
            is_respelled = _STOP in self.tokens[left] or _STOP in self.tokens[right]
            counts += [count, *[0] * (len(self.spellings(self.tokens[merged])) - 1)] if is_respelled else [count]
        return counts

    def merge(self, left: int, right: int) -> int:
        self.merges.append((left, right, len(self.tokens)))
        self.tokens.append(self.tokens[left] + self.tokens[right])
        self.size += 1
        return len(self.tokens) - 1

    def exported_merges(self) -> Iterator[tuple[bytes, bytes]]:
        return ((self.tokens[left], self.tokens[right]) for left, right, _ in self.merges)


class CharacterVocabulary(Vocabulary):
    """Whole characters come first, and later merges join only those.

    After `add_full_stops`, each token that holds ። is exported again with ፡፡ and with ::, so the three spellings
    cost the same. Such a merge takes three ids and has to earn them.
    """

    def __init__(self, settings: Train, tokens: Sequence[bytes] | None = None) -> None:
        super().__init__(tokens, TokenRules(settings))
        self.characters: dict[str, int] = {}
        self.respells_full_stop = False
        self._parts = {token: number for number, token in enumerate(self.tokens)}

    def is_forbidden(self, character: str) -> bool:
        return bool(self._rules and self._rules.forbids(character))

    def symbols_of(self, text: str) -> list[int]:
        text = text.replace("፡፡", geez.FULL_STOP).replace("::", geez.FULL_STOP) if self.respells_full_stop else text
        for character in text:
            self.add_character(character)
        return [self.characters[character] for character in text]

    def character_cost(self, character: str) -> int:
        data = character.encode()
        return sum(data[:end] not in self._parts for end in range(2, len(data) + 1))

    def add_character(self, character: str) -> None:
        """Build it from the left. Each step starts with a lead byte, so none can join two characters."""
        data = character.encode()
        for end in range(2, len(data) + 1):
            if data[:end] not in self._parts:
                self._parts[data[:end]] = self.merge(self._parts[data[: end - 1]], self._parts[data[end - 1 : end]])
        self.characters[character] = self._parts[data]

    def add_full_stops(self) -> None:
        for character in (geez.FULL_STOP, geez.WORDSPACE, ":"):
            self.add_character(character)
        for half in (geez.WORDSPACE, ":"):
            self.merge(self.characters[half], self.characters[half])
        self.respells_full_stop = True

    def cost(self, left: int, right: int) -> int:
        return self.cost_of(self.tokens[left] + self.tokens[right])

    def cost_of(self, token: bytes) -> int:
        if self._rules and not all(map(self._rules.allows, self.spellings(token))):
            return 0
        if not self.respells_full_stop or _STOP not in token:
            return 1
        # "።፡" respelled is "፡፡፡", which an encoder reads from the left, and "፡።" would be the same token.
        is_ambiguous = token.count(_STOP) > 1 or _WORDSPACE + _STOP in token or b":" + _STOP in token
        return 0 if is_ambiguous else 1 + len(_RESPELLINGS)

    def spellings(self, token: bytes) -> list[bytes]:
        others = _RESPELLINGS if self.respells_full_stop and _STOP in token else []
        return [token, *(token.replace(_STOP, spelling) for spelling in others)]

    def merge(self, left: int, right: int) -> int:
        merged = super().merge(left, right)
        self.size += len(self.spellings(self.tokens[merged])) - 1
        return merged

    def exported_merges(self) -> Iterator[tuple[bytes, bytes]]:
        for left, right in super().exported_merges():
            yield left, right
            if self.respells_full_stop and (_STOP in left or _STOP in right):
                for spelling in _RESPELLINGS:
                    yield left.replace(_STOP, spelling), right.replace(_STOP, spelling)


def export(vocabulary: Vocabulary, pattern: str, special_tokens: Sequence[str], lowercase: bool) -> Tokenizer:
    """Ids run special tokens, bytes, merges, as the stock trainer lays them out."""
    merges = [(bytelevel.spell(left), bytelevel.spell(right)) for left, right in vocabulary.exported_merges()]
    learned = [*map(bytelevel.spell, vocabulary.tokens[:256]), *(left + right for left, right in merges)]
    if collisions := set(special_tokens).intersection(learned):
        raise InputError(f"Special token {min(collisions)!r} is also learned from the text. Choose another.")
    ids = {token: number for number, token in enumerate([*special_tokens, *learned])}
    document: dict[str, Any] = {
        "version": "1.0",
        "normalizer": {"type": "Lowercase"} if lowercase else None,
        "pre_tokenizer": splitting.pre_tokenizer(pattern),
        "decoder": {
            "type": "ByteLevel",
            "add_prefix_space": False,
            "trim_offsets": False,
            "use_regex": False,
        },
        "model": {"type": "BPE", "vocab": ids, "merges": merges},
    }
    tokenizer = Tokenizer.from_str(json.dumps(document, ensure_ascii=False))
    tokenizer.add_special_tokens(list(special_tokens))
    return tokenizer
