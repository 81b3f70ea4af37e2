"""A wiki's XML dump. Each article, without its markup, is a document."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

import mwparserfromhell
from mwparserfromhell.nodes import Template
from mwparserfromhell.nodes.extras import Parameter

from fidelbpe.corpus.read import markup
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, LocalFile, ReadingLog, batches_of_texts

_ARTICLE_NAMESPACE = "0"
_REDIRECT = "#REDIRECT"
_TAGS_WITHOUT_PROSE = {
    "ref",
    "references",
    "table",
    "gallery",
    "math",
    "timeline",
    "syntaxhighlight",
    "score",
    "imagemap",
}
# A link to a file shows a picture, and one to a category files the page. Neither puts words in the text.
_WORDLESS_NAMESPACES = {"file", "image", "category", "ስዕል", "መደብ"}
# Under these keys, a dump lists the names of those two namespaces in its own language.
_WORDLESS_NAMESPACE_KEYS = ("6", "14")
# Nor does a link to the same article in another language, such as [[en:Ethiopia]].
_LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*|simple")
_LINE_BREAK = re.compile(r"</?br\b[^<>]*>", re.IGNORECASE)
# Citations, notes, pointers to other pages, and functions such as {{#if:}} and {{DEFAULTSORT:}}.
_TEMPLATE_WITHOUT_PROSE = re.compile(
    r"cit(?:e|ation)|sfn|harv|efn|refn|main|see also|further|about|redirect|commons|infobox|#|\w+:", re.IGNORECASE
)
_WORDS = re.compile(r"[^\W\d_]\s+[^\W\d_]|[^\W\x00-\x7f]{2}")  # Several, or one that is not ASCII and so is no option.
# Switches such as __NOTOC__, and the quotes for bold and italics.
_LEFTOVER_MARKUP = re.compile(r"__[A-Z]+__|'{2,}")


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return batches_of_texts(_articles(file, reading_log), reading_log)


def _articles(file: LocalFile, reading_log: ReadingLog) -> Iterator[str]:
    wordless_namespaces = set(_WORDLESS_NAMESPACES)
    other_pages = 0
    for element in markup.elements_named(file, "namespace", "page"):
        if markup.name_of(element) == "namespace":
            if element.get("key") in _WORDLESS_NAMESPACE_KEYS:
                wordless_namespaces.add(_text_of(element).lower())
            continue
        wikitext = _latest_wikitext(element)
        if _is_article(element) and not _is_redirect(element, wikitext):
            yield _plain_text(wikitext, wordless_namespaces, reading_log)
        else:
            other_pages += 1
    if other_pages:
        reading_log.notes.append(f"passed over {other_pages:,} redirect(s) and page(s) that are not articles")


def _text_of(element: Element) -> str:
    return element.text or ""


def _latest_wikitext(page: Element) -> str:
    revisions = markup.descendants(page, "text")
    return _text_of(revisions[-1]) if revisions else ""


def _is_article(page: Element) -> bool:
    """An old dump states no namespace, and then every page counts."""
    namespaces = markup.descendants(page, "ns")
    return all(_text_of(namespace).strip() == _ARTICLE_NAMESPACE for namespace in namespaces)


def _is_redirect(page: Element, wikitext: str) -> bool:
    if markup.descendants(page, "redirect"):
        return True
    return wikitext[: len(_REDIRECT)].upper() == _REDIRECT


def _plain_text(wikitext: str, wordless_namespaces: set[str], reading_log: ReadingLog) -> str:
    # If bold and italics were parsed, one that is never closed would leave the rest of the page unparsed.
    page = mwparserfromhell.parse(_LINE_BREAK.sub("\n", wikitext), skip_style_tags=True)
    for tag in page.filter_tags():
        tag_name = str(tag.tag).strip().lower()
        if tag_name in _TAGS_WITHOUT_PROSE:
            if tag_name == "table":
                reading_log.omit("tables", tag.contents.strip_code())
            tag.contents = ""
    for template in page.filter_templates():
        template.params[:] = _shown_parameters(template)
    for link in page.filter_wikilinks():
        if _is_wordless_link(str(link.title), wordless_namespaces):
            link.text = ""
    text = _LEFTOVER_MARKUP.sub("", page.strip_code(keep_template_params=True))
    lines = [markup.single_spaced(line) for line in text.split("\n")]
    return "\n".join(line for line in lines if line)


def _shown_parameters(template: Template) -> list[Parameter]:
    """The one that a template such as {{lang|am|TEXT}} or {{quote|TEXT|AUTHOR}} puts in the text, if any."""
    if _TEMPLATE_WITHOUT_PROSE.match(str(template.name).strip()):
        return []
    unnamed = [parameter for parameter in template.params if not parameter.showkey or parameter.name.matches("text")]
    wordy = [parameter for parameter in unnamed if _WORDS.search(str(parameter.value))]
    longest_first = sorted(wordy, key=lambda parameter: len(str(parameter.value)), reverse=True)
    return longest_first[:1]


def _is_wordless_link(target: str, wordless_namespaces: set[str]) -> bool:
    prefix, colon, _ = target.strip().partition(":")
    if not colon:
        return False
    return prefix.lower() in wordless_namespaces or bool(_LANGUAGE_PREFIX.fullmatch(prefix))
