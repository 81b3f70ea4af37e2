"""One file of any format as batches of documents, with an account of what was left out."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from fidelbpe import storage
from fidelbpe.config import Input
from fidelbpe.corpus import csv_records, decoding, fields, json_records, parquet_records
from fidelbpe.corpus.decoding import Unreadable
from fidelbpe.corpus.listing import InputFile
from fidelbpe.corpus.records import Bad, Record
from fidelbpe.errors import InputError

log = logging.getLogger(__name__)
SCHEMA = pa.schema({"line": pa.int64(), "text": pa.large_string()})
MAX_BAD_SHARE, MAX_BAD_RECORDS = 0.05, 10
_JSON_START = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')


@dataclass
class Account:
    """Complete once the batches are used up. In Parquet, a line is a row."""

    records: int = 0
    empty: pl.Series = field(default_factory=lambda: pl.Series("line", dtype=pl.Int64))
    bad: list[Bad] = field(default_factory=list)
    choice: fields.Choice | None = None
    notes: list[str] = field(default_factory=list)


def read(file: InputFile, settings: Input, account: Account) -> Iterator[pa.RecordBatch]:
    try:
        with storage.on_disk(file.url) as path:
            for batch in _batches(path, file, settings, account):
                text = batch["text"]
                is_blank = pc.or_(pc.utf8_is_space(text), pc.equal(text, "")).fill_null(True)
                if is_blank.true_count:
                    account.empty.append(pl.Series(batch["line"].filter(is_blank)))
                    batch = batch.filter(pc.invert(is_blank))
                yield batch
        _check_bad_records(account)
    except Unreadable as error:
        raise InputError(f"{file.name}: {error}") from None


def texts(files: Iterable[InputFile], settings: Input) -> Iterator[pa.Array]:
    """The documents alone, for callers that keep no audit."""
    for file in files:
        account = Account()
        yield from (batch["text"] for batch in read(file, settings, account))
        for line, reason in account.bad:
            log.warning("%s:%d: skipped, %s", file.name, line, reason)


def _check_bad_records(account: Account) -> None:
    if len(account.bad) > max(MAX_BAD_RECORDS, MAX_BAD_SHARE * account.records):
        line, reason = account.bad[0]
        raise Unreadable(
            f"{len(account.bad):,} of its {account.records:,} records are bad, which is over "
            f"{MAX_BAD_SHARE:.0%}. The first is at line {line}: {reason}."
        )


def _batches(path: Path, file: InputFile, settings: Input, account: Account) -> Iterator[pa.RecordBatch]:
    def blocks() -> Iterator[str]:
        return decoding.text_blocks(path, file.compression, settings.encoding)

    def table(notes: list[str]) -> Iterator[Record | Bad]:
        if file.format in ("json", "jsonl"):
            return json_records.records(blocks(), named_lines=file.format == "jsonl")
        usual = "\t" if file.format == "tsv" else ","
        return csv_records.records(blocks(), usual, settings.columns or ["text"], notes)

    if file.format == "parquet":
        return _parquet(path, file.compression, settings, account)
    if file.format == "txt":
        return _plain_text(blocks(), settings, account)
    survey = (record for record in table([]) if isinstance(record, Record))
    account.choice = fields.choose(survey, settings.columns)
    return _framed(_chosen_texts(table(account.notes), account.choice, account))


def _plain_text(blocks: Iterator[str], settings: Input, account: Account) -> Iterator[pa.RecordBatch]:
    head = next(blocks, "")
    if settings.format == "auto" and _JSON_START.match(head):
        raise Unreadable("it holds JSON. Rename it to .json, or set input.format=txt to train on the syntax too.")
    blocks = itertools.chain([head], blocks)
    if settings.document != "line":
        yield from _framed(_joined_lines(blocks, settings.document == "paragraph", account))
        return
    for lines in decoding.whole_lines(blocks):
        yield _numbered(pc.split_pattern(pa.array([lines], pa.large_string()), "\n").values, account)


def _numbered(column: pa.Array, account: Account) -> pa.RecordBatch:
    first = account.records + 1
    account.records += len(column)
    return pa.record_batch([np.arange(first, first + len(column)), column.cast(pa.large_string())], SCHEMA)


def _joined_lines(blocks: Iterator[str], blank_ends: bool, account: Account) -> Iterator[tuple[int, str]]:
    lines = decoding.numbered_lines(blocks)
    for is_gap, group in itertools.groupby(lines, lambda line: blank_ends and not line[1].strip()):
        if not is_gap:
            first, text = next(group)
            parts, size = [text], len(text)
            for _, text in group:
                parts.append(text)
                if (size := size + len(text) + 1) > decoding.MAX_RECORD_CHARACTERS:
                    raise decoding.too_long(first)
            account.records += 1
            yield first, "\n".join(parts)


def _chosen_texts(
    records: Iterable[Record | Bad], choice: fields.Choice, account: Account
) -> Iterator[tuple[int, str]]:
    elsewhere = Counter[str]()
    for record in records:
        account.records += 1
        if isinstance(record, Bad):
            account.bad.append(record)
            continue
        found = [text for path, text in fields.leaves(record) if choice.takes(path)]
        if not found:
            elsewhere.update({path for path, text in fields.leaves(record) if fields.is_sentence(text)})
        try:
            for text in found:
                text.encode()
        except UnicodeEncodeError:
            account.bad.append(Bad(record.line, "half of a surrogate pair"))
        else:
            yield from ((record.line, text) for text in found or [""])
    for path, count in sorted(elsewhere.items(), key=lambda item: (-item[1], item[0]))[:3]:
        account.notes.append(f"{count:,} record(s) counted as empty have text in {path!r}, which --column can add")


def _framed(documents: Iterable[tuple[int, str]]) -> Iterator[pa.RecordBatch]:
    lines, texts, size = [], [], 0
    for line, text in documents:
        lines.append(line)
        texts.append(text)
        if (size := size + len(text) + 32) > decoding.BLOCK_BYTES:
            yield pa.record_batch([lines, texts], SCHEMA)
            lines, texts, size = [], [], 0
    yield pa.record_batch([lines, texts], SCHEMA)


def _parquet(path: Path, method: str | None, settings: Input, account: Account) -> Iterator[pa.RecordBatch]:
    with parquet_records.opened(path, method) as file:
        choice = account.choice = fields.choose(parquet_records.records(file, settings.columns), settings.columns)
        taken, schema = list(choice.taken), file.schema_arrow
        if len(taken) == 1 and parquet_records.is_string(schema, taken[0]):
            for batch in parquet_records.batches(file, taken):
                yield _numbered(batch[0], account)
        else:
            columns = [name for name in schema.names if any(path.startswith(name) for path in taken)]
            yield from _framed(_chosen_texts(parquet_records.records(file, settings.columns, columns), choice, account))
