"""What a token of `word`, `phrase` or `compact` may hold, and what `train.require` and `train.forbid` add to that."""

import re
from collections.abc import Sequence

from fidelbpe.bpe.count import splitting
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError
from fidelbpe.text import token_kinds

# A token that joins words must come from this many documents. docs/recipes.md has the measurements.
LEAST_DOCUMENTS = 5
_MAX_TOKEN_BYTES = 192
_UNWANTED = re.compile(
    rf"(?s){token_kinds.CONTACT}|{token_kinds.PAST_SENTENCE_END}|^(?!\r\n$).*[\n\r\v\f\x85\u2028\u2029]"
)
_WORD = re.compile(r"[^\s፡።]+|(?<![^\s፡።])።")


class TokenRules:
    def __init__(self, settings: Train, is_strict: bool = True) -> None:
        """Without `is_strict`, as in `gpt2`, only `train.forbid` applies."""
        self._max_words, self._is_strict = settings.max_words, is_strict
        self._forbidden = list(map(re.compile, settings.forbid))

    def allows(self, token: bytes) -> bool:
        """For a token of two or more characters."""
        text = token.decode(errors="ignore")
        if self._forbidden and self.forbids(text):
            return False
        if not self._is_strict:
            return True
        if len(token) > _MAX_TOKEN_BYTES:
            return False
        return text.removeprefix(" ").isalpha() or (words_in(text) <= self._max_words and not _UNWANTED.search(text))

    def forbids(self, text: str) -> str | None:
        """The pattern of `train.forbid` that matches, if any."""
        return next((pattern.pattern for pattern in self._forbidden if pattern.search(text)), None)


def words_in(text: str) -> int:
    return len(_WORD.findall(text))


def check(settings: Train, pattern: str | None, special_tokens: Sequence[str], is_strict: bool = True) -> None:
    """Refuse by name what can't be honoured. `pattern` is the rule whose pieces a token must stay within."""
    rules = TokenRules(settings, is_strict)
    for token in map(chr, range(128)):
        if forbidding := rules.forbids(token):
            raise InputError(f"train.forbid can't have {forbidding!r}: it matches {token!r}, which is always a token.")
    for text in settings.require:
        if forbidding := rules.forbids(text):
            raise cannot_require(text, f"train.forbid has {forbidding!r}")
        if text in special_tokens or (settings.lowercase and text != text.lower()):
            raise cannot_require(text, "it is a special token" if text in special_tokens else "train.lowercase is on")
        if pattern and not splitting.is_one_piece(text, pattern):
            raise cannot_require(text, "the recipe's splitting rule cuts it in two")
        if len(text) > 1 and not rules.allows(text.encode()):
            raise cannot_require(text, "it has a contact, a line break, too many words, or runs past a sentence's end")


def refuse_lists(settings: Train, recipe: str) -> None:
    for key, values in (("require", settings.require), ("forbid", settings.forbid)):
        if values:
            raise InputError(
                f"Recipe {recipe} is trained by another library, and can't honour train.{key}: {values[0]!r}."
            )


def cannot_require(text: str, reason: str) -> InputError:
    return InputError(f"train.require can't have {text!r}: {reason}.")
