"""The texts on which a changed model is compared with its base. Those that come with fidelbpe are model-written."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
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


def other_languages(*, own_scripts: Collection[str], is_own: Callable[[str], bool]) -> Text:
    """Passages of many kinds and languages, except those for which the new tokens are meant.

    In Latin script, `is_own` tells those. In any other, they are all that are in one of the `own_scripts`.
    """
    passages = _passages()[::_MEASURE_EVERY]
    for language in single_languages(except_for=(), are_guarded=False):
        passages += language.passages
    kept = []
    for passage in passages:
        script = main_script(passage)
        is_left_out = is_own(passage) if script == "Latin" else script in own_scripts
        if not is_left_out:
            kept.append(passage)
    return Text(OTHER_LANGUAGES, kept, is_guarded=True)


def main_script(passage: str) -> str | None:
    letters = unicode_scripts.letters_by_script(pl.Series([passage]))
    return max(letters, key=letters.__getitem__, default=None)


def is_mostly_new(ids: Sequence[int], *, first_new_id: int) -> bool:
    """Whether a passage with these ids is in the language of the new tokens."""
    new_count = sum(token_id >= first_new_id for token_id in ids)
    return new_count > len(ids) / 2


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
