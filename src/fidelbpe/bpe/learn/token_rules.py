"""What a token of our own recipes may hold, and what `train.require` and `train.forbid` add to that."""

import re
import unicodedata
from collections.abc import Sequence

from fidelbpe.bpe.count import splitting
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.text import token_kinds

# A token that joins words must come from this many documents. docs/recipes.md has the measurements.
LEAST_DOCUMENTS = 5
ASCII_CHARACTERS = [chr(point) for point in range(128)]

_MAX_TOKEN_BYTES = 192
# A line break anywhere in the token, unless the token is just "\r\n".
_LINE_BREAK = r"^(?!\r\n$).*[\n\r\v\f\x85\u2028\u2029]"
_UNWANTED = re.compile(f"{token_kinds.CONTACT}|{token_kinds.PAST_SENTENCE_END}|{_LINE_BREAK}", re.DOTALL)
# A run of anything but separators. A ። that ends no such run counts as a word too.
_WORD = re.compile(r"[^\s፡።]+|(?<![^\s፡።])።")


class TokenRules:
    def __init__(self, settings: Train, *, is_strict: bool = True) -> None:
        """Without `is_strict`, as in `gpt2`, only `train.forbid` applies."""
        self._max_words = settings.max_words
        self._is_strict = is_strict
        self._forbidden = [re.compile(pattern) for pattern in settings.forbid]

    def allows(self, token: bytes) -> bool:
        """Whether a token of two or more characters may be learned. A single character needs only to be unforbidden."""
        text = token.decode(errors="ignore")
        if self._forbidden and self.forbidding_pattern(text):
            return False
        if not self._is_strict:
            return True
        if len(token) > _MAX_TOKEN_BYTES:
            return False
        if text.removeprefix(" ").isalpha():
            return True  # Most tokens are one plain word, and need no regex.
        return words_in(text) <= self._max_words and not _UNWANTED.search(text)

    def forbidding_pattern(self, text: str) -> str | None:
        """The first pattern of `train.forbid` that matches, if any."""
        for regex in self._forbidden:
            if regex.search(text):
                return regex.pattern
        return None


def words_in(text: str) -> int:
    return len(_WORD.findall(text))


def is_phrase(token: str) -> bool:
    # Counting words is slow, and most tokens have no separator after their start.
    has_separator = " " in token[1:] or "፡" in token[1:]
    return has_separator and words_in(token) > 1


def continues_a_word(token: bytes) -> bool:
    """Whether it starts with a letter, with a mark or joiner that belongs to one, or in the middle of a character."""
    first = token.decode(errors="replace")[0]
    return first == "\N{REPLACEMENT CHARACTER}" or unicodedata.category(first).startswith(("L", "M", "Cf"))


def check(settings: Train, *, pattern: str | None, special_tokens: Sequence[str], is_strict: bool = True) -> None:
    """Refuse by name what can't be honoured. `pattern` is the rule whose pieces a token must stay within."""
    rules = TokenRules(settings, is_strict=is_strict)
    for token in ASCII_CHARACTERS:
        forbidding = rules.forbidding_pattern(token)
        if forbidding:
            raise InputError(f"train.forbid can't have {forbidding!r}: it matches {token!r}, which is always a token.")

    for text in settings.require:
        forbidding = rules.forbidding_pattern(text)
        if forbidding:
            raise cannot_require(text, reason=f"train.forbid has {forbidding!r}")
        if text in special_tokens:
            raise cannot_require(text, reason="it is a special token")
        if settings.lowercase and text != text.lower():
            raise cannot_require(text, reason="train.lowercase is on")
        if pattern and not splitting.is_one_piece(text, pattern=pattern):
            raise cannot_require(text, reason="the recipe's splitting rule cuts it in two")
        if len(text) > 1 and not rules.allows(text.encode()):
            raise cannot_require(
                text, reason="it has a contact, a line break, too many words, or runs past a sentence's end"
            )


def cannot_require(text: str, *, reason: str) -> InputError:
    return InputError(f"train.require can't have {text!r}: {reason}.")
