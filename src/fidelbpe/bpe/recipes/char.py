"""BPE over characters, split at whitespace and punctuation, which `tokenizers` trains."""

from collections.abc import Sequence

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.recipes import delegating
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.tokenizer import roles


def _check_settings(settings: Train, specials: Sequence[str]) -> None:
    special_tokens.check_has_role(specials, "unk")
    delegating.refuse_require_and_forbid(settings, "char")


def _learn(training: Training) -> Trained:
    settings = training.settings
    specials = training.special_tokens
    size = training.room + len(specials)
    unknown_token = roles.by_name(specials)["unk"]

    tokenizer = Tokenizer(models.BPE(unk_token=unknown_token))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        min_frequency=settings.min_frequency,
        special_tokens=list(specials),
        show_progress=False,
    )
    lines = training.lines()
    tokenizer.train_from_iterator(delegating.segments(lines), trainer)
    # The trainer keeps every character, even if they alone are more than it was asked for.
    if tokenizer.get_vocab_size() > size:
        minimum = tokenizer.get_vocab_size() + settings.reserved_tokens
        raise delegating.below_minimum(training.size, minimum=minimum)

    if settings.lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    special_tokens.add_template(tokenizer, specials, settings.template)
    return training.finished(tokenizer)


RECIPE = Recipe(
    name="char",
    counting=delegating.counting,
    learn=_learn,
    check_settings=_check_settings,
    settings_read=("min_frequency",),
    alphabet_size=lambda _: 1,  # The real size is the corpus's number of characters, which only training finds out.
    model_losses=lambda _: ["spacing", "unseen characters"],
    default_special_tokens=special_tokens.BERT_STYLE,
)
