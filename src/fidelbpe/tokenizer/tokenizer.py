"""A trained tokenizer, as programs use it."""

import codecs
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fidelbpe.errors import InputError
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend
from fidelbpe.tokenizer.roles import by_name


class Tokenizer:
    """Get one from `fidelbpe.train` or `fidelbpe.load`."""

    def __init__(
        self, backend: Backend, roles: Mapping[str, str] | None = None, chat_template: str | None = None
    ) -> None:
        self.backend, self.chat_template = backend, chat_template
        self.roles = by_name(list(backend.specials)) | dict(roles or {})

    def __repr__(self) -> str:
        return f"<fidelbpe.Tokenizer of {self.vocab_size:,} tokens>"

    @property
    def vocab_size(self) -> int:
        return self.backend.size

    @property
    def pad_id(self) -> int | None:
        return self._id_of("pad")

    @property
    def unk_id(self) -> int | None:
        return self._id_of("unk")

    @property
    def bos_id(self) -> int | None:
        return self._id_of("bos" if "bos" in self.roles else "cls")

    @property
    def eos_id(self) -> int | None:
        return self._id_of("eos" if "eos" in self.roles else "sep")

    def encode(
        self,
        text: str,
        *,
        bos: bool = False,
        eos: bool = False,
        allow_special: bool = False,
        max_length: int | None = None,
        pad: bool = False,
    ) -> list[int]:
        """The ids of the text. "<s>" in it stays text unless `allow_special` is set."""
        return self.encode_batch([text], bos=bos, eos=eos, allow_special=allow_special, max_length=max_length, pad=pad)[
            0
        ]

    def encode_batch(
        self,
        texts: Iterable[str],
        *,
        bos: bool = False,
        eos: bool = False,
        allow_special: bool = False,
        max_length: int | None = None,
        pad: bool = False,
    ) -> list[list[int]]:
        """`max_length` cuts the text and keeps BOS and EOS. `pad` fills up to it, or else to the longest."""
        head, tail = _asked(bos, self.bos_id, "BOS"), _asked(eos, self.eos_id, "EOS")
        filler = _asked(pad, self.pad_id, "padding")
        room = None if max_length is None else max_length - len(head) - len(tail)
        if room is not None and room < 0:
            raise InputError(f"max_length must be at least {len(head) + len(tail)}, not {max_length}.")
        batch = [head + ids[:room] + tail for ids in self.backend.encode(_checked(texts), allow_special)]
        width = max(map(len, batch), default=0) if max_length is None else max_length
        return [ids + filler * (width - len(ids)) for ids in batch] if pad else batch

    def decode(self, ids: Iterable[int], *, skip_special: bool = False) -> str:
        return self.backend.decode(list(self._known(ids, skip_special)))

    def decode_batch(self, batch: Iterable[Iterable[int]], *, skip_special: bool = False) -> list[str]:
        return [self.decode(ids, skip_special=skip_special) for ids in batch]

    def decode_stream(self, ids: Iterable[int], *, skip_special: bool = False) -> Iterator[str]:
        """Text as soon as its characters are complete. The parts add up to `decode(ids)`."""
        known = self._known(ids, skip_special)
        if self.backend.is_byte_level:
            return codecs.iterdecode(map(self.backend.token, known), "utf-8", "replace")
        return self._decode_in_context(known)

    def tokens(self, text: str) -> list[str]:
        """The tokens as people can read them, with partial and invisible bytes as <0xE1>."""
        return [bytelevel.readable(self.backend.token(number)) for number in self.encode(text)]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """For each token, the start and end of the characters that it covers."""
        return self.backend.offsets(_checked([text])[0])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write every exported form to a folder or URL."""
        from fidelbpe.tokenizer import saving

        saving.save(self.backend, self.roles, self.chat_template, os.fspath(folder))

    def _id_of(self, role: str) -> int | None:
        return self.backend.specials.get(self.roles.get(role, ""))

    def _known(self, ids: Iterable[int], skip_special: bool) -> Iterator[int]:
        skipped = set(self.backend.specials.values()) if skip_special else ()
        for number in map(operator.index, ids):
            if self.backend.spelling(number) is None:
                raise InputError(
                    f"Unknown token id {number}: this tokenizer's ids run from 0 to {self.vocab_size - 1}."
                )
            if number not in skipped:
                yield number

    def _decode_in_context(self, ids: Iterable[int]) -> Iterator[str]:
        """These models write a token differently at the start of a text, so each follows the part before it."""
        context: list[int] = []
        pending: list[int] = []
        text = ""
        for number in ids:
            pending.append(number)
            text = self.backend.decode(context + pending)[len(self.backend.decode(context)) :]
            if text and not text.endswith("\ufffd"):
                yield text
                context, pending, text = pending, [], ""
        if text:
            yield text


def _asked(is_wanted: bool, number: int | None, role: str) -> list[int]:
    if not is_wanted:
        return []
    if number is None:
        raise InputError(f"This tokenizer has no {role} token.")
    return [number]


def _checked(texts: Iterable[str]) -> Sequence[str]:
    if isinstance(texts, str):
        raise InputError("encode_batch takes a list of strings. For one string, use encode.")
    texts = list(texts)
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"Only strings can be encoded, not {type(text).__name__}.")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"The text is not valid Unicode at character {error.start}.") from None
    return texts
