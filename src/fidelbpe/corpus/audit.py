"""What happened to each source: its figures, and what a run says about it as it goes."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from fidelbpe.corpus import quotes, shards
from fidelbpe.corpus.clean import languages
from fidelbpe.corpus.drop_places import DropDetail, DropPlaces
from fidelbpe.corpus.prepared import SourceResults
from fidelbpe.corpus.read import checking
from fidelbpe.corpus.shards import Cleaned, Deduplicated, FileReport, RuleEffect
from fidelbpe.errors import InputError
from fidelbpe.storage.urls import basename
from fidelbpe.text import language_codes

log = logging.getLogger(__name__)

_MOST_COLUMNS = 30
_COLUMN_NAME = re.compile(r"(?!.*\d{5})[\w .*()-]{0,60}")
_LOGGED_NOTES = 40
# With more of another language than this, a source's `lang` is probably wrong.
_SUSPECT_SHARE = 0.25
_NEARLY_ALL = 0.9
_LEAST_MIXED_SHARE = 0.1
_CRAWL_CHANGES = {"normalize.quality": "drop", "dedupe.lines": "cut recurring lines from"}
_CRAWL_LIKE_SHARE = 0.05
_FEWEST_CRAWL_LIKE_DOCUMENTS = 10
# These are written in Ge'ez script too, and would be taken for one of the languages that have a profile.
_WITHOUT_PROFILE = ("byn", "sgw", "stv", "har", "awn", "xan")


@dataclass(frozen=True)
class FileAudit:
    name: str
    documents: int
    fields: list[str]
    left_out: list[str]


@dataclass(frozen=True)
class SourceAudit:
    """Documents in = documents out + dropped. The fields are the keys that users see in a run's metrics."""

    name: str
    files: list[FileAudit]
    documents_in: int
    bytes_in: int
    documents_out: int
    bytes_out: int
    held_out: int
    scripts: dict[str, int]  # Letters in each, the most first.
    languages: dict[str, int]  # Documents in each, the most first.
    rules: dict[str, RuleEffect]
    dropped: dict[str, int]  # Documents for each reason.
    drop_examples: dict[str, str]
    lang: str | None
    passed_over: list[str]
    # For each crawl setting that is off, about how many documents it would drop or shorten.
    would_change: dict[str, int] = field(default_factory=dict)
    drop_details: dict[str, DropDetail] = field(default_factory=dict)  # By reason, as `drop_examples` is.


def of_sources(sources: Sequence[SourceResults]) -> list[SourceAudit]:
    places = DropPlaces(sources)
    return [_of_source(source, places) for source in sources]


def _of_source(source: SourceResults, places: DropPlaces) -> SourceAudit:
    raw_shards = source.raw_shards()
    kept_shards = source.kept_shards()
    later_results: list[Cleaned | Deduplicated] = [*source.cleaned, *source.deduplicated]

    # Each of these has one task's counts by reason, such as {"empty": 3}.
    ingest_drops = [result.dropped for result in source.ingested]
    later_drops = [result.dropped for result in later_results]

    # A blank or bad record reaches no shard, but it counts as a document that came in.
    documents_in_shards = sum(shard.documents for shard in raw_shards)
    dropped_by_ingest = sum(_add_up(ingest_drops).values())

    examples = quotes.best_of(result.drop_examples for result in later_results)
    for reason, duplicate in source.duplicates.items():
        examples[reason] = duplicate.dropped

    return SourceAudit(
        name=source.name,
        files=[_of_file(file.name, report) for file, report in source.file_reports()],
        documents_in=documents_in_shards + dropped_by_ingest,
        bytes_in=sum(shard.bytes for shard in raw_shards),
        documents_out=sum(shard.documents for shard in kept_shards),
        bytes_out=sum(shard.bytes for shard in kept_shards),
        held_out=sum(split.held_out.documents for split in source.splits()),
        scripts=_add_up(result.scripts for result in source.cleaned),
        languages=_documents_by_language(source),
        rules=shards.sum_effects(result.rules for result in source.cleaned),
        dropped=_add_up(ingest_drops + later_drops),
        drop_examples={reason: quote.shown() for reason, quote in examples.items()},
        lang=source.found.source.lang,
        passed_over=[basename(name) for name in source.found.passed_over],
        would_change=_add_up(result.would_change for result in source.cleaned),
        drop_details=places.details(source, examples),
    )


def main_script(audits: Sequence[SourceAudit]) -> str | None:
    """The named script that has the most letters."""
    commonest_first = _add_up(audit.scripts for audit in audits)
    for script in commonest_first:
        if script != "Other":
            return script
    return None


def _documents_by_language(source: SourceResults) -> dict[str, int]:
    """In the detector's sample of the source."""
    return _add_up(result.languages for result in source.cleaned)


def main_language(source: SourceResults) -> str | None:
    """The language that the detector finds in nearly all of the source, if there is one."""
    documents = _documents_by_language(source)
    known = {lang: count for lang, count in documents.items() if lang != language_codes.UNKNOWN}
    for lang, count in known.items():
        is_nearly_all_known = count >= _NEARLY_ALL * sum(known.values())
        is_most_of_source = count > sum(documents.values()) / 2
        if is_nearly_all_known and is_most_of_source:
            return lang
    return None


def unlabelled_mixture(source: SourceResults) -> list[str]:
    """The languages that the detector finds much of, if there are several and no document has a label."""
    if any(split.lang for split in source.splits()):
        return []
    documents = _documents_by_language(source)
    least_documents = _LEAST_MIXED_SHARE * sum(documents.values())
    common = [lang for lang, count in documents.items() if count >= least_documents]
    known = [lang for lang in common if lang != language_codes.UNKNOWN]
    return known if len(known) > 1 else []


def crawl_advice(audits: Sequence[SourceAudit]) -> str | None:
    """What to tell a user who has given us a crawl without the settings for one."""
    for audit in audits:
        changes = []
        for setting, change in _CRAWL_CHANGES.items():
            count = audit.would_change.get(setting, 0)
            share = min(count / audit.documents_in, 1)
            if share >= _CRAWL_LIKE_SHARE and count >= _FEWEST_CRAWL_LIKE_DOCUMENTS:
                changes.append(f"{setting} would {change} about {share:.0%} of its documents")
        if changes:
            return f"'{audit.name}' looks like a web crawl: {', and '.join(changes)}. Try configs/crawl.yaml."
    return None


def _of_file(name: str, report: FileReport) -> FileAudit:
    return FileAudit(
        name=basename(name),
        documents=report.documents,
        fields=_column_names(report.fields),
        left_out=_column_names(report.left_out),
    )


def _column_names(keys: list[str]) -> list[str]:
    """The keys, or only their number if they may be data, such as addresses, since the audit is published."""
    look_like_names = all(_COLUMN_NAME.fullmatch(key) for key in keys)
    if look_like_names and len(keys) <= _MOST_COLUMNS:
        return keys
    return [f"({len(keys):,} keys)"]


def _add_up(tallies: Iterable[dict[str, int]]) -> dict[str, int]:
    """The total for each key, the largest first. A key whose total is zero is left out."""
    totals = Counter[str]()
    for tally in tallies:
        totals += Counter(tally)
    return dict(totals.most_common())


def review_reading(source: SourceResults) -> None:
    """Log what was taken from the source's files and what was skipped. Stop if none has text, or many were misread."""
    reports = [(file.name, report) for file, report in source.file_reports()]
    misreadings = [f"{name}: {misreading}" for name, report in reports for misreading in report.misreadings]
    checking.refuse_if_common(misreadings, file_count=sum(report.files for _, report in reports))
    for name, report in reports:
        _log_bad_records(name, report)

    empty_files = [name for name, report in reports if not report.documents]
    if len(empty_files) == len(reports):
        first_name, first_report = reports[0]
        subject = first_name if len(reports) == 1 else f"Source '{source.name}'"
        raise _no_text(subject, first_report)

    _log_once_each(log.info, source, {name: ["; ".join(report.layouts + report.notes)] for name, report in reports})
    _log_once_each(log.warning, source, {name: report.warnings + report.misreadings for name, report in reports})
    for name in source.found.passed_over:
        log.info("Passed over %s", name)
    for name in empty_files:
        log.warning("%s has no text", name)


def review_cleaning(source: SourceResults) -> None:
    """Stop if no document is left, and warn if the text is not in the language that its source states."""
    [audit] = of_sources([source])
    if not audit.documents_out:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in audit.dropped.items())
        raise InputError(f"Every document of '{audit.name}' was dropped ({reasons}). Loosen the filters.")
    if audit.lang:
        _check_language(audit, stated=audit.lang)


def _log_bad_records(name: str, report: FileReport) -> None:
    for line, reason in report.bad:
        log.warning("%s:%d: skipped, %s", name, line, reason)
    more = report.bad_count - len(report.bad)
    if more:
        log.warning("%s: skipped %d more bad records, which `prepare --rejects FILE` lists", name, more)


def _no_text(subject: str, report: FileReport) -> InputError:
    if not report.left_out:
        return InputError(f"{subject} has no text. It is empty, or has only blank or bad records.")
    fields = ", ".join(repr(field) for field in report.left_out[:_MOST_COLUMNS])
    return InputError(f"{subject} has no text. No field looks like prose; name one of {fields} with --column.")


def _log_once_each(say: Callable[..., None], source: SourceResults, notes_by_file: dict[str, list[str]]) -> None:
    """A thousand files that were read alike get one line."""
    files_by_note: defaultdict[str, list[str]] = defaultdict(list)
    for name, notes in notes_by_file.items():
        for note in notes:
            files_by_note[note].append(name)
    for note, names in list(files_by_note.items())[:_LOGGED_NOTES]:
        subject = names[0] if len(names) == 1 else f"{len(names):,} files of {source.name}"
        say("%s: %s", subject, note)
    if len(files_by_note) > _LOGGED_NOTES:
        say("%s: and %d more such lines", source.name, len(files_by_note) - _LOGGED_NOTES)


def _check_language(audit: SourceAudit, *, stated: str) -> None:
    """Warn if much of the text looks like another language than the stated one, or is in another script."""
    lang = language_codes.canonical(stated)
    others = [other for other in audit.languages if other not in (lang, language_codes.UNKNOWN)]
    if others and lang not in _WITHOUT_PROFILE:
        commonest = others[0]
        share = audit.languages[commonest] / sum(audit.languages.values())
        if share > _SUSPECT_SHARE:
            log.warning(f"'{audit.name}' has lang: {stated}, but {share:.0%} of a sample looks like {commonest}.")
            return
    if lang in languages.PROFILED and main_script([audit]) != "Ethiopic":
        log.warning("'%s' has lang: %s, but most of it is not in Ge'ez script.", audit.name, stated)
