"""The commands `encode`, `decode` and `export`."""

import itertools
import logging
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

import fidelbpe
from fidelbpe import storage
from fidelbpe.corpus.read.formats import BY_SUFFIX
from fidelbpe.errors import InputError
from fidelbpe.storage import compression, outputs
from fidelbpe.storage.urls import basename, join
from fidelbpe.tokenizer import loading

_TEXTS_PER_BATCH = 1000
_BYTES_PER_READ = 256 * 1024
# Commas and brackets part ids as spaces do, so that a JSON list can be pasted in.
_WORD = re.compile(r"[^\s,\[\]]+")
_ID = re.compile(r"-?[0-9]{1,20}")
_CHARACTERS_QUOTED = 40

log = logging.getLogger(__name__)


def encode(args: Namespace) -> None:
    if args.pad and args.max_length is None:
        raise InputError("--pad needs --max-length.")
    if args.file and args.text is not None:
        raise InputError("Give either TEXT or --file.")
    tokenizer = fidelbpe.load(args.model)

    for texts in _batches_to_encode(args):
        encoded = tokenizer.encode_batch(
            texts,
            bos=args.bos,
            eos=args.eos,
            allow_special=args.allow_special,
            max_length=args.max_length,
            pad=args.pad,
        )
        for ids in encoded:
            print(*ids)
        sys.stdout.flush()


def decode(args: Namespace) -> None:
    tokenizer = fidelbpe.load(args.model)
    for line in _lines_to_decode(args):
        text = tokenizer.decode(_parse_ids(line), skip_special=args.skip_special)
        print(text, flush=True)


def export(args: Namespace) -> None:
    from fidelbpe.tokenizer import saving

    tokenizer = fidelbpe.load(args.model)
    files = saving.files_of(tokenizer.backend, roles=tokenizer.roles, chat_template=tokenizer.chat_template)
    location = loading.located(args.model)
    is_ready_made = location != args.model
    if is_ready_made:
        files |= _credits(source=location, target=args.output)
    saving.replace_in(args.output, files)
    print(f"Wrote {', '.join(sorted(files))} to {args.output}.")


def _credits(*, source: str, target: str) -> dict[str, bytes]:
    """A ready-made tokenizer's licence asks that its credits go with it. A README of the user's own is left alone."""
    ours = outputs.our_files(target)
    files = {}
    for name in storage.names(source):
        is_free = name in ours or not storage.kind(join(target, name))
        if name.endswith((".md", ".txt")) and is_free:
            files[name] = storage.read(join(source, name))
    return files


def _batches_to_encode(args: Namespace) -> Iterable[list[str]]:
    if args.file:
        return _batches_of_files(args.file)
    if args.text is not None:
        return [[args.text]]
    return _batches_of_stdin()


def _lines_to_decode(args: Namespace) -> Iterator[str]:
    if args.ids:
        yield " ".join(args.ids)
        return
    for lines in _batches_of_stdin():
        yield from lines


def _parse_ids(line: str) -> list[int]:
    ids = []
    for word in _WORD.findall(line):
        if not _ID.fullmatch(word):
            quoted = word[:_CHARACTERS_QUOTED]
            raise InputError(f"Ids are whole numbers, parted by spaces or commas; {quoted!r} is not one.")
        ids.append(int(word))
    return ids


def _batches_of_stdin() -> Iterator[list[str]]:
    line_number = 0
    for raw_lines in _raw_batches_of_stdin():
        lines = []
        for raw_line in raw_lines:
            line_number += 1
            try:
                lines.append(raw_line.decode())
            except UnicodeDecodeError:
                raise InputError(f"Line {line_number} of the input is not UTF-8.") from None
        yield lines


def _raw_batches_of_stdin() -> Iterator[list[bytearray]]:
    """Whole lines as soon as they arrive: one at a time from a person, and many at a time from a file."""
    unfinished = bytearray()
    # Unlike `read`, `read1` doesn't wait until it has as many bytes as were asked for.
    while block := sys.stdin.buffer.read1(_BYTES_PER_READ):  # type: ignore[union-attr]
        unfinished += block
        if b"\n" in block:
            *whole_lines, unfinished = unfinished.split(b"\n")
            yield whole_lines
    if unfinished:
        yield [unfinished]


def _batches_of_files(locations: list[str]) -> Iterator[list[str]]:
    texts = _texts_of_files(locations)
    while batch := list(itertools.islice(texts, _TEXTS_PER_BATCH)):
        yield batch


def _texts_of_files(locations: list[str]) -> Iterator[str]:
    for location in locations:
        if _is_text_file(location):
            yield from _lines_of(location)
        else:
            yield from _documents_of(location)


def _is_text_file(location: str) -> bool:
    """Whether it is one file of plain text, compressed or not. An unknown suffix is taken for plain text."""
    if storage.kind(location) != "file":
        return False
    uncompressed_name = compression.split_suffix(basename(location)).plain_name
    suffix = "." + uncompressed_name.split(".")[-1]
    return suffix not in BY_SUFFIX or BY_SUFFIX[suffix] == "txt"


def _lines_of(location: str) -> Iterator[str]:
    """Every line, blank ones too, so that each line of the output belongs to the same line of the file."""
    from fidelbpe.corpus.read import decoding

    compression_method = compression.split_suffix(basename(location)).method
    try:
        with storage.on_disk(location) as path:
            blocks = decoding.text_blocks(path, compression_method, "utf-8")
            for _, line in decoding.numbered_lines(blocks):
                yield line
    except decoding.Unreadable as error:
        raise InputError(f"{location}: {error}") from None


def _documents_of(location: str) -> Iterator[str]:
    """The documents that `train` would read there."""
    from fidelbpe.config.input import Input
    from fidelbpe.corpus.find import listing
    from fidelbpe.corpus.read import reading

    settings = Input()
    files = listing.list_files(location, settings).files
    for batch in reading.texts(files, settings, warn=log.warning):
        yield from batch.to_pylist()
