"""The commands and their flags. A flag whose `dest` starts with "set:" overrides that config key."""

import argparse
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from fidelbpe import __version__
from fidelbpe.bpe.recipes import RECIPES
from fidelbpe.cli import ethiobbpe

_LOCATIONS = (
    "config",
    "config_file",
    "model",
    "models",
    "old",
    "new",
    "file",
    "out",
    "output",
    "rejects",
    "model_save_dir",
    "save_config",
)
_MODEL = "amharic, horn, a release folder, artifacts/releases/NAME, a tokenizer file, a URL or a Hub id"


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """A command's own parser takes flags between its arguments, which the main one can't."""
    main, commands = parsers()
    # That way of parsing loses a "--" that comes first.
    if not argv or argv[0] not in commands or "--" in argv[:2]:
        return main.parse_args(argv)
    return commands[argv[0]].parse_intermixed_args(argv[1:])


def part_credentials(args: argparse.Namespace) -> None:
    """Do for the locations that are no config keys what the config does for its own."""
    from fidelbpe.storage.credentials import parted

    for name in _LOCATIONS:
        if value := getattr(args, name, None):
            setattr(args, name, list(map(parted, value)) if isinstance(value, list) else parted(value))


def parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    main = ArgumentParser(
        prog="fidelbpe",
        description="From raw text to a published BPE tokenizer, built first for Ge'ez script.",
    )
    main.add_argument("--version", action="version", version=f"fidelbpe {__version__}")
    commands = main.add_subparsers(required=True, metavar="COMMAND", title="commands")

    def command(name: str, module: str, summary: str) -> ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary.capitalize() + ".", allow_abbrev=False)
        added.set_defaults(command=f"{module}.{name}")
        return added

    train = command("train", "running", "train, evaluate and publish a tokenizer")
    train.add_argument("config", nargs="?", metavar="CONFIG", help="a YAML or JSON config; flags override it")
    _corpus_flags(train)
    _setting(train, "--vocab-size", "vocab_size", "N", "how many tokens (default: 32000)", type=int)
    _setting(train, "--recipe", "recipe", "R", f"{', '.join(RECIPES)} (default: phrase)")
    _run_flags(train, "tokenizer")
    ethiobbpe.add_train_flags(train)

    extend = command("extend", "running", "add tokens to an existing model's tokenizer")
    _base_flags(extend, "a BPE, Unigram or WordPiece tokenizer: a file, folder or Hub id", "BASE-extended")

    adapt = command("adapt", "running", "write a copy of an open model that is ready to learn your language")
    _base_flags(adapt, "a model with safetensors weights: a folder or Hub id", "BASE-adapted")
    adapt.add_argument("--output", required=True, metavar="DIR", help="a new or empty folder for the model")

    prepare = command("prepare", "running", "read, clean and deduplicate a corpus into one file")
    prepare.add_argument("config", nargs="?", metavar="CONFIG", help="a YAML or JSON config; flags override it")
    _corpus_flags(prepare)
    prepare.add_argument(
        "--until", choices=("ingest", "normalize", "dedupe"), default="dedupe", help="the last stage to run"
    )
    prepare.add_argument("--output", required=True, metavar="FILE", help="a .jsonl, .parquet or .txt file to write")
    prepare.add_argument(
        "--rejects", metavar="FILE", help="a .jsonl or .parquet file for each dropped record's id and reason"
    )
    _json_flag(prepare)
    ethiobbpe.add_prepare_flags(prepare)

    tokenize = command("tokenize", "running", "write a corpus as token shards for pretraining")
    tokenize.add_argument("model", metavar="MODEL", help=_MODEL)
    _corpus_flags(tokenize)
    tokenize.add_argument("--output", required=True, metavar="DIR", help="a folder or URL for the shards")
    tokenize.add_argument("--format", choices=("parquet", "bin"), default="parquet", help="bin is Megatron's")
    tokenize.add_argument("--config", metavar="FILE", help="a YAML or JSON config; flags override it")
    _run_flags(tokenize, None)

    export = command("export", "encoding", "write a tokenizer in every form")
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument("output", metavar="DIR", help="a folder or URL")

    encode = command("encode", "encoding", "turn text into ids")
    encode.add_argument("model", metavar="MODEL", help=_MODEL)
    encode.add_argument("text", nargs="?", metavar="TEXT", help="without it, each line of standard input")
    encode.add_argument(
        "--file", action="append", default=[], help="encode each line or record of this file; repeatable"
    )
    encode.add_argument("--bos", action="store_true", help="start with the BOS token")
    encode.add_argument("--eos", action="store_true", help="end with the EOS token")
    encode.add_argument("--allow-special", action="store_true", help="read <s> in the text as the special token")
    encode.add_argument("--max-length", type=int, metavar="N", help="cut to N ids")
    encode.add_argument("--pad", action="store_true", help="pad to --max-length")

    decode = command("decode", "encoding", "turn ids into text")
    decode.add_argument("model", metavar="MODEL", help=_MODEL)
    decode.add_argument("ids", nargs="*", metavar="IDS", help="without them, each line of standard input")
    decode.add_argument("--skip-special", action="store_true", help="leave special tokens out")

    inspect = command("inspect", "inspecting", "show a tokenizer, the tokens of a text, or what a raw token means")
    inspect.add_argument("model", metavar="MODEL", help=_MODEL)
    inspect.add_argument("text", nargs="?", metavar="TEXT", help="text, or a raw token such as ĠáĪ°")
    inspect.add_argument("--token", metavar="RAW", help="explain this as a raw token, whatever it looks like")

    evaluate = command("evaluate", "evaluating", "measure any tokenizers on your text")
    evaluate.add_argument("models", nargs="+", metavar="MODEL", help=_MODEL)
    _data_flags(evaluate, "evaluate.files", required=True)
    _setting(
        evaluate,
        "--reference",
        "evaluate.reference",
        "FILE",
        "a parallel file, such as English, to state costs against",
    )
    _json_flag(evaluate)

    diff = command("diff", "diffing", "show the tokens, settings and inputs that differ between two tokenizers")
    diff.add_argument("old", metavar="OLD", help=_MODEL)
    diff.add_argument("new", metavar="NEW", help="another")
    _json_flag(diff)

    releases = command("releases", "managing", "list the releases")
    releases.add_argument("name", nargs="?", metavar="NAME")
    _json_flag(releases)
    rollback = command("rollback", "managing", "point `latest` back at an older release")
    rollback.add_argument("name", metavar="NAME")
    rollback.add_argument("version", nargs="?", metavar="VERSION", help="such as v2 (default: the one before)")
    gc = command("gc", "managing", "free the checkpoints that no kept release or running flow needs")
    gc.add_argument(
        "--keep-last",
        type=int,
        default=3,
        metavar="N",
        help="keep those of each name's last N releases (default: 3)",
    )
    gc.add_argument("--dry-run", action="store_true", help="only say what would be freed")
    for managing in (releases, rollback, gc):
        managing.add_argument("--out", default="artifacts", metavar="DIR|URL", help="the store (default: artifacts)")

    serve = command("serve", "running", "start Prefect, register the deployments and execute their runs")
    serve.add_argument(
        "--port", type=int, default=4200, metavar="N", help="the server's port on loopback (default: 4200)"
    )
    serve.add_argument(
        "--config", metavar="FILE", help="the config of the weekly runs (default: the latest release's settings)"
    )
    return main, commands.choices


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    """The config keys that the flags set."""
    from fidelbpe.config.parsing import assignment

    flagged = {name.removeprefix("set:"): value for name, value in vars(args).items() if name.startswith("set:")}
    return dict(map(assignment, args.set)) | {key: value for key, value in flagged.items() if value is not None}


def _setting(command: ArgumentParser, flag: str, key: str, metavar: str, summary: str, **options: Any) -> None:
    command.add_argument(flag, dest=f"set:{key}", metavar=metavar, help=summary, **options)


def _data_flags(command: ArgumentParser, key: str, required: bool = False) -> None:
    _setting(
        command,
        "--data",
        key,
        "PATH",
        "files, folders, globs or URLs; repeatable",
        action="extend",
        nargs="+",
        required=required,
    )
    _setting(
        command,
        "--column",
        "input.columns",
        "NAME",
        "the field with the text, dotted if nested; repeatable",
        action="append",
    )
    command.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="set any config key; repeatable"
    )


def _corpus_flags(command: ArgumentParser) -> None:
    _data_flags(command, "data")
    _setting(command, "--out", "out", "DIR|URL", "where checkpoints and releases go (default: artifacts)")


def _run_flags(command: ArgumentParser, usual_name: str | None) -> None:
    if usual_name:
        _setting(command, "--name", "name", "NAME", f"the name to publish under (default: {usual_name})")
    command.add_argument(
        "--no-server",
        action="store_true",
        help="run the same tasks with no Prefect server, which starts sooner",
    )
    _json_flag(command)


def _base_flags(command: ArgumentParser, base: str, usual_name: str) -> None:
    command.add_argument("set:extend.base", metavar="BASE", help=base)
    _setting(command, "--add", "extend.add", "N", "how many tokens to add", type=int, required=True)
    command.add_argument("--config", metavar="FILE", help="a YAML or JSON config; flags override it")
    _corpus_flags(command)
    _run_flags(command, usual_name)


def _json_flag(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the result as one JSON object")
