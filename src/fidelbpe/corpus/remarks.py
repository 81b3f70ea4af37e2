"""What a run says about a source as it goes, and when it stops because no text is left."""

import logging
from collections import defaultdict
from collections.abc import Sequence

from fidelbpe.corpus import audit
from fidelbpe.corpus.audit import SourceRecord
from fidelbpe.corpus.shards import FileReport
from fidelbpe.errors import InputError

log = logging.getLogger(__name__)
_SHOWN_FIELDS = 8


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
