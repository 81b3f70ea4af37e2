"""One code for each language, whichever was written: `am`, `am-ET` and `amh_Ethi` are all `amh`."""

import re

UNKNOWN = "und"
_THREE_LETTERS = {
    "aa": "aar", "am": "amh", "ar": "ara", "de": "deu", "ee": "ewe", "en": "eng", "es": "spa", "fr": "fra",
    "it": "ita", "om": "orm", "so": "som", "sw": "swa", "ti": "tir",
    "amharic": "amh", "tigrinya": "tir", "geez": "gez", "ge'ez": "gez", "tigre": "tig",
}  # fmt: skip


def canonical(code: str) -> str:
    language = re.split("[-_]", code.lower())[0]
    return _THREE_LETTERS.get(language, language)
