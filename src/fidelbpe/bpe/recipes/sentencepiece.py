"""BPE over characters with ▁ for a space, which SentencePiece trains."""

import io
import re
from collections.abc import Sequence

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.recipes import delegating
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError, missing_extra

# Pad, unk, bos and eos, which always have the ids 0 to 3.
_FIXED_SPECIALS = len(special_tokens.DEFAULT)
_TOO_SMALL_ERROR = re.compile(r"smaller than required_chars\. \d+ vs (?P<minimum>\d+)")
_LOG_ERRORS_ONLY = 2


def _check_settings(settings: Train, specials: Sequence[str]) -> None:
    starts_with_defaults = tuple(specials[:_FIXED_SPECIALS]) == special_tokens.DEFAULT
    if not starts_with_defaults or settings.template != "none":
        defaults = " ".join(special_tokens.DEFAULT)
        raise InputError(f"sentencepiece takes no template, and special tokens that start {defaults}.")
    delegating.refuse_require_and_forbid(settings, "sentencepiece")
    adds_reserved_tokens = settings.reserved_tokens > 0 or settings.pad_to > 1
    if settings.chat_template or adds_reserved_tokens:
        raise InputError("A .model file can't hold train.chat_template, train.reserved_tokens or train.pad_to.")
    if settings.lowercase:
        raise InputError("sentencepiece keeps text as it is, so it can't take train.lowercase.")


def _learn(training: Training) -> Trained:
    try:
        from sentencepiece import SentencePieceTrainer
    except ImportError:
        raise missing_extra("sentencepiece", "Recipe sentencepiece") from None

    lines = training.lines()
    model = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=delegating.segments(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=training.size,
            hard_vocab_limit=False,
            pad_id=0,
            unk_id=1,
            bos_id=2,
            eos_id=3,
            control_symbols=list(training.special_tokens[_FIXED_SPECIALS:]),
            # SentencePiece would learn neither: it is given lines without their ends, and makes no piece of a tab.
            user_defined_symbols=["\n", "\t"],
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            character_coverage=1.0,
            split_digits=True,
            max_sentencepiece_length=training.settings.max_piece_length,
            byte_fallback=training.settings.byte_fallback,
            num_threads=1,  # The model file records this, and must be the same on every machine.
            minloglevel=_LOG_ERRORS_ONLY,
        )
    except RuntimeError as error:
        too_small = _TOO_SMALL_ERROR.search(str(error))
        if too_small:
            raise delegating.below_minimum(training.size, minimum=int(too_small["minimum"])) from None
        raise InputError(f"SentencePiece could not train on this text: {error}") from None

    return training.finished(model.getvalue())


def _alphabet_size(settings: Train) -> int:
    """A token for each byte, or else at least one character. Only training finds out how many the corpus has."""
    return 256 if settings.byte_fallback else 1


def _model_losses(settings: Train) -> list[str]:
    losses = ["a literal ▁"]
    if not settings.byte_fallback:
        losses.append("unseen characters")
    return losses


RECIPE = Recipe(
    name="sentencepiece",
    counting=delegating.counting,
    learn=_learn,
    check_settings=_check_settings,
    settings_read=("max_piece_length", "byte_fallback"),
    alphabet_size=_alphabet_size,
    model_losses=_model_losses,
)
