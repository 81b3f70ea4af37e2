"""One code for each language, whichever was written: `am`, `am-ET` and `amh_Ethi` are all `amh`."""

import re

UNKNOWN = "und"
_THREE_LETTER_CODES = {
    "aa": "aar",
    "am": "amh",
    "ar": "ara",
    "de": "deu",
    "ee": "ewe",
    "en": "eng",
    "es": "spa",
    "fr": "fra",
    "it": "ita",
    "om": "orm",
    "so": "som",
    "sw": "swa",
    "ti": "tir",
    "amharic": "amh",
    "tigrinya": "tir",
    "geez": "gez",
    "ge'ez": "gez",
    "tigre": "tig",
}


def canonical(code: str) -> str:
    language, *_region_or_script = re.split("[-_]", code.lower())
    return _THREE_LETTER_CODES.get(language, language)
