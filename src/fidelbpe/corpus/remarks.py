"""What a run says about a source as it goes, and when it stops because no text is left."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence

from fidelbpe.corpus import audit
from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.corpus.clean import languages
from fidelbpe.corpus.shards import FileReport
from fidelbpe.errors import InputError
from fidelbpe.storage.versioned import Json
from fidelbpe.text import language_codes

log = logging.getLogger(__name__)
_SHOWN_FIELDS = 8
_SUSPECT_SHARE = 0.25
# These are written in Ge'ez script too, and would be taken for one of the languages that have a profile.
_WITHOUT_PROFILE = ("byn", "sgw", "stv", "har", "awn", "xan")


def after_reading(record: SourceRecord) -> None:
    reports = [(file.name, report) for file, report in record.file_reports()]
    files_by_note: defaultdict[str, list[str]] = defaultdict(list)
    for name, report in reports:
        for line, reason in report.bad:
            log.warning("%s:%d: skipped, %s", name, line, reason)
        if more := report.bad_count - len(report.bad):
            log.warning("%s: skipped %d more bad records, which `prepare --rejects FILE` lists", name, more)
        for note in [*report.notes, *([_choice_of_fields(report)] if report.fields else [])]:
            files_by_note[note].append(name)
    if not any(report.documents for _, report in reports):
        name, report = reports[0]
        raise _no_text(name if len(reports) == 1 else f"Source '{record.found.name}'", report)
    for note, names in files_by_note.items():
        log.info("%s: %s", names[0] if len(names) == 1 else f"{len(names)} files of {record.found.name}", note)
    for name in record.found.passed_over:
        log.info("Passed over %s", name)
    for name in (name for name, report in reports if not report.documents):
        log.warning("%s has no text", name)


def after_cleaning(record: SourceRecord) -> None:
    found = audit.of_source(record)
    if not found["documents_out"]:
        reasons = ", ".join(f"{count:,} {why}" for why, count in found["dropped"].items())
        raise InputError(f"Every document of '{record.found.name}' was dropped ({reasons}). Loosen the filters.")
    if stated := record.found.source.lang:
        _check_language(found, stated)


def _check_language(source: Json, stated: str) -> None:
    lang, mix = language_codes.canonical(stated), Counter[str](source["languages"])
    others = [(other, count) for other, count in mix.most_common() if other not in (lang, language_codes.UNKNOWN)]
    if others and (share := others[0][1] / mix.total()) > _SUSPECT_SHARE and lang not in _WITHOUT_PROFILE:
        log.warning(
            "'%s' has lang: %s, but %.0f%% of a sample looks like %s.",
            source["name"],
            stated,
            100 * share,
            others[0][0],
        )
    elif lang in languages.PROFILED and audit.main_script([source]) != "Ethiopic":
        log.warning("'%s' has lang: %s, but most of it is not in Ge'ez script.", source["name"], stated)


def _no_text(place: str, report: FileReport) -> InputError:
    if fields := ", ".join(map(repr, report.left_out[:30])):
        return InputError(f"{place} has no text. No field looks like prose; name one of {fields} with --column.")
    return InputError(f"{place} has no text. It is empty, or has only blank or bad records.")


def _choice_of_fields(report: FileReport) -> str:
    left_out = f"; left out {_listed(report.left_out)}" if report.left_out else ""
    return f"text from {_listed(report.fields)}{left_out}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN_FIELDS:,} more" if len(names) > _SHOWN_FIELDS else ""
    return ", ".join(repr(name) if name else "the bare strings" for name in names[:_SHOWN_FIELDS]) + more
