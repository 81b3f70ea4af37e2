"""The flags of EthioBBPE, accepted and kept out of the help. docs/ethiobbpe.md lists them."""

import logging
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fidelbpe.config.settings import Config
    from fidelbpe.plan import Plan

log = logging.getLogger(__name__)

# Each flag with its options for `add_argument`. As with our own flags, a dest of "set:KEY" sets that config key.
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
    "--save_config": {"nargs": "?"},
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
    "--data_dir": {"dest": "set:data", "action": "append"},
    "--min_length": {"dest": "set:normalize.min_length", "type": int},
    "--max_length": {"dest": "set:normalize.max_length", "type": int},
}
_OUR_NAME_FOR_FORMAT = {"lzma": "xz", "gz": "gzip", "bzip2": "bz2"}


def add_train_flags(command: ArgumentParser) -> None:
    for flag, options in _TRAIN_FLAGS.items():
        command.add_argument(flag, help=SUPPRESS, **options)


def add_prepare_flags(command: ArgumentParser) -> None:
    for flag, options in _PREPARE_FLAGS.items():
        command.add_argument(flag, help=SUPPRESS, **options)


def adopt_config_file(args: Namespace) -> None:
    """Put what `--config_file` says into `args`. It is either EthioBBPE's, with its flags as keys, or one of ours."""
    from fidelbpe.config import parsing

    settings = parsing.read(args.config_file)
    flag_keys = [key for key in settings if f"--{key}" in _TRAIN_FLAGS]
    # Both kinds of file have `vocab_size`, so it can't tell them apart.
    is_from_ethiobbpe = any(key != "vocab_size" for key in flag_keys)
    if not is_from_ethiobbpe:
        args.config = args.config_file
        return

    for key in flag_keys:
        _set_unless_given(args, key, settings[key])
    if settings.get("save_compressed") is False:
        args.no_compression = True
    if settings.get("show_progress") is False:
        args.no_progress = True

    unknown_keys = sorted(settings.keys() - flag_keys)
    if unknown_keys:
        log.warning(
            "%s: these keys have no meaning in fidelbpe and were left out: %s",
            args.config_file,
            ", ".join(unknown_keys),
        )


def _set_unless_given(args: Namespace, key: str, value: object) -> None:
    """A flag on the command line wins over the same key in the file."""
    options = _TRAIN_FLAGS[f"--{key}"]
    dest = options.get("dest", key)
    given = getattr(args, dest)
    if given is None or given is False:  # What argparse leaves for a flag that was not given. A 0 was given.
        setattr(args, dest, value)


def overrides(args: Namespace) -> dict[str, Any]:
    """The config keys for the flags that don't map straight onto one."""
    _explain_needless_flags(args)
    settings = {}
    if args.model_name:
        settings["name"] = args.model_name
    if args.checkpoint_dir:
        settings["out"] = args.checkpoint_dir
    if args.no_compression:
        settings["compress.format"] = "none"
    elif args.compression_format:
        settings["compress.format"] = _OUR_NAME_FOR_FORMAT.get(args.compression_format, args.compression_format)
    return settings


def _explain_needless_flags(args: Namespace) -> None:
    if args.enable_quantization or args.quantization_bits:
        log.info("Quantization is not needed: the packed tokenizer.fbpe is always written, and it is lossless.")
    if args.no_checkpoint:
        log.info("Checkpoints are how the stages pass data, so they are always kept. `fidelbpe gc` frees them.")


def check_outputs(args: Namespace, plan: "Plan") -> None:
    from fidelbpe.storage import outputs

    if args.save_config:
        inputs = [file.url for source in plan.inputs for file in source.files]
        inputs += [config_file for config_file in (args.config, args.config_file) if config_file]
        outputs.check_not_an_input(args.save_config, inputs)


def finish(args: Namespace, config: "Config", release: str) -> None:
    """Do what these flags ask for once the release exists. `release` is its folder."""
    from fidelbpe import compat, storage
    from fidelbpe.release import catalog, housekeeping

    if args.model_save_dir or args.model_name:
        models_folder = args.model_save_dir or compat.MODEL_DIR
        folder = compat.copy_for_old_readers(catalog.read(release), models_folder, config.name)
        log.info("Copied the files to %s", folder)
    if args.save_config:
        # JSON is also YAML, so this suits either extension.
        storage.write(args.save_config, config.model_dump_json(indent=1).encode())
    if args.max_checkpoints is not None:
        keep_last = max(args.max_checkpoints, 0)
        housekeeping.collect(storage.absolute(config.out), keep_last, dry_run=False)
