"""The audit of a corpus as tables: what was read, cleaned, dropped and written."""

from collections.abc import Sequence

from rich import filesize

from fidelbpe.corpus.audit import SourceAudit
from fidelbpe.corpus.drop_places import DropDetail
from fidelbpe.corpus.token_shards import SourceShards
from fidelbpe.report import tables
from fidelbpe.text import language_codes
from fidelbpe.text.markdown import Table

_SHOWN_FILES = 20
_SHOWN_IN_A_MIX = 3
# A smaller share would be shown as 0%.
_LEAST_SHOWN_SHARE = 0.005


def summary(audits: Sequence[SourceAudit]) -> list[Table]:
    all_tables = [overview(audits), _cleaned(audits), dropped(audits)]
    return [table for table in all_tables if table.rows]


def overview(audits: Sequence[SourceAudit]) -> Table:
    rows = []
    for audit in audits:
        cells = (
            audit.name,
            f"{len(audit.files):,}",
            f"{audit.documents_in:,} ({filesize.decimal(audit.bytes_in)})",
            f"{audit.documents_out:,} ({filesize.decimal(audit.bytes_out)})",
            f"{audit.held_out:,}",
            _mix(audit.scripts),
            _mix({language_codes.with_name(lang): count for lang, count in audit.languages.items()}),
        )
        rows.append(cells)
    return Table("Corpus", ("Source", "Files", "Documents in", "Kept", "Held out", "Scripts", "Languages"), rows)


def files(audits: Sequence[SourceAudit]) -> Table:
    rows = []
    for audit in audits:
        for file in audit.files[:_SHOWN_FILES]:
            taken = ", ".join(file.fields)
            left = ", ".join(file.left_out)
            rows.append((audit.name, file.name, f"{file.documents:,}", taken, left))
        for name in audit.passed_over[:_SHOWN_FILES]:
            rows.append((audit.name, name, "passed over", "", ""))
        not_shown = len(audit.files[_SHOWN_FILES:]) + len(audit.passed_over[_SHOWN_FILES:])
        if not_shown:
            rows.append((audit.name, f"and {not_shown:,} more, in training_metrics.json", "", "", ""))
    return Table("Files", ("Source", "File", "Documents", "Columns taken", "Columns left"), rows)


def dropped(audits: Sequence[SourceAudit]) -> Table:
    rows = []
    for audit in audits:
        for reason, count in audit.dropped.items():
            detail = audit.drop_details.get(reason, DropDetail(place=""))
            rows.append((audit.name, reason, f"{count:,}", detail.place, audit.drop_examples.get(reason, "")))
            if detail.kept_place and detail.kept_text:
                rows.append(("", "(the copy that stayed)", "", detail.kept_place, detail.kept_text))
    return tables.without_empty_columns(Table("Dropped", ("Source", "Reason", "Documents", "At", "Example"), rows))


def token_shards(sources: Sequence[SourceShards]) -> Table:
    rows = []
    for source in sources:
        for lang, splits in source.languages.items():
            for split, size in sorted(splits.items(), reverse=True):  # "train" comes first.
                rows.append(
                    (source.name, language_codes.with_name(lang), split, f"{size.documents:,}", f"{size.tokens:,}")
                )
    return Table("Token shards", ("Source", "Language", "Split", "Documents", "Tokens"), rows)


def shards_in_brief(sources: Sequence[SourceShards], *, folder: str) -> str:
    training_tokens = sum(source.splits["train"].tokens for source in sources)
    held_out_tokens = sum(source.splits["heldout"].tokens for source in sources)
    return f"Wrote {training_tokens:,} training tokens and {held_out_tokens:,} held-out ones to {folder}."


def _cleaned(audits: Sequence[SourceAudit]) -> Table:
    rows = []
    for audit in audits:
        for rule, effect in audit.rules.items():
            rows.append((audit.name, rule, f"{effect.documents:,}", effect.before, effect.after))
    return Table("Cleaned", ("Source", "Rule", "Documents", "Example", "Became"), rows)


def _mix(counts: dict[str, int]) -> str:
    """Such as "Ethiopic 97%, Latin 3%". `counts` has the largest first."""
    total = sum(counts.values())
    parts = []
    largest = list(counts.items())[:_SHOWN_IN_A_MIX]
    for name, count in largest:
        share = count / total
        if share >= _LEAST_SHOWN_SHARE:
            parts.append(f"{name} {share:.0%}")
    return ", ".join(parts)
