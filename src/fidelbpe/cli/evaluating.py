"""The command `evaluate`."""

import json
from argparse import Namespace

import fidelbpe
from fidelbpe.cli import arguments, terminal
from fidelbpe.config import merging
from fidelbpe.corpus.find import sources
from fidelbpe.evaluation import on_files
from fidelbpe.report import tables


def evaluate(args: Namespace) -> None:
    config_file = None  # This command takes only flags.
    config = merging.load(config_file, arguments.overrides(args))
    with terminal.reporting(with_bars=False):
        names = sources.unique(args.models)
        by_name = {name: fidelbpe.load(model) for name, model in zip(names, args.models, strict=True)}
        scoreboard = on_files.measure(by_name, config)
    if args.json:
        tokenizers = scoreboard.to_json()
        for tokenizer in tokenizers:
            # Only a run that trains a tokenizer knows this.
            del tokenizer["rare_tokens"]
        print(json.dumps({"tokenizers": tokenizers}, ensure_ascii=False))
    else:
        screen = terminal.console(stderr=False)
        terminal.show(screen, [tables.compression(scoreboard), *tables.details(scoreboard)])
