"""The fields of `input.keep`. They pass through the stages as one JSON object for each document."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

COLUMN = "kept"
_DTYPES = {"str": pl.String, "int": pl.Int64, "float": pl.Float64, "bool": pl.Boolean}
_NO_VALUE = "null"  # The type of a field that was found, and has been empty so far.
_INTEGER_LIMIT = 2**63


def packed(values: Mapping[str, Any] | None, types: dict[str, str]) -> str | None:
    """A JSON object that has each value as a string. `types` learns what they really are."""
    if not values:
        return None
    strings = {}
    for name, value in values.items():
        type_name = _type_of(value)
        types[name] = _common_type(types.get(name, _NO_VALUE), type_name)
        if type_name != _NO_VALUE:
            strings[name] = _as_string(value)
    text = json.dumps(strings, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair, which Arrow can't hold.


def _type_of(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return _NO_VALUE
    if isinstance(value, int) and abs(value) >= _INTEGER_LIMIT:
        return "str"
    type_name = type(value).__name__
    return type_name if type_name in _DTYPES else "str"


def _as_string(value: Any) -> str:
    if isinstance(value, dict | list | bool):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _common_type(first: str, second: str) -> str:
    types = {first, second} - {_NO_VALUE}
    if not types:
        return _NO_VALUE
    if len(types) == 1:
        return types.pop()
    return "float" if types == {"int", "float"} else "str"


def common_types(types_of_files: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """For each field, a type that holds its values in all the files."""
    common: dict[str, str] = {}
    for types in types_of_files:
        for name, type_name in types.items():
            common[name] = _common_type(common.get(name, _NO_VALUE), type_name)
    return common


def unpacked(documents: pl.DataFrame, types: Mapping[str, str]) -> pl.DataFrame:
    """The documents with a column for each field. One that is named like a column of ours gets `input_` in front."""
    if not types:
        return documents
    # A source that keeps no field has no such column.
    objects = documents.get_column(COLUMN, default=pl.Series([None] * len(documents), dtype=pl.String))
    documents = documents.drop(COLUMN, strict=False)
    strings = objects.str.json_decode(pl.Struct(dict.fromkeys(types, pl.String)))
    strings_by_name = dict(zip(types, strings.struct.unnest().get_columns(), strict=True))
    for name, type_name in types.items():
        if type_name == "bool":
            values = strings_by_name[name] == "true"
        else:
            values = strings_by_name[name].cast(_DTYPES.get(type_name, pl.String))
        column_name = f"input_{name}" if name in ("id", "source", "lang", "text", "split") else name
        documents = documents.with_columns(values.alias(column_name))
    return documents
