"""Named, counted rules that clean the training corpus. The tokenizer itself never normalizes."""

import difflib
import html.entities
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from fidelbpe.config.cleaning import Normalize
from fidelbpe.corpus import shards
from fidelbpe.corpus.shards import RuleEffect
from fidelbpe.text import contacts, geez, language_codes, prefixes

_MAX_PASSES = 32
_FILTER_SETTINGS = {"min_length", "max_length", "min_script_share", "languages", "quality"}
_EXAMPLE_CONTEXT = 12
_LONGEST_CHANGE = 60
# A shorter run of characters that both sides of a change share may be there by chance.
_SHORTEST_ANCHOR = 4
# The homophone profiles that are safe in each language, its own first. In other languages every letter is distinct.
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
    "recurring_lines": "Lines that recur across documents are removed",
}

Change = Callable[[pl.Series], pl.Series]


@dataclass(frozen=True)
class CleaningRule:
    """`change` runs on the documents in which `trigger` matches."""

    name: str
    trigger: str
    change: Change


def _regex(name: str, *steps: tuple[str, str], trigger: str | None = None) -> CleaningRule:
    """A rule of steps, each a pattern and its replacement. `trigger` may be a quicker test than those patterns."""

    def change(texts: pl.Series) -> pl.Series:
        for pattern, replacement in steps:
            texts = texts.str.replace_all(pattern, replacement)
        return texts

    any_step = "|".join(f"(?:{pattern})" for pattern, _ in steps)
    return CleaningRule(name, trigger or any_step, change)


def _table(name: str, table: dict[str, str]) -> CleaningRule:
    """A rule that replaces each key of the table by its value."""

    def change(texts: pl.Series) -> pl.Series:
        return texts.str.replace_many(table)

    any_key = "|".join(table)
    return CleaningRule(name, any_key, change)


def _looked_up(name: str, pattern: str, convert: Callable[[str], str]) -> CleaningRule:
    """A rule that replaces each match by `convert(match)`. Python converts each distinct match only once."""

    def change(texts: pl.Series) -> pl.Series:
        matches_by_text = texts.str.extract_all(pattern)
        all_matches = matches_by_text.explode().drop_nulls()
        # Of the keys that start at one place, the earliest in the table wins, so ፲፪ must come before ፲.
        longest_first = sorted(all_matches.unique(), key=len, reverse=True)
        table = {match: convert(match) for match in longest_first}
        return texts.str.replace_many(table, leftmost=True)

    return CleaningRule(name, pattern, change)


def _character(entity: str) -> str:
    """What an entity stands for, or itself if it is unknown. `html.unescape` would read "&notable;" as "¬able;"."""
    if entity.startswith("&#"):
        return html.unescape(entity)
    return html.entities.html5.get(entity.removeprefix("&"), entity)


def _digits(numeral: str) -> str:
    value = geez.numeral_value(numeral)
    return numeral if value is None else str(value)


def _composed(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFC")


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
    (r"!?\[([^\[\]\n]*)\]\([^()\s]*\)", "$1"),  # [text](url) and ![text](url)
    (r"(?m)^ {0,3}(?:(?:#{1,6}|>+|[-*+]) +)+|^```.*\n?", ""),  # Headings, quotes, bullets and code fences.
    (r"(^|\D)\*\*([^*\s][^*\n]*)\*\*|`([^`\n]+)`|~~([^~\n]+)~~", "$1$2$3$4"),  # **bold**, `code` and ~~struck~~
    (r"(^|[^\w*])\*([^*\s](?:[^*\n]*[^*\s])?)\*\B", "$1$2"),  # *italics*
    trigger=r"[\[#>*+`~-]",
)
_WIKI = _regex(
    "wiki_marks",
    # [[page|text]] and [https://url text]
    (r"\[\[(?:[^\[\]|\n]*\|)*([^\[\]\n]*)\]\]|\[https?://[^\s\]]*([^\]\n]*)\]", "$1$2"),
    # The quotes for bold and italics, stray brackets, {{templates}} and the options of a picture.
    (r"'{2,}|\[\[|\]\]|\{\{[^{}]*\}\}|\{\{|\}\}|(?:(?:thumb|left|right|[0-9]+px)\|)+|[0-9]+px(?-u:\b)", ""),
    (r"(?m)^=+ *(.*?) *=+$", "$1"),  # == Headings ==
    (r"(?m)^[*#:;]+ *(\p{Ethiopic})", "$1"),  # Bullets and indents.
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
        # Any character but the Latin, the Ethiopic and the punctuation that NFC never changes.
        trigger=r"[^\x00-\x{2ff}\x{1200}-\x{135a}\x{1360}-\x{137c}\x{2010}-\x{2027}]",
        change=_composed,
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


def settings_for(general: Normalize, *, homophones: str | None, is_evaluation: bool) -> Normalize:
    """The settings for one source, which may fold homophones its own way."""
    changes = {"homophones": homophones or general.homophones}
    if is_evaluation:
        # An evaluation file is cleaned so that dedupe can find its copies in the training text and drop them. A
        # filter would hide some of its documents from that search, so each goes back to its default, which is off.
        filters_off = Normalize().model_dump(include=_FILTER_SETTINGS)
        changes |= filters_off
    return general.model_copy(update=changes)


def before_lines_are_counted(settings: Normalize) -> Normalize:
    """Only the rules that make a page's lines. A menu would mislead the filters and the detector, so those wait."""
    return Normalize(defaults=settings.defaults, html=settings.html, markdown=settings.markdown)


def rules(settings: Normalize) -> list[CleaningRule]:
    """The rules that the settings turn on, in the order in which they run."""
    chosen: list[CleaningRule] = []
    if settings.html:
        chosen += _HTML
    if settings.markdown:
        chosen += [_MARKDOWN, _WIKI]
    if settings.defaults:
        chosen += _DEFAULTS
    if settings.contacts:
        chosen.append(_CONTACTS)
    if settings.gbe_lookalikes:
        chosen.append(_GBE_LOOKALIKES)
    if settings.wordspace_to_space:
        chosen.append(_WORDSPACE)
    if settings.homophones != "keep":
        chosen.append(_table("homophones", geez.HOMOPHONES[settings.homophones]))
    if settings.labialized:
        chosen.append(_table("labialized", geez.LABIALIZED))
    if settings.numerals_to_digits:
        chosen.append(_looked_up("numerals_to_digits", _NUMERAL, _digits))
    return chosen


def normalize_labelled(documents: pl.DataFrame, settings: Normalize) -> tuple[pl.Series, dict[str, RuleEffect]]:
    """Like `normalize`, but a document whose language tells homophones apart keeps them."""
    if settings.homophones == "keep":
        return normalize(documents["text"], settings)

    texts = documents["text"].clone()
    effects_of_languages = []
    numbered = documents.with_row_index("row")
    for (lang,), group in numbered.group_by("lang", maintain_order=True):
        profile = _safe_profile(settings.homophones, lang)
        language_settings = settings.model_copy(update={"homophones": profile})
        cleaned, effects = normalize(group["text"], language_settings)
        texts.scatter(group["row"], cleaned)  # Each text goes back to its own row, in place.
        effects_of_languages.append(effects)
    return texts, shards.sum_effects(effects_of_languages)


def _safe_profile(asked: str, lang: str | None) -> str:
    """The homophone profile that was asked for, unless it would merge distinct words of the language."""
    if not lang:
        return asked
    safe_profiles = _FOLDS.get(language_codes.canonical(lang), ("keep",))
    return asked if asked in safe_profiles else safe_profiles[0]


def normalize(texts: pl.Series, settings: Normalize) -> tuple[pl.Series, dict[str, RuleEffect]]:
    """The clean texts, and what each rule did to them.

    One rule can uncover work for another, so changed documents go round again until they settle.
    """
    texts = texts.clone()
    rows_by_rule: dict[str, set[int]] = {}
    examples: dict[str, RuleEffect] = {}
    # One search for all the triggers takes as long as that for one.
    any_trigger = "|".join(f"(?:{rule.trigger})" for rule in rules(settings))
    unsettled_rows = texts.str.contains(any_trigger).arg_true()
    for _ in range(_MAX_PASSES):
        changed_in_pass: set[int] = set()
        for rule in rules(settings):
            is_triggered = texts.gather(unsettled_rows).str.contains(rule.trigger)
            rows = unsettled_rows.filter(is_triggered)
            if rows.is_empty():
                continue
            before = texts.gather(rows)
            after = rule.change(before)
            differs = before != after
            if not differs.any():
                continue
            texts = texts.scatter(rows, after)
            changed_rows = rows.filter(differs).to_list()
            changed_in_pass.update(changed_rows)
            if rule.name not in examples:
                examples[rule.name] = effect_of(before, after)
                rows_by_rule[rule.name] = set()
            rows_by_rule[rule.name].update(changed_rows)
        if not changed_in_pass:
            break
        unsettled_rows = pl.Series(sorted(changed_in_pass))

    effects = {name: replace(examples[name], documents=len(rows)) for name, rows in rows_by_rule.items()}
    return texts, effects


def effect_of(before: pl.Series, after: pl.Series) -> RuleEffect:
    """What a change did to some texts, of which at least one must differ."""
    differs = before != after
    first_changed = differs.arg_true()[0]
    example = _example(before[first_changed], after[first_changed])
    return replace(example, documents=int(differs.sum()))


def _example(before: str, after: str) -> RuleEffect:
    """The first change in one document, with some context. A report quotes it, so contacts are masked."""
    before, after = contacts.masked(pl.Series([before, after]))
    start = len(prefixes.shared(before, after))
    lead = before[:start][-_EXAMPLE_CONTEXT:]
    old = before[start : start + _LONGEST_CHANGE]
    new = after[start : start + _LONGEST_CHANGE]
    rejoined = _where_they_rejoin(old, new)
    tail_length = min(rejoined.size, _EXAMPLE_CONTEXT)
    old_end = rejoined.a
    new_end = rejoined.b
    tail = old[old_end : old_end + tail_length]
    return RuleEffect(
        documents=1,
        before=lead + old[:old_end] + tail,
        after=lead + new[:new_end] + tail,
    )


def _where_they_rejoin(old: str, new: str) -> difflib.Match:
    """The first long run that two texts share after differing at the start, or else the ending that they share."""
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for run in matcher.get_matching_blocks():
        if run.size >= _SHORTEST_ANCHOR:
            return run
    reversed_ending = prefixes.shared(old[::-1], new[::-1])
    ending_length = len(reversed_ending)
    return difflib.Match(a=len(old) - ending_length, b=len(new) - ending_length, size=ending_length)
