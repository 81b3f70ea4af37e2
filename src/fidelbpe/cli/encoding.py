"""The commands `encode`, `decode` and `export`."""

import itertools
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

import fidelbpe
from fidelbpe import storage
from fidelbpe.corpus.read.formats import BY_SUFFIX
from fidelbpe.errors import InputError
from fidelbpe.storage import compression
from fidelbpe.storage.urls import basename, join
from fidelbpe.tokenizer import ready_made

_BATCH_LINES, _BLOCK_BYTES = 1000, 1 << 18


def encode(args: Namespace) -> None:
    if args.pad and args.max_length is None:
        raise InputError("--pad needs --max-length.")
    if args.file and args.text is not None:
        raise InputError("Give either TEXT or --file.")
    tokenizer = fidelbpe.load(args.model)
    batches: Iterable[list[str]]
    if args.file:
        texts = itertools.chain.from_iterable(map(_texts_of, args.file))
        batches = iter(lambda: list(itertools.islice(texts, _BATCH_LINES)), [])
    else:
        batches = _input_lines() if args.text is None else [[args.text]]
    options = {name: getattr(args, name) for name in ("bos", "eos", "allow_special", "max_length", "pad")}
    for batch in batches:
        for ids in tokenizer.encode_batch(batch, **options):
            print(*ids)
        sys.stdout.flush()


def decode(args: Namespace) -> None:
    tokenizer = fidelbpe.load(args.model)
    for line in [" ".join(args.ids)] if args.ids else itertools.chain.from_iterable(_input_lines()):
        words = re.findall(r"[^\s,\[\]]+", line)
        if wrong := next((word for word in words if not re.fullmatch(r"-?[0-9]{1,20}", word)), None):
            raise InputError(f"Ids are whole numbers, parted by spaces or commas; {wrong[:40]!r} is not one.")
        print(tokenizer.decode(map(int, words), skip_special=args.skip_special), flush=True)


def export(args: Namespace) -> None:
    fidelbpe.load(args.model).save(args.output)
    # A ready-made tokenizer's licence asks that its credits go with it.
    if (folder := ready_made.resolved(args.model)) != args.model:
        for name in (name for name in storage.names(folder) if name.endswith((".md", ".txt"))):
            if not storage.kind(join(args.output, name)):
                storage.write(join(args.output, name), storage.read(join(folder, name)))
    print(
        f"Wrote {', '.join(name for name in storage.names(args.output) if not name.startswith('.'))} to {args.output}."
    )


def _input_lines() -> Iterator[list[str]]:
    """The lines that have arrived, as soon as they have: one from a person or a slow program, and many from a file."""
    pending, before = bytearray(), 0
    while block := sys.stdin.buffer.read1(_BLOCK_BYTES) or (b"\n" if pending else b""):  # type: ignore[union-attr]
        pending += block
        if b"\n" in block:
            *lines, pending = pending.split(b"\n")
            try:
                yield [line.decode() for line in lines]
            except UnicodeDecodeError as error:
                raise InputError(
                    f"Line {before + lines.index(bytearray(error.object)) + 1} of the input is not UTF-8."
                ) from None
            before += len(lines)


def _texts_of(location: str) -> Iterator[str]:
    """Every line of a text file, blank ones too, so that output lines match. Other formats give their documents."""
    from fidelbpe.config.input import Input
    from fidelbpe.corpus.find import listing
    from fidelbpe.corpus.read import decoding

    plain, method = compression.split_suffix(basename(location))
    if storage.kind(location) != "file" or BY_SUFFIX.get("." + plain.rpartition(".")[2], "txt") != "txt":
        from fidelbpe.corpus.read import reading

        for batch in reading.texts(listing.list_files(location, Input()).files, Input()):
            yield from batch.to_pylist()
        return
    try:
        with storage.on_disk(location) as path:
            yield from (line for _, line in decoding.numbered_lines(decoding.text_blocks(path, method, "utf-8")))
    except decoding.Unreadable as error:
        raise InputError(f"{location}: {error}") from None
