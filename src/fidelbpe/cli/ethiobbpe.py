"""The flags of EthioBBPE, accepted and kept out of the help. docs/ethiobbpe.md lists them."""

import argparse
import logging
from typing import Any

log = logging.getLogger(__name__)

_TRAIN_FLAGS: dict[str, dict[str, Any]] = {
    "--data_dir": {"dest": "set:data", "action": "append"},
    "--files": {"dest": "set:data", "action": "extend", "nargs": "+"},
    "--model_name": {},
    "--model_save_dir": {},
    "--vocab_size": {"dest": "set:vocab_size", "type": int},
    "--min_frequency": {"dest": "set:train.min_frequency", "type": int},
    "--special_tokens": {"dest": "set:train.special_tokens", "nargs": "+"},
    "--lowercase": {"dest": "set:train.lowercase", "action": "store_const", "const": True},
    "--config_file": {},
    "--save_config": {"nargs": "?", "const": ""},
    "--use_checkpoint": {"action": "store_true"},
    "--no_checkpoint": {"action": "store_true"},
    "--checkpoint_dir": {},
    "--max_checkpoints": {"type": int},
    "--save_compressed": {"action": "store_true"},
    "--no_compression": {"action": "store_true"},
    "--compression_format": {},
    "--compression_level": {"dest": "set:compress.level", "type": int},
    "--show_progress": {"action": "store_true"},
    "--no_progress": {"action": "store_true"},
    "--no_prefix_space": {"action": "store_true"},
    "--enable_quantization": {"action": "store_true"},
    "--quantization_bits": {"type": int},
}
_PREPARE_FLAGS: dict[str, dict[str, Any]] = {
    "--data_dir": _TRAIN_FLAGS["--data_dir"],
    "--min_length": {"dest": "set:normalize.min_length", "type": int},
    "--max_length": {"dest": "set:normalize.max_length", "type": int},
}
_OPPOSITES = {"save_compressed": "no_compression", "show_progress": "no_progress"}
_FORMATS = {"lzma": "xz", "gz": "gzip", "bzip2": "bz2"}


def add_train_flags(command: argparse.ArgumentParser) -> None:
    for flag, options in _TRAIN_FLAGS.items():
        command.add_argument(flag, help=argparse.SUPPRESS, **options)


def add_prepare_flags(command: argparse.ArgumentParser) -> None:
    for flag, options in _PREPARE_FLAGS.items():
        command.add_argument(flag, help=argparse.SUPPRESS, **options)


def adopt_config_file(args: argparse.Namespace) -> None:
    """EthioBBPE's JSON configs have its flags as keys. A file with other keys is one of ours."""
    from fidelbpe.config import parsing

    settings = parsing.read(args.config_file)
    flags = {key: _TRAIN_FLAGS[f"--{key}"].get("dest", key) for key in settings if f"--{key}" in _TRAIN_FLAGS}
    if not flags.keys() - {"vocab_size"}:
        args.config = args.config_file
        return
    for key, dest in flags.items():
        if not getattr(args, dest):
            setattr(args, dest, settings[key])
    for key, opposite in _OPPOSITES.items():
        setattr(args, opposite, getattr(args, opposite) or settings.get(key) is False)
    if unused := sorted(settings.keys() - flags.keys()):
        log.warning(
            "%s: these keys have no meaning in fidelbpe and were left out: %s",
            args.config_file,
            ", ".join(unused),
        )


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    """The config keys for the flags that don't map straight onto one."""
    if args.enable_quantization or args.quantization_bits:
        log.info("Quantization is not needed: the packed tokenizer.fbpe is always written, and it is lossless.")
    if args.no_checkpoint:
        log.info("Checkpoints are how the stages pass data, so they are always kept. `fidelbpe gc` frees them.")
    settings = {
        "name": args.model_name,
        "out": args.checkpoint_dir,
        "compress.format": "none"
        if args.no_compression
        else _FORMATS.get(args.compression_format, args.compression_format),
    }
    return {key: value for key, value in settings.items() if value}


def finish(args: argparse.Namespace, config: Any, release: str) -> None:
    """What these flags ask for once the release exists."""
    from fidelbpe import compat, storage
    from fidelbpe.release import catalog, housekeeping

    if args.model_save_dir or args.model_name:
        folder = compat.copy_for_old_readers(
            catalog.read(release), args.model_save_dir or compat.MODEL_DIR, config.name
        )
        log.info("Copied the files to %s", folder)
    if args.save_config:
        # JSON is also YAML, so this suits either extension.
        storage.write(args.save_config, config.model_dump_json(indent=1).encode())
    if args.max_checkpoints is not None:
        housekeeping.collect(storage.absolute(config.out), max(args.max_checkpoints, 0), dry_run=False)
