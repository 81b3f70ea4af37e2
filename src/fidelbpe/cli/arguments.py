"""The commands and their flags.

Each command names its `handler`, the function that carries it out. A flag whose `dest` is "set:KEY" sets that key of
the config: `--data` has the dest "set:data", so `overrides` returns it as the key `data`.
"""

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Sequence
from typing import Any, TypeAlias

from fidelbpe import __version__
from fidelbpe.bpe.recipes import RECIPES
from fidelbpe.cli import ethiobbpe

_Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

_MODEL_HELP = "amharic, horn, a release folder, artifacts/releases/NAME, a tokenizer file, a URL or a Hub id"
_BASE_MODEL_HELP = "a model with safetensors weights: a folder or Hub id"
_CONFIG_HELP = "a YAML or JSON config; flags override it"
# The arguments that may be URLs, apart from those that set a config key.
_LOCATION_ARGUMENTS = (
    "config",
    "config_file",
    "model",
    "models",
    "base",
    "to",
    "old",
    "new",
    "file",
    "out",
    "output",
    "rejects",
    "model_save_dir",
    "save_config",
)


def parse(argv: Sequence[str]) -> Namespace:
    main, commands = parsers()
    if not argv or argv[0] not in commands:  # Such as `--help`, or a misspelled command.
        return main.parse_args(argv)

    name, *words = argv
    if words and words[0] == "--":
        # `parse_intermixed_args` would lose this "--", and take the words after it for flags.
        return main.parse_args(argv)
    # Only a command's own parser can take flags between the arguments, as in `encode MODEL --bos TEXT`.
    return commands[name].parse_intermixed_args(words)


def overrides(args: Namespace) -> dict[str, Any]:
    """The config keys that the flags set. A key's own flag wins over `--set`."""
    from fidelbpe.config import parsing

    settings = {}
    for assignment in args.set:
        key, value = parsing.assignment(assignment)
        settings[key] = value
    for dest, value in vars(args).items():
        if dest.startswith("set:") and value is not None:
            settings[dest.removeprefix("set:")] = value
    return settings


def strip_credentials(args: Namespace) -> None:
    """Take passwords out of the URLs in `args`, so that nothing prints them. The config strips the URLs in its keys."""
    from fidelbpe.storage import credentials

    for name in _LOCATION_ARGUMENTS:
        value = getattr(args, name, None)
        if isinstance(value, list):
            setattr(args, name, [credentials.stripped(location) for location in value])
        elif value:
            setattr(args, name, credentials.stripped(value))


def parsers() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """The program's parser, and each command's by its name."""
    main = ArgumentParser(
        prog="fidelbpe",
        description="From raw text to a published BPE tokenizer, built first for Ge'ez script.",
    )
    main.add_argument("--version", action="version", version=f"fidelbpe {__version__}")
    commands = main.add_subparsers(required=True, metavar="COMMAND", title="commands")
    _add_train(commands)
    _add_extend(commands)
    _add_adapt(commands)
    _add_trim(commands)
    _add_prepare(commands)
    _add_tokenize(commands)
    _add_export(commands)
    _add_encode(commands)
    _add_decode(commands)
    _add_inspect(commands)
    _add_evaluate(commands)
    _add_diff(commands)
    _add_releases(commands)
    _add_rollback(commands)
    _add_gc(commands)
    _add_serve(commands)
    return main, commands.choices


def _new_command(commands: _Commands, name: str, *, summary: str, handler: str) -> ArgumentParser:
    """The handler is given as MODULE:FUNCTION, so that only the module of the command that runs is imported."""
    command = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    command.set_defaults(handler=handler)
    return command


# The commands, in the order in which the help lists them.


def _add_train(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "train",
        summary="train, evaluate and publish a tokenizer",
        handler="fidelbpe.cli.running:train",
    )
    command.add_argument("config", nargs="?", metavar="CONFIG", help=_CONFIG_HELP)
    _add_corpus_flags(command)
    command.add_argument(
        "--vocab-size", dest="set:vocab_size", type=int, metavar="N", help="how many tokens (default: 32000)"
    )
    command.add_argument(
        "--recipe",
        dest="set:recipe",
        metavar="R",
        help=f"{', '.join(RECIPES)} (default: that of the name's latest release, or balanced)",
    )
    _add_name_flag(command, default="tokenizer")
    _add_no_server_flag(command)
    _add_json_flag(command)
    ethiobbpe.add_train_flags(command)


def _add_extend(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "extend",
        summary="add tokens to an existing model's tokenizer",
        handler="fidelbpe.cli.running:extend",
    )
    # A positional argument's name is its dest.
    command.add_argument(
        "set:extend.base", metavar="BASE", help="a BPE, Unigram or WordPiece tokenizer: a file, folder or Hub id"
    )
    command.add_argument(
        "--add", dest="set:extend.add", type=int, required=True, metavar="N", help="how many tokens to add"
    )
    command.add_argument("--config", metavar="FILE", help=_CONFIG_HELP)
    _add_corpus_flags(command)
    _add_name_flag(command, default="BASE-extended")
    _add_no_server_flag(command)
    _add_json_flag(command)


def _add_adapt(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "adapt",
        summary="write a copy of an open model that is ready to learn your language",
        handler="fidelbpe.cli.running:adapt",
    )
    command.add_argument("base", metavar="BASE", help=_BASE_MODEL_HELP)
    command.add_argument("--add", type=int, metavar="N", help="how many tokens to add")
    command.add_argument("--to", metavar="MODEL", help=f"in place of --add, the tokenizer to follow: {_MODEL_HELP}")
    command.add_argument("--config", metavar="FILE", help=_CONFIG_HELP)
    _add_corpus_flags(command)
    _add_name_flag(command, default="BASE-adapted")
    _add_no_server_flag(command)
    _add_json_flag(command)
    command.add_argument("--output", required=True, metavar="DIR", help="a new or empty folder for the model")


def _add_trim(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "trim",
        summary="write a smaller copy of an open model, with only the tokens that your text needs",
        handler="fidelbpe.cli.running:trim",
    )
    command.add_argument("base", metavar="BASE", help=_BASE_MODEL_HELP)
    command.add_argument("--config", metavar="FILE", help=_CONFIG_HELP)
    _add_corpus_flags(command)
    _add_no_server_flag(command)
    _add_json_flag(command)
    command.add_argument("--output", required=True, metavar="DIR", help="a new or empty folder for the model")


def _add_prepare(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "prepare",
        summary="read, clean and deduplicate a corpus into one file",
        handler="fidelbpe.cli.running:prepare",
    )
    command.add_argument("config", nargs="?", metavar="CONFIG", help=_CONFIG_HELP)
    _add_corpus_flags(command)
    command.add_argument(
        "--until",
        choices=("ingest", "normalize", "dedupe"),
        default="dedupe",
        help="the last stage to run (default: dedupe)",
    )
    command.add_argument("--output", required=True, metavar="FILE", help="a .jsonl, .parquet or .txt file to write")
    command.add_argument(
        "--rejects", metavar="FILE", help="a .jsonl or .parquet file for each dropped record's id and reason"
    )
    _add_json_flag(command)
    ethiobbpe.add_prepare_flags(command)


def _add_tokenize(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "tokenize",
        summary="write a corpus as token shards for pretraining",
        handler="fidelbpe.cli.running:tokenize",
    )
    command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    _add_corpus_flags(command)
    command.add_argument("--output", required=True, metavar="DIR", help="a folder or URL for the shards")
    command.add_argument(
        "--format", choices=("parquet", "bin"), default="parquet", help="bin is Megatron's format (default: parquet)"
    )
    command.add_argument("--config", metavar="FILE", help=_CONFIG_HELP)
    _add_no_server_flag(command)
    _add_json_flag(command)


def _add_export(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "export",
        summary="write a tokenizer in every form",
        handler="fidelbpe.cli.encoding:export",
    )
    command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    command.add_argument("output", metavar="DIR", help="a folder or URL")


def _add_encode(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "encode",
        summary="turn text into ids",
        handler="fidelbpe.cli.encoding:encode",
    )
    command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    command.add_argument("text", nargs="?", metavar="TEXT", help="without it, each line of standard input")
    command.add_argument(
        "--file", action="append", default=[], help="encode each line or record of this file; repeatable"
    )
    command.add_argument("--bos", action="store_true", help="start with the BOS token")
    command.add_argument("--eos", action="store_true", help="end with the EOS token")
    command.add_argument("--allow-special", action="store_true", help="read <s> in the text as the special token")
    command.add_argument("--max-length", type=int, metavar="N", help="cut to N ids")
    command.add_argument("--pad", action="store_true", help="pad to --max-length")


def _add_decode(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "decode",
        summary="turn ids into text",
        handler="fidelbpe.cli.encoding:decode",
    )
    command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    command.add_argument("ids", nargs="*", metavar="IDS", help="without them, each line of standard input")
    command.add_argument("--skip-special", action="store_true", help="leave special tokens out")


def _add_inspect(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "inspect",
        summary="show a tokenizer, the tokens of a text, or what a raw token means",
        handler="fidelbpe.cli.inspecting:inspect",
    )
    command.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    command.add_argument("text", nargs="?", metavar="TEXT", help="text, or a raw token such as ĠáĪ°")
    command.add_argument("--token", metavar="RAW", help="explain this as a raw token, whatever it looks like")


def _add_evaluate(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "evaluate",
        summary="measure any tokenizers on your text",
        handler="fidelbpe.cli.evaluating:evaluate",
    )
    command.add_argument("models", nargs="+", metavar="MODEL", help=_MODEL_HELP)
    _add_data_flag(command, dest="set:evaluate.files", required=True)
    _add_column_flag(command)
    _add_set_flag(command)
    command.add_argument(
        "--reference",
        dest="set:evaluate.reference",
        metavar="FILE",
        help="a parallel file, such as English, to state costs against",
    )
    _add_json_flag(command)


def _add_diff(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "diff",
        summary="show the tokens, settings and inputs that differ between two tokenizers",
        handler="fidelbpe.cli.diffing:diff",
    )
    command.add_argument("old", metavar="OLD", help=_MODEL_HELP)
    command.add_argument("new", metavar="NEW", help="the tokenizer to compare it with")
    _add_json_flag(command)


def _add_releases(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "releases",
        summary="list the releases",
        handler="fidelbpe.cli.managing:releases",
    )
    command.add_argument("name", nargs="?", metavar="NAME", help="only those of this name")
    _add_json_flag(command)
    _add_store_flag(command)


def _add_rollback(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "rollback",
        summary="point `latest` back at an older release",
        handler="fidelbpe.cli.managing:rollback",
    )
    command.add_argument("name", metavar="NAME", help="the name that it was published under")
    command.add_argument("version", nargs="?", metavar="VERSION", help="such as v2 (default: the one before)")
    _add_store_flag(command)


def _add_gc(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "gc",
        summary="free the checkpoints that no kept release or running flow needs",
        handler="fidelbpe.cli.managing:gc",
    )
    command.add_argument(
        "--keep-last",
        type=int,
        default=3,
        metavar="N",
        help="keep those of each name's last N releases (default: 3)",
    )
    command.add_argument("--dry-run", action="store_true", help="only say what would be freed")
    _add_store_flag(command)


def _add_serve(commands: _Commands) -> None:
    command = _new_command(
        commands,
        "serve",
        summary="start Prefect, register the deployments and execute their runs",
        handler="fidelbpe.cli.running:serve",
    )
    command.add_argument(
        "--port", type=int, default=4200, metavar="N", help="the server's port on loopback (default: 4200)"
    )
    command.add_argument(
        "--config", metavar="FILE", help="the config of the weekly runs (default: the latest release's settings)"
    )


# The flags that several commands share.


def _add_corpus_flags(command: ArgumentParser) -> None:
    """The flags of every command that reads a corpus into a store."""
    _add_data_flag(command, dest="set:data", required=False)
    _add_column_flag(command)
    _add_set_flag(command)
    command.add_argument(
        "--out", dest="set:out", metavar="DIR|URL", help="where checkpoints and releases go (default: artifacts)"
    )


def _add_data_flag(command: ArgumentParser, *, dest: str, required: bool) -> None:
    command.add_argument(
        "--data",
        dest=dest,
        required=required,
        action="extend",
        nargs="+",
        metavar="PATH",
        help="files, folders, globs or URLs; repeatable",
    )


def _add_column_flag(command: ArgumentParser) -> None:
    command.add_argument(
        "--column",
        dest="set:input.columns",
        action="append",
        metavar="NAME",
        help="the field with the text, dotted if nested; repeatable",
    )


def _add_set_flag(command: ArgumentParser) -> None:
    command.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="set any config key; repeatable"
    )


def _add_name_flag(command: ArgumentParser, *, default: str) -> None:
    """`default` is only for the help. A default here would override the config file's name."""
    command.add_argument(
        "--name", dest="set:name", metavar="NAME", help=f"the name to publish under (default: {default})"
    )


def _add_store_flag(command: ArgumentParser) -> None:
    """`--out`, for a command that has no config."""
    command.add_argument("--out", default="artifacts", metavar="DIR|URL", help="the store (default: artifacts)")


def _add_no_server_flag(command: ArgumentParser) -> None:
    command.add_argument(
        "--no-server", action="store_true", help="run the same tasks with no Prefect server, which starts sooner"
    )


def _add_json_flag(command: ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the result as one JSON object")
