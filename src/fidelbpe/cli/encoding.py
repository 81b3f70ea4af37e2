"""The commands `encode` and `decode`."""

import itertools
import re
import sys
from argparse import Namespace
from collections.abc import Iterator

import fidelbpe
from fidelbpe import storage
from fidelbpe.corpus.readers import BY_SUFFIX
from fidelbpe.errors import InputError
from fidelbpe.storage import compression
from fidelbpe.storage.urls import basename

_BATCH_LINES = 1000


def encode(args: Namespace) -> None:
    if args.pad and args.max_length is None:
        raise InputError("--pad needs --max-length.")
    if args.file and args.text is not None:
        raise InputError("Give either TEXT or --file.")
    tokenizer = fidelbpe.load(args.model)
    if args.text is not None:
        texts = iter([args.text])
    else:
        texts = itertools.chain.from_iterable(map(_texts_of, args.file)) if args.file else _input_lines()
    options = {name: getattr(args, name) for name in ("bos", "eos", "allow_special", "max_length", "pad")}
    while batch := list(
        itertools.islice(texts, 1 if sys.stdin and sys.stdin.isatty() and not args.file else _BATCH_LINES)
    ):
        for ids in tokenizer.encode_batch(batch, **options):
            print(*ids)


def decode(args: Namespace) -> None:
    tokenizer = fidelbpe.load(args.model)
    for line in [" ".join(args.ids)] if args.ids else _input_lines():
        words = re.findall(r"[^\s,\[\]]+", line)
        if wrong := next((word for word in words if not re.fullmatch(r"-?[0-9]{1,20}", word)), None):
            raise InputError(f"Ids are whole numbers, parted by spaces or commas; {wrong[:40]!r} is not one.")
        print(tokenizer.decode(map(int, words), skip_special=args.skip_special))


def _input_lines() -> Iterator[str]:
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            yield line.decode().removesuffix("\n")
        except UnicodeDecodeError:
            raise InputError(f"Line {number} of the input is not UTF-8.") from None


def _texts_of(location: str) -> Iterator[str]:
    """Every line of a text file, blank ones too, so that output lines match. Other formats give their documents."""
    from fidelbpe.config.input import Input
    from fidelbpe.corpus import decoding, listing

    plain, method = compression.split_suffix(basename(location))
    if storage.kind(location) != "file" or BY_SUFFIX.get("." + plain.rpartition(".")[2], "txt") != "txt":
        from fidelbpe.corpus import reading

        for batch in reading.texts(listing.list_files(location, Input()).files, Input()):
            yield from batch.to_pylist()
        return
    try:
        with storage.on_disk(location) as path:
            yield from (line for _, line in decoding.numbered_lines(decoding.text_blocks(path, method, "utf-8")))
    except decoding.Unreadable as error:
        raise InputError(f"{location}: {error}") from None
