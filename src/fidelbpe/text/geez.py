"""Facts about Ge'ez script."""

import re
import unicodedata

WORDSPACE = "፡"
FULL_STOP = "።"
FULL_STOP_RESPELLINGS = ("፡፡", "::")
# A regex for one letter or combining mark, from all the blocks of the script.
LETTER = "[\u1200-\u135a\u135d-\u135f\u1380-\u138f\u2d80-\u2dde\uab01-\uab2e]"
FIRST_LETTER = ord("ሀ")
LAST_LETTER = ord("ፚ")
_UNASSIGNED = "Cn"
_MAIN_BLOCK_RANGE = [chr(code_point) for code_point in range(0x1200, 0x1380)]
MAIN_BLOCK = [character for character in _MAIN_BLOCK_RANGE if unicodedata.category(character) != _UNASSIGNED]


# Homophones

# A consonant has a row of letters in Unicode, one for each vowel or "order": ሀ ሁ ሂ ሃ ሄ ህ ሆ.
_VOWEL_ORDERS = 7


def _fold_rows(first_letters: dict[str, str]) -> dict[str, str]:
    """Extend a mapping between the first letters of rows to every letter of those rows."""
    folding = {}
    for source, target in first_letters.items():
        for order in range(_VOWEL_ORDERS):
            source_letter = chr(ord(source) + order)
            target_letter = chr(ord(target) + order)
            folding[source_letter] = target_letter
    return folding


# Tigrinya folds less, since ሐ, ዐ and ኸ are sounds of their own there. In Classical Ge'ez no two rows sound alike.
HOMOPHONES = {
    "tigrinya": _fold_rows({"ኀ": "ሀ", "ሠ": "ሰ", "ፀ": "ጸ"}) | {"ሧ": "ሷ"},
    "amharic": _fold_rows({"ሐ": "ሀ", "ኀ": "ሀ", "ሠ": "ሰ", "ዐ": "አ", "ፀ": "ጸ"}) | {"ሧ": "ሷ", "ሗ": "ኋ"},
}

# A second-order letter before ዋ, and the one letter that says the same: ሉዋ is ሏ.
_SECOND_ORDER_LETTERS = "ሉሙሩሱሹቁቡቱቹኑኙኩዙዡዱጁጉጡጩጹፉ"
_LABIALIZED_LETTERS = "ሏሟሯሷሿቋቧቷቿኗኟኳዟዧዷጇጓጧጯጿፏ"
LABIALIZED = {plain + "ዋ": joined for plain, joined in zip(_SECOND_ORDER_LETTERS, _LABIALIZED_LETTERS, strict=True)}


# Numerals

_HUNDRED = "፻"
_TEN_THOUSAND = "፼"


def numeral_value(numeral: str) -> int | None:
    """The value of an Ethiopic numeral (፲፱፻፹፯ is 1987), or None if the signs don't form one."""
    # The groups are digits in base 10,000: ፪፼፫ is 2 * 10,000 + 3.
    groups = numeral.split(_TEN_THOUSAND)
    if not groups[0]:
        groups[0] = "፩"  # A leading ፼ means one ten thousand.
    total = 0
    for group in groups:
        value = _value_below_ten_thousand(group)
        if value is None:
            return None
        total = total * 10_000 + value
    return total


def _value_below_ten_thousand(signs: str) -> int | None:
    if _HUNDRED not in signs:
        return _value_below_hundred(signs)
    signs_before, _, signs_after = signs.rpartition(_HUNDRED)
    hundreds = _value_below_hundred(signs_before)
    remainder = _value_below_hundred(signs_after)
    if hundreds is None or remainder is None:
        return None
    if hundreds == 0:
        hundreds = 1  # A leading ፻ means one hundred.
    return hundreds * 100 + remainder


def _value_below_hundred(signs: str) -> int | None:
    """There is a sign for each of 1 to 9 and of 10 to 90. A number has one of them, or the tens and then the ones."""
    values = [int(unicodedata.numeric(sign)) for sign in signs]
    match values:
        case []:
            return 0
        case [value] if value < 100:
            return value
        case [tens, ones] if 10 <= tens < 100 and ones < 10:
            return tens + ones
        case _:
            return None


# Romanization

# As in "ETHIOPIC SYLLABLE MAA", or "ETHIOPIC SYLLABLE GLOTTAL A", which has no consonant.
_SYLLABLE_NAME = re.compile(r"ETHIOPIC SYLLABLE (?:\w+ )*?(?P<consonant>\w*?)(?P<vowel>[AEIOU]+)")
# From a vowel in Unicode's names to its everyday spelling after a consonant.
_VOWEL_SPELLINGS = {"a": "e", "aa": "a", "ee": "e", "e": ""}


def romanized(text: str) -> str:
    """A rough spelling in ASCII, from the letters' Unicode names: አማርኛ is amarnya. Other characters stay."""
    return "".join(_romanized_letter(letter) for letter in text)


def _romanized_letter(letter: str) -> str:
    syllable = _SYLLABLE_NAME.fullmatch(unicodedata.name(letter, ""))
    if not syllable:
        return letter
    consonant = syllable["consonant"].lower()
    vowel = syllable["vowel"].lower()
    if not consonant:
        return vowel[0]  # Alone, a long vowel is written once: "aa" is "a".
    return consonant + _VOWEL_SPELLINGS.get(vowel, vowel)
