"""BPE over characters with ▁ for a space, which SentencePiece trains."""

import io
import re
from collections.abc import Sequence

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.recipes import delegating
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.errors import InputError, missing_extra


def _check_settings(settings: Train, tokens: Sequence[str]) -> None:
    if tuple(tokens[:4]) != special_tokens.DEFAULT or settings.template != "none":
        usual = " ".join(special_tokens.DEFAULT)
        raise InputError(f"sentencepiece takes no template, and special tokens that start {usual}.")
    token_rules.refuse_lists(settings, "sentencepiece")
    if settings.chat_template or settings.reserved_tokens or settings.pad_to > 1:
        raise InputError("A .model file can't hold train.chat_template, train.reserved_tokens or train.pad_to.")
    if settings.lowercase:
        raise InputError("sentencepiece keeps text as it is, so it can't take train.lowercase.")


def _learn(training: Training) -> Trained:
    size, settings = training.size, training.settings
    try:
        from sentencepiece import SentencePieceTrainer
    except ImportError:
        raise missing_extra("sentencepiece", "Recipe sentencepiece") from None
    model, lines = io.BytesIO(), training.lines()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=delegating.segments(lines),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            pad_id=0,
            unk_id=1,
            bos_id=2,
            eos_id=3,
            control_symbols=list(training.special_tokens[4:]),
            # It is given lines, so it never sees their ends, and it makes no piece of a tab.
            user_defined_symbols=["\n", "\t"],
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            character_coverage=1.0,
            split_digits=True,
            max_sentencepiece_length=settings.max_piece_length,
            byte_fallback=settings.byte_fallback,
            num_threads=1,  # The model records it, so it must not follow the machine.
            minloglevel=2,
        )
    except RuntimeError as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise delegating.below_minimum(size, needed[1]) from None
        raise InputError(f"SentencePiece could not train on this text: {error}") from None
    return delegating.with_counts(training.finished(model.getvalue()), lines)


RECIPE = Recipe(
    "sentencepiece",
    counting=delegating.whole_lines,
    learn=_learn,
    check_settings=_check_settings,
    own_settings=("max_piece_length", "byte_fallback"),
    alphabet_size=lambda settings: 256 if settings.byte_fallback else 1,
    loses=lambda settings: ["a literal ▁", *([] if settings.byte_fallback else ["unseen characters"])],
)
