"""Output rows for new tokens that predict the corpus's language as well as a frozen model can, and stay out of others.

A token's logit is its output row times the model's *state*, the vector that the model hands to its head. A new token's
row starts as the mean of its pieces' rows, and is rebuilt from three parts:

- The *inert* part of that mean lies where the states hardly vary. It tells tokens apart at no cost, and is kept.
- The *active* part is the rest of that mean. It is scaled by one fitted factor.
- Each of three *features* of a token has a fitted direction, which all new tokens share. These make new tokens likely
  where their language is being written.

Given the states, the loss is convex in what is fitted. A *total* here is the log-sum-exp of some tokens' logits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn.functional import softplus

from fidelbpe.weights.probing import Readings

# In other languages, the new tokens' total is to stay this many nats below the old tokens'.
_MARGIN = 14.0
# The margin is smaller for a text's first token, since nothing shows the language yet.
_MARGIN_AT_START = 5.0
_HARM_WEIGHT = 30.0
_SAMPLED_TOKENS = 768
# Weaker damping fits the states at hand better, but lets new tokens into English text that the fit never saw.
_DAMPING = 1.0
_WEIGHT_DECAY = 0.02
_MAX_STEPS = 120
_IMPOSSIBLE_LOGIT = -1e9


class NewTokens(NamedTuple):
    """Each tensor has a row for each new token."""

    first_id: int
    mean_of_pieces: torch.Tensor
    counts: torch.Tensor  # How often it occurs in the corpus. Each count must be above zero.
    has_word_mark: torch.Tensor  # 1 if it begins with a mark, such as ▁, that tells a word's start from its rest.


def fit(tokens: NewTokens, *, corpus: Sequence[Readings], other_languages: Readings) -> torch.Tensor:
    """An output row for each new token, from the model's readings of the corpus and of other languages."""
    problem = _RowFit(tokens, corpus, other_languages)
    parameters = [problem.directions, problem.factor]
    optimizer = torch.optim.LBFGS(parameters, max_iter=_MAX_STEPS, line_search_fn="strong_wolfe")

    def loss_with_gradients() -> torch.Tensor:
        optimizer.zero_grad()
        loss = problem.loss()
        loss.backward()
        return loss

    optimizer.step(loss_with_gradients)
    return problem.rows().detach()


class _RowFit:
    """The loss as a function of `directions` and `factor`. All that doesn't depend on them is worked out once."""

    def __init__(self, tokens: NewTokens, corpus: Sequence[Readings], other_languages: Readings) -> None:
        # The corpus's states come first, and the other languages' follow.
        corpus_states = [readings.states for readings in corpus]
        states = torch.cat([*corpus_states, other_languages.states])  # A row for each prediction.
        targets = torch.cat([readings.targets for readings in corpus])
        self._corpus_size = len(targets)
        self._old_target_logits = torch.cat([readings.target_logits for readings in corpus])
        self._old_totals = torch.cat([readings.old_totals for readings in corpus])
        margins = torch.where(other_languages.is_first, _MARGIN_AT_START, _MARGIN)
        self._other_totals = other_languages.old_totals
        self._ceilings = other_languages.old_totals - margins  # The new tokens' total is to stay below these.

        self._whitening, active_projection = _whitening_and_projection(states)
        self._white_states = states @ self._whitening

        shares = tokens.counts / tokens.counts.sum()
        self._features = _features(shares, tokens.has_word_mark)
        centred = tokens.mean_of_pieces - tokens.mean_of_pieces.mean(dim=0)
        self._active = centred @ active_projection
        self._inert = centred - self._active

        # A total over all new tokens would be slow, so it is estimated from a sample of them. Each token's part in it
        # is divided by how often the token is expected to be drawn, which in logits is a subtraction.
        # These logits have a row for each state and a column for each sampled token.
        sample, expected_draws = _sample_tokens(shares)
        self._sample_inert_logits = states @ self._inert[sample].T - expected_draws.log()
        self._sample_active_logits = states @ self._active[sample].T
        self._sample_features = self._features[sample]

        # A target is the token that really came next in the corpus. Where that is an old token, it has no row here,
        # so it borrows row 0, and the loss ignores the outcome.
        self._target_is_new = targets >= tokens.first_id
        target_rows = (targets - tokens.first_id).clamp(min=0)
        target_states = states[: self._corpus_size]
        self._target_inert_logits = (target_states * self._inert[target_rows]).sum(dim=1)
        self._target_active_logits = (target_states * self._active[target_rows]).sum(dim=1)
        self._target_features = self._features[target_rows]

        # The directions are in the whitened basis, where the loss is better conditioned.
        self.directions = torch.zeros(states.shape[1], self._features.shape[1], requires_grad=True)
        self.factor = torch.zeros((), requires_grad=True)

    def loss(self) -> torch.Tensor:
        """The cost of the corpus, plus penalties for new tokens in other languages and for large directions."""
        # For each state, what one unit of each feature adds to a token's logit.
        feature_strengths = self._white_states @ self.directions
        # This matrix is large, so its three parts are added in place.
        sample_logits = self.factor * self._sample_active_logits
        sample_logits += self._sample_inert_logits
        sample_logits += feature_strengths @ self._sample_features.T
        new_totals = sample_logits.logsumexp(dim=1)

        cross_entropy = self._cross_entropy_on_corpus(feature_strengths, new_totals)
        excess_in_other_languages = new_totals[self._corpus_size :] - self._ceilings
        intrusion = softplus(excess_in_other_languages).mean()
        # The nats that new tokens take from other languages. This is near zero wherever the margin can be kept.
        harm = softplus(new_totals[self._corpus_size :] - self._other_totals).mean()
        # The first axis is that of the mean state, which acts as a bias and can't overfit, so it is not decayed.
        decay = _WEIGHT_DECAY * self.directions[1:].square().sum()
        return cross_entropy + intrusion + _HARM_WEIGHT * harm + decay

    def _cross_entropy_on_corpus(self, feature_strengths: torch.Tensor, new_totals: torch.Tensor) -> torch.Tensor:
        new_target_logits = self._target_inert_logits + self.factor * self._target_active_logits
        feature_logits = (feature_strengths[: self._corpus_size] * self._target_features).sum(dim=1)
        new_target_logits = new_target_logits + feature_logits

        # The sample may have missed the target, but the new tokens' total can't be below the logit of one of them.
        estimated_totals = new_totals[: self._corpus_size]
        lower_bounds = torch.where(self._target_is_new, new_target_logits, _IMPOSSIBLE_LOGIT)
        bounded_new_totals = torch.maximum(estimated_totals, lower_bounds)
        totals = torch.logaddexp(self._old_totals, bounded_new_totals)

        target_logits = torch.where(self._target_is_new, new_target_logits, self._old_target_logits)
        return (totals - target_logits).mean()

    def rows(self) -> torch.Tensor:
        directions = self._whitening @ self.directions  # Back in the basis of the model's own states.
        return self._inert + self.factor * self._active + self._features @ directions.T


def _features(shares: torch.Tensor, has_word_mark: torch.Tensor) -> torch.Tensor:
    """For each token: 1, its log frequency, and its word mark. The last two average zero over the corpus."""
    constant = torch.ones_like(shares)
    log_shares = shares.log()
    mean_log_share = (shares * log_shares).sum()
    mean_word_mark = (shares * has_word_mark).sum()
    centred_log_shares = log_shares - mean_log_share
    centred_word_marks = has_word_mark - mean_word_mark
    # Halving brings the log frequency to about the size of the other two.
    return torch.stack([constant, centred_log_shares / 2, centred_word_marks], dim=1)


def _sample_tokens(shares: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A fixed sample of the tokens, and for each how many times it is expected for each time that it was drawn."""
    # Square roots give rare tokens a better chance than their share would.
    flattened_shares = shares.sqrt() / shares.sqrt().sum()
    chances = (shares + flattened_shares) / 2
    # Lay the chances end to end from 0 to 1, and take the token that lies under each of some evenly spaced points.
    ends = chances.cumsum(dim=0)
    points = (torch.arange(_SAMPLED_TOKENS) + 0.5) / _SAMPLED_TOKENS
    sample = torch.searchsorted(ends, points)
    sample = sample.clamp(max=len(chances) - 1)  # Rounding can leave the sum of the chances below 1.
    sample, times_drawn = sample.unique(return_counts=True)
    return sample, chances[sample] * _SAMPLED_TOKENS / times_drawn


def _whitening_and_projection(states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Two matrices, made from the states' principal axes.

    The first takes a state to a basis in which every axis has about unit size, with the largest axis first.
    The second keeps the part of a row that lies along the larger axes, and fades out the part along the smaller.
    """
    second_moments = states.T @ states / len(states)
    sizes, axes = torch.linalg.eigh(second_moments.double())
    # `eigh` puts the smallest axis first, and rounding can make its size negative.
    sizes = sizes.flip(0).clamp(min=0)
    axes = axes.flip(1)

    # The first axis dwarfs the others, so it is left out of their mean.
    damping = _DAMPING * sizes[1:].mean()
    whitening = axes / (sizes + damping).sqrt()

    share_kept = sizes / (sizes + sizes.median())  # Near 1 for a large axis, 1/2 for the median, near 0 for a small.
    projection = (axes * share_kept) @ axes.T
    return whitening.float(), projection.float()
