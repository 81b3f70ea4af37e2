"""A wiki's XML dump: the text of each article, without its markup."""

import re
from collections.abc import Iterator

import mwparserfromhell

from fidelbpe.corpus.read import markup
from fidelbpe.corpus.read.records import Account, Batches, LocalFile, counted

_NO_PROSE = {"ref", "references", "table", "gallery", "math", "timeline", "syntaxhighlight", "score", "imagemap"}
# Links to these show a picture or file the page, and so do those to the dump's own names for them.
_SILENT_NAMESPACES, _THEIR_KEYS = {"file", "image", "category", "ስዕል", "መደብ"}, ("6", "14")
_OTHER_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*|simple")
_LEFTOVERS = re.compile(r"__[A-Z]+__|'{2,}")


def read(file: LocalFile, account: Account) -> Batches:
    def articles() -> Iterator[str]:
        silent, skipped = set(_SILENT_NAMESPACES), 0
        for element in markup.named(file, "namespace", "page"):
            if markup.name_of(element) == "namespace":
                silent |= {(element.text or "").lower()} if element.get("key") in _THEIR_KEYS else set()
                continue
            source = [revision.text or "" for revision in markup.children(element, "text")] or [""]
            is_article = all((space.text or "").strip() == "0" for space in markup.children(element, "ns"))
            if is_article and not markup.children(element, "redirect") and source[-1][:9].upper() != "#REDIRECT":
                yield plain_text(source[-1], silent)
            else:
                skipped += 1
        if skipped:
            account.notes.append(f"passed over {skipped:,} redirect(s) and page(s) that are not articles")

    return counted(articles(), account)


def plain_text(source: str, silent_namespaces: set[str]) -> str:
    # One unclosed pair of quotes would otherwise leave the rest of the page unparsed.
    page = mwparserfromhell.parse(source, skip_style_tags=True)
    for tag in page.filter_tags():
        if str(tag.tag).strip().lower() in _NO_PROSE:
            tag.contents = ""
    for link in page.filter_wikilinks():
        prefix, has_prefix, _ = str(link.title).strip().partition(":")
        if has_prefix and (prefix.lower() in silent_namespaces or _OTHER_LANGUAGE.fullmatch(prefix)):
            link.text = ""
    lines = (" ".join(line.split()) for line in _LEFTOVERS.sub("", page.strip_code()).split("\n"))
    return "\n".join(filter(None, lines))
