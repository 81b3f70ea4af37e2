"""BPE over characters, split at whitespace and punctuation, which `tokenizers` trains."""

from collections.abc import Sequence

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

from fidelbpe.bpe import special_tokens
from fidelbpe.bpe.learn import token_rules
from fidelbpe.bpe.recipes import delegating
from fidelbpe.bpe.recipes.recipe import Recipe
from fidelbpe.bpe.training import Trained, Training
from fidelbpe.config.training import Train
from fidelbpe.tokenizer import roles


def _check_settings(settings: Train, tokens: Sequence[str]) -> None:
    special_tokens.require(tokens, "unk")
    token_rules.refuse_lists(settings, "char")


def _learn(training: Training) -> Trained:
    settings, specials = training.settings, training.special_tokens
    tokenizer = Tokenizer(models.BPE(unk_token=roles.by_name(specials)["unk"]))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = trainers.BpeTrainer(
        vocab_size=training.room + len(specials),
        min_frequency=settings.min_frequency,
        special_tokens=list(specials),
        show_progress=False,
    )
    lines = training.lines()
    tokenizer.train_from_iterator(delegating.segments(lines), trainer)
    if tokenizer.get_vocab_size() > training.room + len(specials):
        raise delegating.below_minimum(training.size, tokenizer.get_vocab_size())
    if settings.lowercase:
        tokenizer.normalizer = normalizers.Lowercase()
    special_tokens.add_template(tokenizer, specials, settings.template)
    return delegating.with_counts(training.finished(tokenizer), lines)


RECIPE = Recipe(
    "char",
    counting=delegating.whole_lines,
    learn=_learn,
    check_settings=_check_settings,
    own_settings=("min_frequency",),
    alphabet_size=lambda _: 1,
    loses=lambda _: ["spacing", "unseen characters"],
    usual_special_tokens=special_tokens.BERT_STYLE,
)
