"""The command `evaluate`."""

import json
import logging
from argparse import Namespace

import fidelbpe
from fidelbpe.cli import arguments, terminal
from fidelbpe.config import merging
from fidelbpe.corpus.find import sources
from fidelbpe.corpus.read import reading
from fidelbpe.errors import InputError
from fidelbpe.evaluation import metrics, samples
from fidelbpe.report import tables

log = logging.getLogger(__name__)


def evaluate(args: Namespace) -> None:
    config = merging.load(None, arguments.overrides(args))
    settings = config.evaluate
    with terminal.reporting(with_bars=False):
        files = sources.evaluation_files(settings.files, settings.reference, config.input)
        tokenizers = list(map(fidelbpe.load, args.models))
        groups, documents = [], {}
        for number, file in enumerate(files.values()):
            group, documents[number] = samples.leading(reading.texts([file], config.input), settings.sample_mb * 1e6)
            if group.is_empty():
                raise InputError(f"{file.name} has no text.")
            if group["text"].str.len_bytes().sum() >= settings.sample_mb * 1e6:
                log.info(
                    "%s: measuring its first %g MB; --set evaluate.sample_mb=N takes more",
                    file.name,
                    settings.sample_mb,
                )
            groups.append(group)
        parallel = metrics.parallel_groups(documents, 0 if settings.reference else None)
        for number, name in enumerate(files):
            if parallel and number not in parallel:
                log.warning(
                    "%s has no cost: it has %d lines, and the reference %d", name, documents[number], documents[0]
                )
    results = metrics.compare(tokenizers, samples.grouped(groups), [[number] for number in documents], parallel)
    labels = [{"name": name, "role": "other"} for name in sources.unique(args.models)]
    named = metrics.named(results, labels, list(files))
    if args.json:
        print(json.dumps({"tokenizers": named}, ensure_ascii=False))
    else:
        terminal.show(terminal.console(stderr=False), [tables.headline(named), *tables.details(named)])
