"""gettext's catalogues. Each translation is a document, and has the catalogue's language."""

from collections.abc import Iterator

import polib

from fidelbpe.corpus.read import decoding, pages
from fidelbpe.corpus.read.decoding import Unreadable
from fidelbpe.corpus.read.layout import FileLayout
from fidelbpe.corpus.read.records import Batches, Document, LocalFile, ReadingLog, batches_of
from fidelbpe.text import language_codes


def read(file: LocalFile, layout: FileLayout, reading_log: ReadingLog) -> Batches:
    return batches_of(_translations(file, reading_log), reading_log)


def _translations(file: LocalFile, reading_log: ReadingLog) -> Iterator[Document]:
    # polib takes a string for a path if there is such a file, which a last line of its own rules out.
    source = decoding.whole_text(file.text_blocks()) + "\n\n"
    _, _, last_line = source.rstrip().rpartition("\n")
    if not last_line.startswith("#") and not last_line.endswith('"') and last_line:
        raise Unreadable("it is cut short in the middle of a string. Get the file again.")
    try:
        catalogue = polib.pofile(source, encoding="utf-8")
    except OSError as error:
        raise Unreadable(f"it is not a whole gettext catalogue ({error}).") from None
    lang = language_codes.canonical(catalogue.metadata.get("Language", "")) or None

    for entry in catalogue:
        if entry.obsolete:
            continue
        reading_log.records += 1
        translations = list(entry.msgstr_plural.values()) or [entry.msgstr]
        for translation in dict.fromkeys(translations):  # The plural is often the same.
            yield Document(entry.linenum or 1, pages.without_tags(translation), lang=lang)
    reading_log.notes.append("took the translations, and left out their source strings")
