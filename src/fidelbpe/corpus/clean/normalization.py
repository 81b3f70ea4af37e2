"""Named, counted rules that clean the training corpus. The tokenizer itself never normalizes."""

import difflib
import html.entities
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import shards
from fidelbpe.storage.versioned import Json
from fidelbpe.text import contacts, geez, language_codes, unicode_scripts

_MAX_PASSES = 32
_EXAMPLE_CONTEXT, _LONGEST_CHANGE = 12, 60
# What may be folded in each language, where `homophones` asks for any. In the others, every row is a sound of its own.
_FOLDS = {"amh": ("amharic", "tigrinya"), "tir": ("tigrinya",)}
# In these scripts a zero-width space parts words.
_UNSPACED = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_INVISIBLE = r"[\x00-\x08\x0e-\x1f\x7f\x{ad}\x{200e}\x{200f}\x{202a}-\x{202e}\x{2060}\x{feff}]"
_HTML_BLOCKS = "p|div|br|hr|li|ul|ol|tr|td|th|table|tbody|thead|h[1-6]|blockquote|pre|body|html|head|title"
_HTML_INLINE = "a|b|i|u|s|em|strong|span|font|img|sup|sub|small|code|center|ref|meta|link"
_TAG_END = r"(?:\s[^<>=]*=[^<>]*|\s*/?)>"  # With no "=", "a<b and c>d" is a comparison.
_ENTITY = r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]{2,8});"
_NUMERAL = r"[\x{1369}-\x{137c}]{1,40}"

DESCRIPTIONS = {
    "line_ends": "Line ends become line feeds",
    "invisible": "Invisible characters are removed",
    "spaces": "No-break and typographic spaces become plain ones",
    "nfc": "Letters and their accents are composed",
    "full_stop": "A full stop typed as ፡፡ or :: becomes ።",
    "preface_colon": "፡- becomes ፦",
    "html_tags": "HTML tags are removed",
    "html_entities": "HTML entities are decoded",
    "markdown": "Markdown's marks are removed",
    "wiki_marks": "A wiki's marks are removed",
    "contacts": "E-mail addresses and phone numbers are removed",
    "gbe_lookalikes": "Look-alike letters in Ewe and Fon are mended",
    "wordspace_to_space": "፡ between words becomes a space",
    "homophones": "Letters that sound the same become one letter",
    "labialized": "A letter and a following ዋ become one letter",
    "numerals_to_digits": "Ethiopic numerals become digits",
}

Change = Callable[[pl.Series], pl.Series]


@dataclass(frozen=True)
class CleaningRule:
    """`change` runs on the documents in which `trigger` matches."""

    name: str
    trigger: str
    change: Change


def _regex(name: str, *steps: tuple[str, str], trigger: str | None = None) -> CleaningRule:
    def change(texts: pl.Series) -> pl.Series:
        for pattern, replacement in steps:
            texts = texts.str.replace_all(pattern, replacement)
        return texts

    return CleaningRule(name, trigger or "|".join(f"(?:{pattern})" for pattern, _ in steps), change)


def _table(name: str, table: dict[str, str]) -> CleaningRule:
    return CleaningRule(name, "|".join(table), lambda texts: texts.str.replace_many(table))


def _looked_up(name: str, pattern: str, convert: Callable[[str], str]) -> CleaningRule:
    """For changes that need Python: it sees each distinct match once, and Polars does the replacing."""

    def change(texts: pl.Series) -> pl.Series:
        found = texts.str.extract_all(pattern).explode().drop_nulls().unique()
        table = {match: convert(match) for match in sorted(found, key=len, reverse=True)}
        return texts.str.replace_many(table, leftmost=True)

    return CleaningRule(name, pattern, change)


def _character(entity: str) -> str:
    """`html.unescape` alone would read "&notable;" as "¬able;"."""
    return html.unescape(entity) if entity[1] == "#" else html.entities.html5.get(entity[1:], entity)


def _digits(numeral: str) -> str:
    value = geez.numeral_value(numeral)
    return numeral if value is None else str(value)


_HTML = (
    _regex(
        "html_tags",
        (r"(?is)<!--.*?-->|<script\b.*?</script>|<style\b.*?</style>", ""),
        (rf"(?i)(?:[ \t]*</?(?:{_HTML_BLOCKS}){_TAG_END}\s*)+", "\n"),
        (rf"(?i)</?(?:{_HTML_INLINE}){_TAG_END}", ""),
        (r"\A\n+|\n+\z", ""),
        trigger="<[a-zA-Z/!]",
    ),
    _regex("html_entities", (r"&(?:amp;){2,}", "&amp;")),
    _looked_up("html_entities", _ENTITY, _character),
)
_MARKDOWN = _regex(
    "markdown",
    (r"!?\[([^\[\]\n]*)\]\([^()\s]*\)", "$1"),
    (r"(?m)^ {0,3}(?:(?:#{1,6}|>+|[-*+]) +)+|^```.*\n?", ""),
    (r"(^|\D)\*\*([^*\s][^*\n]*)\*\*|`([^`\n]+)`|~~([^~\n]+)~~", "$1$2$3$4"),
    (r"(^|[^\w*])\*([^*\s](?:[^*\n]*[^*\s])?)\*\B", "$1$2"),
    trigger=r"[\[#>*+`~-]",
)
_WIKI = _regex(
    "wiki_marks",
    (r"\[\[(?:[^\[\]|\n]*\|)*([^\[\]\n]*)\]\]|\[https?://[^\s\]]*([^\]\n]*)\]", "$1$2"),
    (r"'{2,}|\[\[|\]\]|\{\{[^{}]*\}\}|\{\{|\}\}|(?:(?:thumb|left|right|[0-9]+px)\|)+|[0-9]+px(?-u:\b)", ""),
    (r"(?m)^=+ *(.*?) *=+$", "$1"),
    (r"(?m)^[*#:;]+ *(\p{Ethiopic})", "$1"),
    trigger=r"''|[\[\]{}=*#:;]|px",
)
_DEFAULTS = (
    _regex("line_ends", (r"\r\n?", "\n")),
    _regex(
        "invisible",
        (_INVISIBLE, ""),
        (rf"(^|[^{_UNSPACED}\x{{200b}}])\x{{200b}}+", "$1"),
        trigger=rf"{_INVISIBLE}|\x{{200b}}",
    ),
    _regex("spaces", (r"[\x{a0}\x{2000}-\x{200a}\x{202f}]", " ")),
    CleaningRule(
        "nfc",
        r"[^\x00-\x{2ff}\x{1200}-\x{135a}\x{1360}-\x{137c}\x{2010}-\x{2027}]",
        lambda texts: texts.str.normalize("NFC"),
    ),
    _regex(
        "full_stop",
        (r"(?:።|፡ ?፡)*፡ ?፡(?:።|፡ ?፡)*", "።"),
        (rf"({geez.LETTER}[»”\"’')]? ?)::([^:]|$)", "$1።$2"),
        trigger="፡ ?፡|::",
    ),
    _regex("preface_colon", (r"፡-([^-]|$)", "፦$1"), trigger="፡-"),
)
_GBE_LOOKALIKES = _regex(
    "gbe_lookalikes",
    # Greek letters are real inside a Greek word, so a neighbour must not be Greek.
    (r"(^|\P{Greek})εε(\P{Greek}|$)", "${1}ɛɛ$2"),
    (r"(^|\P{Greek})ε(\P{Greek}|$)", "${1}ɛ$2"),
    (r"(\p{Latin})έ", "${1}ɛ\u0301"),
    (r"(\p{Latin})ὲ", "${1}ɛ\u0300"),
    ("ͻ", "ɔ"),
    ("Ͻ", "Ɔ"),
    ("[ĐÐ]", "Ɖ"),
)
_CONTACTS = _regex("contacts", (rf" ?(?:{contacts.EMAIL}|{contacts.PHONE})", ""), trigger="@|[0-9]{2}")
_WORDSPACE = _regex(
    "wordspace_to_space",
    # Between digits it is a colon: 3፡30.
    (r"(?m) *፡ *$", ""),
    (r"(\D|^)፡ *", "$1 "),
    (r"፡(\D)", " $1"),
    (r"(\S) {2,}(\S)", "$1 $2"),
    trigger=r"(?:\D|^)፡|፡(?:\D|$)",
)


def settings_for(homophones: str | None, is_evaluation: bool, general: Normalize) -> Normalize:
    """A source may fold homophones its own way. Evaluation text is cleaned only to be matched, so none is filtered."""
    unfiltered = Normalize().model_dump(include={"min_length", "max_length", "min_script_share", "languages"})
    own = {"homophones": homophones or general.homophones}
    return general.model_copy(update=own | (unfiltered if is_evaluation else {}))


def rules(settings: Normalize) -> list[CleaningRule]:
    chosen = [
        *(_HTML if settings.html else ()),
        *([_MARKDOWN, _WIKI] if settings.markdown else ()),
        *(_DEFAULTS if settings.defaults else ()),
        *([_CONTACTS] if settings.contacts else ()),
        *([_GBE_LOOKALIKES] if settings.gbe_lookalikes else ()),
        *([_WORDSPACE] if settings.wordspace_to_space else ()),
    ]
    if settings.homophones != "keep":
        chosen.append(_table("homophones", geez.HOMOPHONES[settings.homophones]))
    if settings.labialized:
        chosen.append(_table("labialized", geez.LABIALIZED))
    if settings.numerals_to_digits:
        chosen.append(_looked_up("numerals_to_digits", _NUMERAL, _digits))
    return chosen


def normalize_labelled(documents: pl.DataFrame, settings: Normalize) -> tuple[pl.Series, dict[str, Json]]:
    """Like `normalize`, but a document whose language tells homophones apart keeps them."""
    if settings.homophones == "keep" or not (settings.detects or documents["lang"].n_unique() > 1):
        return normalize(documents["text"], settings)
    texts, changes = documents["text"].clone(), []
    for (lang,), part in documents.with_row_index("row").group_by("lang", maintain_order=True):
        allowed = _FOLDS.get(language_codes.canonical(lang), ("keep",)) if lang else (settings.homophones,)
        own = settings.homophones if settings.homophones in allowed else allowed[0]
        cleaned, changed = normalize(part["text"], settings.model_copy(update={"homophones": own}))
        texts.scatter(part["row"], cleaned)
        changes.append(changed)
    return texts, shards.rules_together(changes)


def normalize(texts: pl.Series, settings: Normalize) -> tuple[pl.Series, dict[str, Json]]:
    """The clean texts, and for each rule how many documents it changed, with an example.

    One rule can uncover work for another, so changed documents go round again until they settle.
    """
    texts = texts.clone()
    changed: dict[str, set[int]] = {}
    examples: dict[str, Json] = {}
    unsettled = pl.int_range(len(texts), eager=True)
    for _ in range(_MAX_PASSES):
        touched: set[int] = set()
        for rule in rules(settings):
            rows = unsettled.filter(texts.gather(unsettled).str.contains(rule.trigger))
            if rows.is_empty():
                continue
            before = texts.gather(rows)
            after = rule.change(before)
            if (differs := before != after).any():
                texts = texts.scatter(rows, after)
                touched.update(rows.filter(differs))
                changed.setdefault(rule.name, set()).update(rows.filter(differs))
                examples.setdefault(rule.name, _example(before.filter(differs)[0], after.filter(differs)[0]))
        if not touched:
            break
        unsettled = pl.Series(sorted(touched))
    return texts, {name: {"documents": len(rows), **examples[name]} for name, rows in changed.items()}


def _example(before: str, after: str) -> Json:
    """The first change, with the same text on both sides of it. A release quotes it, so contacts are masked."""
    before, after = contacts.masked(pl.Series([before, after]))
    start = len(os.path.commonprefix([before, after]))
    old, new = before[start : start + _LONGEST_CHANGE], after[start : start + _LONGEST_CHANGE]
    anchors = (
        run for run in difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks() if run.size > 3
    )
    old_end, new_end, shared = next(anchors, (*_ends_of_change(old, new), _EXAMPLE_CONTEXT))
    lead, tail = before[max(start - _EXAMPLE_CONTEXT, 0) : start], old[old_end:][: min(shared, _EXAMPLE_CONTEXT)]
    return {"before": lead + old[:old_end] + tail, "after": lead + new[:new_end] + tail}


def _ends_of_change(old: str, new: str) -> tuple[int, int]:
    shared = len(os.path.commonprefix([old[::-1], new[::-1]]))
    return len(old) - shared, len(new) - shared


def drop_reason(settings: Normalize, met: Sequence[str] = ()) -> pl.Expr:
    """Why the document in column `text` is filtered out, or null. `met` has the values of column `lang`."""
    text = pl.col("text").str
    tests = {"empty after cleaning": ~text.contains(r"\S"), "too short": text.len_chars() < settings.min_length}
    if settings.languages:
        kept = [language_codes.canonical(lang) for lang in settings.languages]
        others = [lang for lang in met if language_codes.canonical(lang) not in kept]
        tests |= {f"in another language ({lang})": pl.col("lang") == lang for lang in others}
    if settings.max_length:
        tests["too long"] = text.len_chars() > settings.max_length
    if settings.min_script_share:
        own = text.count_matches(rf"[\p{{L}}&&{unicode_scripts.pattern(settings.script)}]")
        tests[f"too little {settings.script}"] = own / text.count_matches(r"\p{L}").clip(1) < settings.min_script_share
    return pl.coalesce(pl.when(fails).then(pl.lit(reason)) for reason, fails in tests.items())
