"""Kinds of token that nobody wants in a vocabulary.

Recipes refuse to learn a CONTACT or a token that goes PAST_SENTENCE_END. A run lists any kind that it finds.
"""

import re
from collections.abc import Collection, Iterable

CONTACT = "|".join(
    [
        r"\w@|@\w",  # Part of an e-mail address or of a handle.
        r"\w://|://\w|www\.",  # The start of a web address.
        r"[A-Za-z0-9]{2}\.(?:com|org|net|edu|gov|info|et|er|me|io|co|html?|php)",  # Its end.
        r"[0-9](?:[ ().-]{0,2}[0-9]){6}",  # Seven digits of a phone number.
    ]
)
_SENTENCE_END = r"(?:[።!?፧]|፡፡|::)"
# Anything but the marks, quotes and brackets that may close a sentence.
_NEW_SENTENCE = r"[^።!?፧.፡:»”’\"')\]]"
PAST_SENTENCE_END = rf"{_SENTENCE_END}.*{_NEW_SENTENCE}|\.\s"
_LETTER = r"[^\W\d_፩-፼]"  # Python counts Ethiopic numerals as word characters, and not as digits.
_DOUBTFUL = {
    "a contact": CONTACT,
    "runs past a sentence": PAST_SENTENCE_END,
    "joins a word to a number": rf"{_LETTER}\W*[0-9]|[0-9]\W*{_LETTER}",
    "markup": r"==|\[\[|\]\]|\{\{|\}\}|''|&[a-z]+;|</?[a-z]+>|\*\*",
    "one character repeated": r"(\S)\1{4}",
    "mixes scripts": r"[ሀ-ፚ][A-Za-z]|[A-Za-z][ሀ-ፚ]",
    "very long": r"^.{24}",
}
_DOUBTFUL_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _DOUBTFUL.items()}

# Most tokens are short and have only letters and spaces. One match shows that, and spares trying every kind.
_NO_REPEATED_CHARACTER = r"(?!.*(\S)\1{4})"
_SHORT_ETHIOPIC = r"[ ፡]?[ሀ-ፚ][ ፡ሀ-ፚ]{0,20}(?<!፡)"
_SHORT_LATIN = r"[ A-Za-z]{1,20}"
_HARMLESS = re.compile(rf"{_NO_REPEATED_CHARACTER}(?:{_SHORT_ETHIOPIC}|{_SHORT_LATIN})።?")


def doubtful(vocabulary: Iterable[bytes], special_ids: Collection[int]) -> dict[str, list[int]]:
    """The ids of the tokens of each kind. A kind with no tokens is left out."""
    ids_by_kind: dict[str, list[int]] = {kind: [] for kind in _DOUBTFUL}
    for token_id, token in enumerate(vocabulary):
        if token_id in special_ids:
            continue
        text = token.decode(errors="ignore")
        # The quick match allows wordspaces, but two in a row end a sentence.
        if "፡፡" not in text and _HARMLESS.fullmatch(text):
            continue
        for kind, pattern in _DOUBTFUL_PATTERNS.items():
            if pattern.search(text):
                ids_by_kind[kind].append(token_id)
    return {kind: ids for kind, ids in ids_by_kind.items() if ids}
