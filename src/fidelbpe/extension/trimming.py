"""Cutting a tokenizer down to the tokens that a corpus needs. Those that stay keep their order, under new ids."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import polars as pl
from tokenizers import Tokenizer

from fidelbpe.errors import InputError
from fidelbpe.extension import appending, base_files, mapping, model_tokenizer
from fidelbpe.extension.mapping import TokenMap
from fidelbpe.extension.model_tokenizer import NewTokenizer, ShippedTokenizer
from fidelbpe.storage import versioned
from fidelbpe.storage.versioned import Json
from fidelbpe.text import bytelevel, unicode_scripts
from fidelbpe.tokenizer.backends import SPACE_MARK, JsonBackend
from fidelbpe.tokenizer.loading import CONFIG_FILE

# What text in any script has beside its letters: ASCII digits and signs, and the spaces, marks and punctuation that
# belong to no script.
_SHARED_CHARACTERS = r"[\p{ASCII}&&\P{L}]|[\p{Inherited}\p{Common}&&[\p{P}\p{Z}\p{M}\p{Sc}]]"


def check(base: ShippedTokenizer) -> None:
    """Refuse a base that can't be trimmed."""
    model = base.backend.document["model"]
    marks_parts_of_words = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model["type"] not in ("BPE", "Unigram", "WordPiece") or (model["type"] == "BPE" and marks_parts_of_words):
        raise InputError(f"{base.name} can't be trimmed: only plain BPE, Unigram and WordPiece tokenizers can.")


def choose(
    base: JsonBackend,
    counts: Mapping[int, int],
    *,
    scripts: Collection[str],
    required_ids: Collection[int],
    keep: int | None,
) -> list[int]:
    """The ids to keep, in order. `counts` says how often the corpus uses each, and `keep` is the most to keep."""
    required = {token["id"] for token in base.document["added_tokens"]}
    parts_of = _PartFinder(base).parts_of
    for token_id in required_ids:
        if base.spelling(token_id) and token_id not in required:
            required.update([token_id, *parts_of(token_id)])
    required.update(_alphabet(base, scripts, counts))
    if keep is not None and len(required) > keep:
        raise InputError(
            f"trim.keep can't be {keep:,}: its special tokens, prompts and letters alone are {len(required):,} tokens."
        )

    # A BPE token is made by merging shorter ones, which are needed as often as it is.
    needs = Counter(counts)
    for token_id, count in counts.items():
        if token_id not in required:
            needs.update(dict.fromkeys(parts_of(token_id), count))

    def priority(token_id: int) -> tuple[int, int, int]:
        """A part is needed at least as often as its whole and is shorter, so it comes first."""
        return -needs[token_id], len(base.spelling(token_id) or ""), token_id

    optional = sorted(needs.keys() - required, key=priority)
    room = None if keep is None else keep - len(required)
    return sorted([*required, *optional[:room]])


def _alphabet(base: JsonBackend, scripts: Collection[str], counts: Mapping[int, int]) -> set[int]:
    """The ids that can spell any text in the scripts, and any character that the corpus has."""
    model = base.document["model"]
    ids = appending.ids_of(base.document)
    if appending.is_byte_level(base.document):
        return {ids[letter] for letter in bytelevel.BYTE_TOKENS if letter in ids}

    unknown_id = model.get("unk_id", ids.get(model.get("unk_token")))
    alphabet = set() if unknown_id is None else {unknown_id}
    byte_pieces = [f"<0x{byte:02X}>" for byte in range(256)]
    byte_ids = {ids[piece] for piece in byte_pieces if piece in ids}
    if model.get("byte_fallback") and byte_ids:
        if SPACE_MARK in ids:  # Its bytes would decode as the mark itself, and not as a space.
            alphabet.add(ids[SPACE_MARK])
        return alphabet | byte_ids

    texts = {token_id: mapping.text_of(base, token_id).decode(errors="ignore") for token_id in ids.values()}
    used_characters = set("".join(texts[token_id] for token_id in counts))
    # A character may have a token with the space before it as well as one without.
    characters = pl.DataFrame({"id": list(texts), "text": list(texts.values())})
    character = pl.col("text").str.replace(r"^ (.)", "$1")
    any_wanted = "|".join([_SHARED_CHARACTERS, *(unicode_scripts.pattern(script) for script in scripts)])
    is_wanted = character.str.contains(any_wanted) | character.is_in(list(used_characters))
    is_one_character = character.str.len_chars() == 1
    wanted = characters.filter(is_one_character & is_wanted)
    return alphabet | set(wanted["id"])


class _PartFinder:
    def __init__(self, base: JsonBackend) -> None:
        self._base = base
        self._ids = appending.ids_of(base.document)
        merges = base.document["model"].get("merges", [])  # Only BPE has any.
        self._ranks = {(left, right): rank for rank, (left, right) in enumerate(merges)}

    def parts_of(self, token_id: int) -> set[int]:
        """The shorter tokens that BPE goes through on its way from the token's characters to the token."""
        if not self._ranks:
            return set()
        symbols = list(self._base.spelling(token_id) or "")
        parts = set(symbols)
        while len(symbols) > 1:
            pair_ranks = [self._ranks.get(pair, math.inf) for pair in itertools.pairwise(symbols)]
            if min(pair_ranks) == math.inf:
                break
            first = pair_ranks.index(min(pair_ranks))
            merged = symbols[first] + symbols[first + 1]
            symbols[first : first + 2] = [merged]
            parts.add(merged)
        return {self._ids[part] for part in parts if part in self._ids} - {token_id}


def trimmed(base: ShippedTokenizer, kept_ids: Sequence[int]) -> NewTokenizer:
    token_map = TokenMap(mapping.size_of(base.backend), old_ids=list(kept_ids), pieces={})
    new_ids = token_map.new_ids
    document = appending.with_added_tokens_in_model(base.backend.document)
    changes = {
        "model": _trimmed_model(document["model"], new_ids),
        "added_tokens": [token | {"id": new_ids[token["id"]]} for token in document["added_tokens"]],
        "post_processor": _renumbered_processor(document["post_processor"], new_ids),
    }
    if document["padding"]:
        changes["padding"] = document["padding"] | {"pad_id": new_ids.get(document["padding"]["pad_id"], 0)}
    backend = JsonBackend(Tokenizer.from_str(json.dumps(document | changes)))
    files = model_tokenizer.vocabulary_files(backend) | _renumbered_companions(base, new_ids)
    return NewTokenizer(files, token_map)


def _trimmed_model(model: Json, new_ids: Mapping[int, int]) -> Json:
    if model["type"] == "Unigram":
        entries = [entry for old_id, entry in enumerate(model["vocab"]) if old_id in new_ids]
        return model | {"vocab": entries, "unk_id": new_ids.get(model["unk_id"])}

    vocab = {token: new_ids[old_id] for token, old_id in model["vocab"].items() if old_id in new_ids}
    if model["type"] == "WordPiece":
        return model | {"vocab": vocab}
    merges = [(left, right) for left, right in model["merges"] if {left, right, left + right} <= vocab.keys()]
    return model | {"vocab": vocab, "merges": merges}


def _renumbered_processor(processor: Json | None, new_ids: Mapping[int, int]) -> Json | None:
    """A post-processor lists the ids of the special tokens that it puts around a text."""
    if processor is None:
        return None
    changes: Json = {}
    if "processors" in processor:
        changes["processors"] = [_renumbered_processor(step, new_ids) for step in processor["processors"]]
    if "special_tokens" in processor:
        changes["special_tokens"] = {}
        for name, special in processor["special_tokens"].items():
            changes["special_tokens"][name] = special | {"ids": [new_ids[old_id] for old_id in special["ids"]]}
    for role in ("cls", "sep"):
        if role in processor:
            token, old_id = processor[role]
            changes[role] = [token, new_ids[old_id]]
    return processor | changes


def _renumbered_companions(base: ShippedTokenizer, new_ids: Mapping[int, int]) -> dict[str, bytes]:
    files = dict(base.companions)
    config = base.config
    if "added_tokens_decoder" in config:
        added = config["added_tokens_decoder"]
        config["added_tokens_decoder"] = {str(new_ids[int(old_id)]): token for old_id, token in added.items()}
        files[CONFIG_FILE] = versioned.dumps(config)
    if base_files.ADDED_TOKENS in files:
        old_ids = json.loads(files[base_files.ADDED_TOKENS])
        renumbered = {token: new_ids[old_id] for token, old_id in old_ids.items()}
        files[base_files.ADDED_TOKENS] = versioned.dumps(renumbered)
    return files
