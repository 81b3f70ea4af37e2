"""A byte-level vocabulary while it grows, and its export as a tokenizer.json."""

import json
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from tokenizers import Tokenizer

from fidelbpe.bpe.count import splitting
from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.learn.sequences import Merge, Sequences
from fidelbpe.bpe.learn.token_rules import TokenRules
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.text import bytelevel, geez

# The cost of a merge that may not be made.
NOT_ALLOWED = 0

_BYTE_COUNT = 256
_FULL_STOP = geez.FULL_STOP.encode()
_RESPELLINGS = [spelling.encode() for spelling in geez.FULL_STOP_RESPELLINGS]
_WORDSPACE = geez.WORDSPACE.encode()


class Vocabulary:
    """The starting tokens, which are the 256 bytes unless others are given, and the merges over them.

    Without `rules`, any merge is allowed.
    """

    def __init__(self, tokens: Sequence[bytes] | None = None, rules: TokenRules | None = None) -> None:
        if not tokens:
            tokens = [bytes([byte]) for byte in bytelevel.BYTE_ORDER]
        self._rules = rules
        self.tokens = list(tokens)
        self.merges: list[Merge] = []
        # The number of ids once exported. It passes len(self) when a token is exported in several spellings.
        self.size = len(self.tokens)

    def __len__(self) -> int:
        return len(self.tokens)

    def cost(self, left: int, right: int) -> int:
        """How many ids of the exported vocabulary this merge takes, or NOT_ALLOWED."""
        if self._rules and not self._rules.allows(self.tokens[left] + self.tokens[right]):
            return NOT_ALLOWED
        return 1

    def joins_words(self, left: int, right: int) -> bool:
        token = self.tokens[left] + self.tokens[right]
        return token_rules.words_in(token.decode(errors="ignore")) > 1

    def merge(self, left: int, right: int) -> int:
        """Add the token that joins these two, and return its id."""
        merged = len(self.tokens)
        self.tokens.append(self.tokens[left] + self.tokens[right])
        self.merges.append((left, right, merged))
        self.size += 1
        return merged

    def add_required(self, texts: Iterable[str], *, size: int) -> list[Merge]:
        """Make each text one token, by merges that come before any that could split it.

        Returns those merges, which the pieces must go through before any more are learned.
        """
        first_new_merge = len(self.merges)
        for text in sorted(texts, key=len):
            self._merge_into_one_token(text)
            if self.size > size:
                raise token_rules.cannot_require(text, reason="vocab_size leaves no room for it")
        return self.merges[first_new_merge:]

    def exported_merges(self) -> Iterator[tuple[bytes, bytes]]:
        """Each merge's two halves, in the order of the exported ids."""
        for left, right, _ in self.merges:
            yield self.tokens[left], self.tokens[right]

    def _symbols_of(self, text: str) -> list[int]:
        """The ids from which a text's merging starts."""
        return [bytelevel.BYTE_ORDER.index(byte) for byte in text.encode()]

    def _merge_into_one_token(self, text: str) -> None:
        symbols = self._symbols_of(text)
        piece = Sequences(
            ids=np.array(symbols, np.int32),
            offsets=np.array([0, len(symbols)]),
            weights=np.ones(1, np.int64),
        )
        while True:
            # A new merge may apply further on in the text too, so the text is encoded again after each.
            encoded = piece.merged(self.merges)
            ids = encoded.ids.tolist()
            if len(ids) == 1:
                return
            left, right = ids[:2]
            if self.cost(left, right) == NOT_ALLOWED:
                raise token_rules.cannot_require(text, reason="it would be built from a token that is not allowed")
            self.merge(left, right)


class CharacterVocabulary(Vocabulary):
    """Whole characters come first, and later merges join only those.

    After `add_full_stops`, a token that holds ። is also exported with ፡፡ and with ::, so that text takes as many tokens
    in any of the three spellings. Such a token costs three ids, and must be three times as frequent to be chosen.
    """

    _rules: TokenRules

    def __init__(self, settings: Train, tokens: Sequence[bytes] | None = None) -> None:
        super().__init__(tokens, TokenRules(settings))
        self.characters: dict[str, int] = {}  # The id of each character that has a token.
        self.respells_full_stop = False
        self.varies_separators = False  # Whether it learns words both after a space and after ፡.
        # The starting tokens, and those from which characters have been built.
        self._part_ids = {token: number for number, token in enumerate(self.tokens)}

    def is_forbidden(self, character: str) -> bool:
        return bool(self._rules.forbidding_pattern(character))

    def character_cost(self, character: str) -> int:
        """How many ids `add_character` would take."""
        return len(self._missing_parts(character))

    def add_character(self, character: str) -> None:
        """Give the character a token, a byte at a time from the left: ሰ is E1 + 88, and then E1 88 + B0.

        Each part starts with a lead byte, so none spans two characters.
        """
        for part in self._missing_parts(character):
            beginning_id = self._part_ids[part[:-1]]
            last_byte_id = self._part_ids[part[-1:]]
            self._part_ids[part] = self.merge(beginning_id, last_byte_id)
        self.characters[character] = self._part_ids[character.encode()]

    def add_full_stops(self) -> None:
        """Add ።, ፡፡ and ::, and export later tokens in all three spellings."""
        for character in (geez.FULL_STOP, geez.WORDSPACE, ":"):
            self.add_character(character)
        for mark in (geez.WORDSPACE, ":"):
            mark_id = self.characters[mark]
            self.merge(mark_id, mark_id)
        self.respells_full_stop = True

    def cost(self, left: int, right: int) -> int:
        return self.cost_of(self.tokens[left] + self.tokens[right])

    def cost_of(self, token: bytes) -> int:
        """How many ids of the exported vocabulary this token takes, or NOT_ALLOWED."""
        spellings = self.spellings(token)
        for spelling in spellings:
            if not self._rules.allows(spelling):
                return NOT_ALLOWED
        if len(spellings) > 1 and _is_ambiguous_when_respelled(token):
            return NOT_ALLOWED
        return len(spellings)

    def spellings(self, token: bytes) -> list[bytes]:
        """The tokens that are exported for this one, itself first."""
        spellings = [token]
        if self.respells_full_stop and _FULL_STOP in token:
            for respelling in _RESPELLINGS:
                spellings.append(token.replace(_FULL_STOP, respelling))
        return spellings

    def merge(self, left: int, right: int) -> int:
        merged = super().merge(left, right)
        if self._is_respelled(left, right):
            self.size += len(_RESPELLINGS)
        return merged

    def exported_merges(self) -> Iterator[tuple[bytes, bytes]]:
        """A merge is followed by its other spellings."""
        for left, right, _ in self.merges:
            left_token = self.tokens[left]
            right_token = self.tokens[right]
            yield left_token, right_token
            if self._is_respelled(left, right):
                for respelling in _RESPELLINGS:
                    yield left_token.replace(_FULL_STOP, respelling), right_token.replace(_FULL_STOP, respelling)

    def _is_respelled(self, left: int, right: int) -> bool:
        if not self.respells_full_stop:
            return False
        # Each half is tested alone, which leaves out the merge that builds ። itself from its bytes.
        return _FULL_STOP in self.tokens[left] or _FULL_STOP in self.tokens[right]

    def _symbols_of(self, text: str) -> list[int]:
        """The id of each of the text's characters. One that has no token yet is added to the vocabulary."""
        if self.respells_full_stop:
            for respelling in geez.FULL_STOP_RESPELLINGS:
                text = text.replace(respelling, geez.FULL_STOP)
        for character in text:
            self.add_character(character)
        return [self.characters[character] for character in text]

    def _missing_parts(self, character: str) -> list[bytes]:
        """The character's first two bytes, its first three and so on, where those are not tokens yet."""
        data = character.encode()
        parts = [data[:length] for length in range(2, len(data) + 1)]
        return [part for part in parts if part not in self._part_ids]


def _is_ambiguous_when_respelled(token: bytes) -> bool:
    """Whether the token could be read as another once its "።" is typed another way, as "፡፡" or "::".

    Both "፡።" and "።፡" are respelled "፡፡፡". An encoder merges from the left and reads that as "።፡", so "፡።" is refused.
    So is a token with two stops, which can be typed in more ways than the three that a token is exported in.
    """
    has_several_stops = token.count(_FULL_STOP) > 1
    has_mark_before_stop = (_WORDSPACE + _FULL_STOP) in token or (b":" + _FULL_STOP) in token
    return has_several_stops or has_mark_before_stop


def export(vocabulary: Vocabulary, *, pattern: str, special_tokens: Sequence[str], lowercase: bool) -> Tokenizer:
    """The special tokens get the first ids, then the bytes, and then the merges, as with the stock trainer."""
    merges = [(bytelevel.spell(left), bytelevel.spell(right)) for left, right in vocabulary.exported_merges()]
    learned = [bytelevel.spell(token) for token in vocabulary.tokens[:_BYTE_COUNT]]
    learned += [left + right for left, right in merges]
    collisions = set(special_tokens).intersection(learned)
    if collisions:
        raise InputError(f"Special token {min(collisions)!r} is also learned from the text. Choose another.")

    ids = {token: number for number, token in enumerate([*special_tokens, *learned])}
    document = {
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
