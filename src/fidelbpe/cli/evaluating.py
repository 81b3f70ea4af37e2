"""The command `evaluate`."""

import json
import logging
from argparse import Namespace
from collections.abc import Sequence

import polars as pl

import fidelbpe
from fidelbpe.cli import arguments, terminal
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.find.listing import InputFile
from fidelbpe.corpus.read import reading
from fidelbpe.errors import InputError
from fidelbpe.evaluation import measuring, samples
from fidelbpe.evaluation.metrics import Role, Scoreboard
from fidelbpe.report import tables

log = logging.getLogger(__name__)


def evaluate(args: Namespace) -> None:
    config_file = None  # This command takes only flags.
    config = merging.load(config_file, arguments.overrides(args))
    with terminal.reporting(with_bars=False):
        scoreboard = _measure(args.models, config)
    if args.json:
        tokenizers = scoreboard.to_json()
        for tokenizer in tokenizers:
            # Only a run that trains a tokenizer knows this.
            del tokenizer["rare_tokens"]
        print(json.dumps({"tokenizers": tokenizers}, ensure_ascii=False))
    else:
        screen = terminal.console(stderr=False)
        terminal.show(screen, [tables.compression(scoreboard), *tables.details(scoreboard)])


def _measure(models: Sequence[str], config: Config) -> Scoreboard:
    """Each model's figures on each file. The first model counts as ours, and is compared with the others."""
    settings = config.evaluate
    files = sources.evaluation_files(settings.files, settings.reference, config.input)
    tokenizers = [fidelbpe.load(model) for model in models]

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
    measurements = measuring.measure(tokenizers, sample, views=views, translations=translations)
    figures = []
    for name, measurement in zip(sources.unique(models), measurements, strict=True):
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
