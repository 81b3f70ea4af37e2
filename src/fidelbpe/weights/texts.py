"""The texts on which a changed model is compared with its base. Those that come with fidelbpe are model-written."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from importlib import resources

import polars as pl

from fidelbpe.text import unicode_scripts

HELD_OUT = "held-out"
OTHER_LANGUAGES = "other languages"
PASSAGES_MEASURED = 40
# Every fourth passage in other languages is measured on, and the rest are for calibration.
_MEASURE_EVERY = 4


@dataclass(frozen=True)
class Text:
    name: str
    passages: list[str]
    is_guarded: bool = False  # Whether gates.no_harm refuses a model that got worse on it.
    is_meant_to_change: bool = False  # Whether new tokens were added for it, so that other ids are no news.


def other_languages(*, own_scripts: Collection[str]) -> Text:
    """Passages of many kinds and languages. Those in a script that gets new tokens are left out, unless it is Latin."""
    passages = _passages()[::_MEASURE_EVERY]
    for language in single_languages(except_for=(), are_guarded=False):
        passages += language.passages
    kept = []
    for passage in passages:
        letters = unicode_scripts.letters_by_script(pl.Series([passage]))
        script = max(letters, key=letters.__getitem__)
        if script == "Latin" or script not in own_scripts:
            kept.append(passage)
    return Text(OTHER_LANGUAGES, kept, is_guarded=True)


def other_languages_to_fit_on() -> list[str]:
    return [passage for number, passage in enumerate(_passages()) if number % _MEASURE_EVERY]


def _passages() -> list[str]:
    return [passage.strip() for passage in _read("other_languages.txt").split("\n\n")]


def single_languages(*, except_for: Collection[str], are_guarded: bool) -> list[Text]:
    """A few sentences in each of some languages. `except_for` has codes, such as "amh"."""
    sentences = defaultdict(list)
    for line in _read("languages.txt").splitlines():
        code, name, sentence = line.split("|")
        if code not in except_for:
            sentences[name].append(sentence)
    return [Text(name, passages, is_guarded=are_guarded) for name, passages in sentences.items()]


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")
