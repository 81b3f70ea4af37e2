"""Kinds of token that nobody wants in a vocabulary. Recipes refuse the first two, and a run lists any that it finds."""

import re
from collections.abc import Collection, Iterable

CONTACT = (
    r"\w@|@\w|\w://|://\w|www\.|[A-Za-z0-9]{2}\.(?:com|org|net|edu|gov|info|et|er|me|io|co|html?|php)|"
    r"[0-9](?:[ ().-]{0,2}[0-9]){6}"
)
PAST_SENTENCE_END = r"(?:[።!?፧]|፡፡|::).*[^።!?፧.፡:»”’\"')\]]|\.\s"
_LETTER = r"[^\W\d_፩-፼]"
_DOUBTFUL = {
    "a contact": CONTACT,
    "runs past a sentence": PAST_SENTENCE_END,
    "joins a word to a number": rf"{_LETTER}\W*[0-9]|[0-9]\W*{_LETTER}",
    "markup": r"==|\[\[|\]\]|\{\{|\}\}|''|&[a-z]+;|</?[a-z]+>|\*\*",
    "one character repeated": r"(\S)\1{4}",
    "mixes scripts": r"[ሀ-ፚ][A-Za-z]|[A-Za-z][ሀ-ፚ]",
    "very long": r"^.{24}",
}
_COMPILED = {kind: re.compile(pattern) for kind, pattern in _DOUBTFUL.items()}
# Most tokens are short and have only letters and spaces, which one test shows.
_PLAIN = re.compile(r"(?!.*(\S)\1{4})(?:[ ፡]?[ሀ-ፚ][ ፡ሀ-ፚ]{0,20}(?<!፡)|[ A-Za-z]{1,20})።?")


def doubtful(vocabulary: Iterable[bytes], special_ids: Collection[int]) -> dict[str, list[int]]:
    """The ids of each kind that has any."""
    found: dict[str, list[int]] = {kind: [] for kind in _DOUBTFUL}
    for number, token in enumerate(vocabulary):
        text = token.decode(errors="ignore")
        if number not in special_ids and ("፡፡" in text or not _PLAIN.fullmatch(text)):
            for kind, pattern in _COMPILED.items():
                if pattern.search(text):
                    found[kind].append(number)
    return {kind: ids for kind, ids in found.items() if ids}
