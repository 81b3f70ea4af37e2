"""One code for each language, whichever was written: `am`, `am-ET` and `amh_Ethi` are all `amh`."""

import re
from functools import lru_cache

UNKNOWN = "und"
_CODES_OF_NAMES = {"amharic": "amh", "tigrinya": "tir", "geez": "gez", "ge'ez": "gez", "tigre": "tig"}


@lru_cache(maxsize=1024)
def canonical(code: str) -> str:
    language, *_region_or_script = re.split("[-_]", code.lower())
    if len(language) != 2:
        return _CODES_OF_NAMES.get(language, language)
    import langcodes  # It is slow to load, and most runs have no code of two letters.

    try:
        return langcodes.Language.get(language, normalize=False).to_alpha3()
    except (LookupError, ValueError):
        return language
