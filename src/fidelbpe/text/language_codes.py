"""One code for each language, whichever was written: `am`, `am-ET` and `amh_Ethi` are all `amh`."""

import re
from functools import cache, lru_cache

UNKNOWN = "und"
_CODES_OF_NAMES = {"amharic": "amh", "tigrinya": "tir", "geez": "gez", "ge'ez": "gez", "tigre": "tig"}

# The detector's labels, which most runs have. Any other name comes from the registry, which is slow to read.
_NAMES = {"amh": "Amharic", "tir": "Tigrinya", "gez": "Ge'ez", "tig": "Tigre", "byn": "Blin", UNKNOWN: "unknown"}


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


def name_of(code: str) -> str:
    """The language's name in English, or else the code as it is."""
    language = canonical(code)
    return _NAMES.get(language) or _registered_names().get(language, code)


def with_name(code: str) -> str:
    """Such as "Amharic (amh)"."""
    name = name_of(code)
    return code if name == code else f"{name} ({code})"


@cache
def _registered_names() -> dict[str, str]:
    from langcodes.registry_parser import parse_registry

    names = {}
    for entry in parse_registry():
        if entry.get("Type") == "language" and "Subtag" in entry:
            name, _, _remark = entry["Description"][0].partition(" (")  # As in "Swahili (macrolanguage)".
            names[canonical(entry["Subtag"])] = name
    return names
