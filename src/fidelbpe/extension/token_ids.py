"""The token ids that configs hold, such as `eos_token_id`: finding them, and giving them new numbers."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from fidelbpe.storage.versioned import Json

# The last kind is XLM's, as in `pad_index`.
_KEY_OF_IDS = re.compile(
    r"(?:\w+_)?token_(?:id|ids|index)|\w*suppress_tokens|\w+_words_ids|sequence_bias|(?:bos|eos|pad|unk|mask)_index"
)


def in_config(config: Json) -> Iterator[int]:
    """Those of its nested configs too."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from in_config(value)
        elif _KEY_OF_IDS.fullmatch(key):
            yield from _each_id(value)


def _each_id(value: Any) -> Iterator[int]:
    """A key may have an id, a list of them, a list of such lists, or null."""
    if isinstance(value, list):
        for item in value:
            yield from _each_id(item)
    elif isinstance(value, int):
        yield value


def renumbered(config: Json, new_ids: Mapping[int, int], *, with_defaults: Json) -> Json:
    """The config with the new ids. An id that has no new number stays.

    `with_defaults` is the same config as its library fills it in, since an id that was left to its default moves too.
    """
    result = dict(config)
    for key, value in (with_defaults | config).items():
        if isinstance(value, dict):
            section = renumbered(config.get(key) or {}, new_ids, with_defaults=with_defaults.get(key) or {})
            if section:
                result[key] = section
        elif _KEY_OF_IDS.fullmatch(key) and _with_new_ids(value, new_ids) != value:
            result[key] = _with_new_ids(value, new_ids)
    return result


def _with_new_ids(value: Any, new_ids: Mapping[int, int]) -> Any:
    if isinstance(value, list):
        return [_with_new_ids(item, new_ids) for item in value]
    if isinstance(value, int):
        return new_ids.get(value, value)
    return value
