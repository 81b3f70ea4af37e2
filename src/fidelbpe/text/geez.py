"""Facts about Ge'ez script."""

import re
import unicodedata

WORDSPACE = "፡"
FULL_STOP = "።"
FULL_STOP_RESPELLINGS = ("፡፡", "::")
LETTER = "[\u1200-\u135a\u135d-\u135f\u1380-\u138f\u2d80-\u2dde\uab01-\uab2e]"
MAIN_BLOCK = [chr(point) for point in range(0x1200, 0x1380) if unicodedata.category(chr(point)) != "Cn"]

_VOWEL_ORDERS = 7
_VOWELS = {"a": "e", "aa": "a", "ee": "e", "e": ""}


def _fold_rows(rows: dict[str, str]) -> dict[str, str]:
    return {
        chr(ord(row) + order): chr(ord(plain) + order) for row, plain in rows.items() for order in range(_VOWEL_ORDERS)
    }


# ሐ, ዐ and ኸ are sounds of their own in Tigrinya, and every row is in Classical Ge'ez.
HOMOPHONES = {
    "tigrinya": _fold_rows({"ኀ": "ሀ", "ሠ": "ሰ", "ፀ": "ጸ"}) | {"ሧ": "ሷ"},
    "amharic": _fold_rows({"ሐ": "ሀ", "ኀ": "ሀ", "ሠ": "ሰ", "ዐ": "አ", "ፀ": "ጸ"}) | {"ሧ": "ሷ", "ሗ": "ኋ"},
}

# A second-order letter before ዋ, and the one letter that says the same: ሉዋ is ሏ.
LABIALIZED = {
    plain + "ዋ": joined for plain, joined in zip("ሉሙሩሱሹቁቡቱቹኑኙኩዙዡዱጁጉጡጩጹፉ", "ሏሟሯሷሿቋቧቷቿኗኟኳዟዧዷጇጓጧጯጿፏ", strict=True)
}


def numeral_value(numeral: str) -> int | None:
    """The value of an Ethiopic numeral (፲፱፻፹፯ is 1987), or None if the signs don't form one."""
    total = 0
    for position, group in enumerate(numeral.split("፼")):
        value = _below_ten_thousand(group)
        if value is None:
            return None
        total = total * 10_000 + (value if group or position else 1)
    return total


def _below_ten_thousand(signs: str) -> int | None:
    hundreds, has_hundred, rest = signs.rpartition("፻")
    high, low = _below_hundred(hundreds), _below_hundred(rest)
    if high is None or low is None:
        return None
    return (high or 1) * 100 + low if has_hundred else low


def _below_hundred(signs: str) -> int | None:
    values = [int(unicodedata.numeric(sign)) for sign in signs]
    is_tens_then_ones = len(values) == 2 and 100 > values[0] >= 10 > values[1]
    return sum(values) if is_tens_then_ones or (len(values) < 2 and sum(values) < 100) else None


def romanized(text: str) -> str:
    """A rough spelling in ASCII, from the letters' Unicode names: አማርኛ is amarnya. Other characters stay."""

    def spelled(letter: str) -> str:
        name = unicodedata.name(letter, "")
        syllable = re.fullmatch(r"ETHIOPIC SYLLABLE (?:\w+ )*?(\w*?)([AEIOU]+)", name)
        if not syllable:
            return letter
        consonant, vowel = syllable[1].lower(), syllable[2].lower()
        return consonant + (_VOWELS.get(vowel, vowel) if consonant else vowel[0])

    return "".join(map(spelled, text))
