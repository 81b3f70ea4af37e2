"""A trained tokenizer, as programs use it."""

import codecs
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fidelbpe.errors import InputError
from fidelbpe.text import bytelevel
from fidelbpe.tokenizer.backends import Backend
from fidelbpe.tokenizer.roles import by_name

# What decoding gives for the bytes of a character that is not yet complete.
_REPLACEMENT_CHARACTER = "\ufffd"


class Tokenizer:
    """Get one from `fidelbpe.train` or `fidelbpe.load`."""

    def __init__(
        self, backend: Backend, roles: Mapping[str, str] | None = None, chat_template: str | None = None
    ) -> None:
        self.backend = backend
        self.chat_template = chat_template
        # Roles that are stated win over those guessed from the tokens' names.
        self.roles = by_name(list(backend.specials))
        if roles:
            self.roles.update(roles)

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
        [ids] = self.encode_batch([text], bos=bos, eos=eos, allow_special=allow_special, max_length=max_length, pad=pad)
        return ids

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
        """The ids of each text.

        `max_length` cuts a text, but keeps its BOS and EOS. `pad` fills each up to `max_length`, or without that up to
        the longest in the batch.
        """
        prefix = [_required(self.bos_id, "BOS")] if bos else []
        suffix = [_required(self.eos_id, "EOS")] if eos else []
        padding = [_required(self.pad_id, "padding")] if pad else []
        max_text_length = _room_for_text(max_length, special_count=len(prefix) + len(suffix))

        batch = self.backend.encode(_checked(texts), allow_special=allow_special)
        batch = [prefix + ids[:max_text_length] + suffix for ids in batch]
        if not pad:
            return batch

        width = max_length
        if width is None:
            width = max((len(ids) for ids in batch), default=0)
        return [ids + padding * (width - len(ids)) for ids in batch]

    def decode(self, ids: Iterable[int], *, skip_special: bool = False) -> str:
        checked_ids = self._ids_to_decode(ids, skip_special=skip_special)
        return self.backend.decode(list(checked_ids))

    def decode_batch(self, batch: Iterable[Iterable[int]], *, skip_special: bool = False) -> list[str]:
        return [self.decode(ids, skip_special=skip_special) for ids in batch]

    def decode_stream(self, ids: Iterable[int], *, skip_special: bool = False) -> Iterator[str]:
        """Text as soon as its characters are complete. The parts add up to `decode(ids)`."""
        checked_ids = self._ids_to_decode(ids, skip_special=skip_special)
        if not self.backend.is_byte_level:
            return self._decode_in_context(checked_ids)
        tokens = map(self.backend.token, checked_ids)
        return codecs.iterdecode(tokens, "utf-8", errors="replace")

    def tokens(self, text: str) -> list[str]:
        """The tokens as people can read them, with partial and invisible bytes as <0xE1>."""
        tokens = [self.backend.token(token_id) for token_id in self.encode(text)]
        return [bytelevel.readable(token) for token in tokens]

    def offsets(self, text: str) -> list[tuple[int, int]]:
        """For each token, the start and end of the characters that it covers."""
        [text] = _checked([text])
        return self.backend.offsets(text)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write every exported form to a folder or URL."""
        from fidelbpe.tokenizer import saving

        files = saving.files_of(self.backend, roles=self.roles, chat_template=self.chat_template)
        saving.replace_in(os.fspath(folder), files)

    def _id_of(self, role: str) -> int | None:
        if role not in self.roles:
            return None
        return self.backend.id_of(self.roles[role])

    def _ids_to_decode(self, ids: Iterable[int], *, skip_special: bool) -> Iterator[int]:
        """The ids as plain integers. An unknown one is refused, since `tokenizers` would silently drop it."""
        skipped_ids = self.backend.special_ids if skip_special else frozenset()
        # `operator.index` also takes the integers of NumPy and PyTorch.
        for token_id in map(operator.index, ids):
            if self.backend.spelling(token_id) is None:
                last_id = self.vocab_size - 1
                raise InputError(f"Unknown token id {token_id}: this tokenizer's ids run from 0 to {last_id}.")
            if token_id not in skipped_ids:
                yield token_id

    def _decode_in_context(self, ids: Iterable[int]) -> Iterator[str]:
        """Stream from a model that is not byte-level.

        Such a model may drop a token's leading space at the start of a text: "▁b" alone gives "b". So the pending ids
        are decoded after the *context*, the ids that were last given out. "▁a", "▁b" gives "a b", and without the
        context's "a" that leaves " b".
        """
        context_ids: list[int] = []
        pending_ids: list[int] = []
        pending_text = ""
        for token_id in ids:
            pending_ids.append(token_id)
            context_text = self.backend.decode(context_ids)
            whole_text = self.backend.decode(context_ids + pending_ids)
            pending_text = whole_text[len(context_text) :]
            ends_within_character = pending_text.endswith(_REPLACEMENT_CHARACTER)
            if pending_text and not ends_within_character:
                yield pending_text
                context_ids = pending_ids
                pending_ids = []
                pending_text = ""
        if pending_text:
            yield pending_text


def _required(token_id: int | None, role: str) -> int:
    if token_id is None:
        raise InputError(f"This tokenizer has no {role} token.")
    return token_id


def _room_for_text(max_length: int | None, *, special_count: int) -> int | None:
    """How many ids a text may keep beside its BOS and EOS. None is no limit."""
    if max_length is None:
        return None
    if max_length < special_count:
        raise InputError(f"max_length must be at least {special_count}, not {max_length}.")
    return max_length - special_count


def _checked(texts: Iterable[str]) -> Sequence[str]:
    """The texts, if each is a string of valid Unicode."""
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
