"""Any tokenizers measured on the user's files, with no pipeline: what `evaluate` does."""

import logging
from collections.abc import Mapping
from dataclasses import asdict

import polars as pl

from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import reading
from fidelbpe.errors import InputError
from fidelbpe.evaluation import measuring, samples
from fidelbpe.evaluation.metrics import Role, Scoreboard
from fidelbpe.tokenizer import Tokenizer

log = logging.getLogger(__name__)


def measure(tokenizers: Mapping[str, Tokenizer], config: Config) -> Scoreboard:
    """Each named tokenizer's figures on each file. The first counts as ours, and is compared with the others."""
    settings = config.evaluate
    files = sources.evaluation_files(settings.files, settings.reference, config.input)

    groups = []
    document_counts = {}
    for number, file in enumerate(files.values()):
        lines, document_count = _read_start(file, config)
        groups.append(lines)
        document_counts[number] = document_count

    reference = 0 if settings.reference else None  # `evaluation_files` puts the reference first.
    translations = measuring.translations_of(reference, document_counts)
    for number, name in enumerate(files):
        if translations and number not in translations.groups:
            count = document_counts[number]
            reference_count = document_counts[translations.reference]
            log.warning("%s has no cost: it has %d lines, and the reference %d", name, count, reference_count)

    sample = samples.join_groups(groups)
    views = [[number] for number in range(len(groups))]  # Each file is measured on its own.
    measurements = measuring.measure(list(tokenizers.values()), sample, views=views, translations=translations)
    figures = []
    for name, measurement in zip(tokenizers, measurements, strict=True):
        figures.append(measurement.named(name, Role.OTHER, views=list(files), rare_tokens=None))
    return Scoreboard(ours=figures[0], others=figures[1:])


def _read_start(file: InputFile, config: Config) -> tuple[pl.DataFrame, int]:
    """The file's first lines, and how many documents it has in all."""
    sample_mb = config.evaluate.sample_mb
    max_bytes = sample_mb * 1e6
    documents = reading.texts([file], config.input, warn=log.warning)
    lines, document_count = samples.take_start(documents, max_bytes=max_bytes)
    if lines.is_empty():
        raise InputError(f"{file.name} has no text.")
    bytes_taken = lines["text"].str.len_bytes().sum()
    if bytes_taken >= max_bytes:
        log.info("%s: measuring its first %g MB; --set evaluate.sample_mb=N takes more", file.name, sample_mb)
    return lines, document_count


def as_table(scoreboard: Scoreboard) -> pl.DataFrame:
    """A row for each tokenizer and text, with the figures that are one number each."""
    rows = []
    for tokenizer in (scoreboard.ours, *scoreboard.others):
        for text_name, text_metrics in tokenizer.texts.items():
            figures = asdict(text_metrics)
            del figures["failures"]
            del figures["difference"]
            rows.append({"tokenizer": tokenizer.name, "text": text_name, "vocab_size": tokenizer.vocab_size, **figures})
    # These may be null in every row, which would leave them with no type.
    types = {"bigram_bits_per_byte": pl.Float64, "cost_against_reference": pl.Float64}
    return pl.DataFrame(rows, schema_overrides=types)
