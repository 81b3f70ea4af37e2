"""Which vocabulary size suits a model of `evaluate.model_size`."""

from dataclasses import dataclass

from fidelbpe.evaluation.metrics import Role, Scoreboard, TokenizerMetrics

# A transformer's layer has about 12 × width² parameters, and models are commonly 64 times as wide as they are deep.
_PARAMETERS_PER_SQUARED_WIDTH = 12
_WIDTH_PER_LAYER = 64
_OPERATIONS_PER_PARAMETER = 2
_MOST_RARE_SHARE = 0.1
# A larger vocabulary takes more memory and more text to learn, so it must save more compute than this.
_LEAST_SAVING = 0.01


@dataclass(frozen=True)
class Sized:
    """One vocabulary in the model. Its table of embeddings is also its head."""

    tokenizer: TokenizerMetrics
    embedding_share: float
    operations_per_character: float

    @property
    def rare_share(self) -> float:
        return (self.tokenizer.rare_tokens or 0) / self.tokenizer.vocab_size


def smallest_first(scoreboard: Scoreboard) -> list[TokenizerMetrics]:
    """Ours at each size."""
    tokenizers = [scoreboard.ours, *scoreboard.with_role(Role.SIZE)]
    return sorted(tokenizers, key=lambda tokenizer: tokenizer.vocab_size)


def sized(tokenizer: TokenizerMetrics, model_size: int) -> Sized:
    """`model_size` is the number of parameters outside the embeddings."""
    width = (model_size * _WIDTH_PER_LAYER / _PARAMETERS_PER_SQUARED_WIDTH) ** (1 / 3)
    embeddings = tokenizer.vocab_size * width
    parameters = model_size + embeddings
    characters_per_token = tokenizer.texts[tokenizer.main_text].characters_per_token
    return Sized(
        tokenizer,
        embedding_share=embeddings / parameters,
        operations_per_character=_OPERATIONS_PER_PARAMETER * parameters / characters_per_token,
    )


def recommendation(scoreboard: Scoreboard, model_size: int) -> str:
    options = [sized(tokenizer, model_size) for tokenizer in smallest_first(scoreboard)]
    learnable = [option for option in options if option.rare_share <= _MOST_RARE_SHARE]
    if not learnable:
        best = min(options, key=lambda option: option.rare_share)
        reason = f"every size has over {_MOST_RARE_SHARE:.0%} rare tokens, and it has the lowest share"
    else:
        least = min(option.operations_per_character for option in learnable)
        cheap = [option for option in learnable if option.operations_per_character <= least * (1 + _LEAST_SAVING)]
        best = cheap[0]
        reason = f"no other size saves over {_LEAST_SAVING:.0%} of the compute for each character"
        if len(learnable) < len(options):
            reason += f" without making over {_MOST_RARE_SHARE:.0%} of its tokens rare"
    return f"For a model of {model_size:,} parameters, choose {best.tokenizer.vocab_size:,} tokens: {reason}."
