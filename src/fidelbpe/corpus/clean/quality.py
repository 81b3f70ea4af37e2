"""`normalize.quality`: the signs of a page that is not prose, each with a limit and a reason in plain words."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fidelbpe.corpus.clean import common_words, languages, page_figures
from fidelbpe.corpus.clean.page_figures import PageFigures
from fidelbpe.text import garbling, language_codes, string_arrays

# With fewer words a share says little, and a short text is often a heading or a greeting.
_FEWEST_WORDS = 12
_A_FEW_WORDS = 8
_MANY_WORDS = 30
_FEWEST_CHARACTERS = 40
# A page with this many words of prose is worth keeping, however long its menu.
_ENOUGH_PROSE_WORDS = 30
# Text that is tried for a wrong encoding is cut into stretches, of which a few are tested.
_STRETCH_CHARACTERS = 120
_TESTED_STRETCHES = 8
_NEARLY_ALL_ETHIOPIC = 0.9


@dataclass(frozen=True)
class _Sign:
    reason: str  # With {} for its limit.
    figures: np.ndarray  # One for each text.
    limit: float
    applies: np.ndarray  # Whether each text is of a kind and a length that the figure means something for.
    is_minimum: bool = False
    is_share: bool = True

    def is_shown(self) -> np.ndarray:
        is_past_limit = self.figures < self.limit if self.is_minimum else self.figures > self.limit
        return self.applies & is_past_limit

    def reason_with_limit(self) -> str:
        return self.reason.format(f"{self.limit:.0%}" if self.is_share else self.limit)

    def spelled(self, figure: float) -> str:
        return f"here {figure:.1%}" if self.is_share else f"here {figure:.1f}"


def findings(texts: pl.Series, *, stated_langs: pl.Series) -> pl.DataFrame:
    """For each text, the `reason` to drop it and its own `figure`, such as "here 92.5%", or nulls."""
    may_be_in_any_language = _has_no_word_list(stated_langs)
    reasons = pl.Series("reason", [None] * len(texts), pl.String)
    figures = pl.Series("figure", [None] * len(texts), pl.String)
    is_judged = np.zeros(len(texts), bool)
    for sign in _signs(texts.str.head(page_figures.CHARACTERS_READ), may_be_in_any_language):
        rows = np.flatnonzero(sign.is_shown() & ~is_judged)
        if len(rows) > 0:
            reasons.scatter(rows, sign.reason_with_limit())
            figures.scatter(rows, [sign.spelled(figure) for figure in sign.figures[rows]])
            is_judged[rows] = True
    return pl.DataFrame([reasons, figures])


def _has_no_word_list(stated_langs: pl.Series) -> np.ndarray:
    """A text that is known to be in Blin or Gurage has few of the common words, and is no junk for that."""
    labels = stated_langs.drop_nulls().unique()
    with_list = (*languages.PROFILED, language_codes.UNKNOWN)
    without_list = [lang for lang in labels if language_codes.canonical(lang) not in with_list]
    return stated_langs.is_in(without_list).fill_null(False).to_numpy()


def _signs(texts: pl.Series, may_be_in_any_language: np.ndarray) -> list[_Sign]:
    """A text that shows several signs gets the reason of the first."""
    points, offsets = string_arrays.code_points(texts)
    page = page_figures.of(points, offsets)
    word_counts = common_words.count(points, offsets)

    words = np.maximum(page.words, 1)
    is_ethiopic = page.ethiopic_letters > page.letters / 2
    has_spaces = page.unspaced_letters < page.letters / 4
    has_words = (page.words >= _FEWEST_WORDS) & has_spaces
    has_a_few_words = (page.words >= _A_FEW_WORDS) & has_spaces
    has_many_words = has_words & (page.words >= _MANY_WORDS)
    has_little_prose = page.words - page.words_in_short_segments < _ENOUGH_PROSE_WORDS
    words_per_sentence = page.words / np.maximum(page.sentence_ends + 1, page.long_segments)
    is_surely_uncommon = common_words.are_too_few(word_counts)
    return [
        _Sign(
            "wrong encoding: over {} of the text is garbled",
            figures=_garbled_shares(texts, page),
            limit=0.3,
            applies=page.visible >= _FEWEST_CHARACTERS,
        ),
        _Sign(
            "not prose: under {} of the characters are letters",
            figures=page.letters / np.maximum(page.visible, 1),
            limit=0.6,
            applies=page.visible >= _FEWEST_CHARACTERS,
            is_minimum=True,
        ),
        _Sign(
            "menu or list: over {} of the words are in very short lines",
            figures=page.words_in_short_segments / words,
            limit=0.65,
            applies=has_words & has_little_prose,
        ),
        _Sign(
            "bad scan: over {} as many stray marks as words",
            figures=page.stray_marks / words,
            limit=0.1,
            applies=has_words & (page.stray_marks > 3),
        ),
        _Sign(
            "bad scan: over {} of the words are single letters",
            figures=page.single_letters / words,
            limit=0.3,
            applies=has_words,
        ),
        _Sign(
            "bad scan: over {} of the words are broken by punctuation",
            figures=page.marks_in_words / words,
            limit=0.25,
            applies=has_many_words,
        ),
        _Sign(
            "menu or list: no sentence, and over {} of the words are in very short items",
            figures=page.words_in_short_items / words,
            limit=0.8,
            applies=has_a_few_words & (page.sentence_ends == 0),
        ),
        _Sign(
            "repeated text: over {} of it has come before",
            figures=page.words_in_repeats / words,
            limit=0.35,
            applies=has_words,
        ),
        # An alphabet's languages say "the" and "of" as words, which Amharic joins to other words.
        _Sign(
            "keyword spam: over {} of the words repeat one just before",
            figures=page.recent_words / words,
            limit=0.45,
            applies=has_many_words & is_ethiopic,
        ),
        _Sign(
            "keyword spam: over {} of the words repeat one just before",
            figures=page.recent_words / words,
            limit=0.65,
            applies=has_a_few_words,
        ),
        _Sign(
            "random letters or another language: under {} of the words are common ones",
            figures=word_counts.common / np.maximum(word_counts.words, 1),
            limit=common_words.LEAST_SHARE,
            applies=is_ethiopic & is_surely_uncommon & ~may_be_in_any_language,
            is_minimum=True,
        ),
        _Sign(
            "no sentences: over {} words for each full stop or line",
            figures=words_per_sentence,
            limit=70,
            applies=has_words,
            is_share=False,
        ),
        _Sign(
            "no sentences: no full stop, and over {} words in a line",
            figures=words_per_sentence,
            limit=24,
            applies=has_words & (page.sentence_ends == 0),
            is_share=False,
        ),
    ]


def _garbled_shares(texts: pl.Series, page: PageFigures) -> np.ndarray:
    """The tests are slow, so they skip the texts that are plainly sound."""
    shares = np.zeros(len(texts))
    is_sound_ethiopic = page.ethiopic_letters > _NEARLY_ALL_ETHIOPIC * np.maximum(page.letters, page.visible / 2)
    is_suspect = ~is_sound_ethiopic & (page.visible >= _FEWEST_CHARACTERS)
    for row in np.flatnonzero(is_suspect).tolist():
        shares[row] = _garbled_share(texts[row])
    return shares


def _garbled_share(text: str) -> float:
    step = max(len(text) // _TESTED_STRETCHES, _STRETCH_CHARACTERS)
    stretches = [text[start : start + _STRETCH_CHARACTERS] for start in range(0, len(text), step)]
    garbled = [stretch for stretch in stretches if any(test(stretch) for test in garbling.TESTS.values())]
    return len(garbled) / len(stretches)
