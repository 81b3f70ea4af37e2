"""Output rows for new tokens that predict the corpus's language as well as a frozen model can, and stay out of others.

A new token's row has three parts:

- a few directions shared by all new tokens, times the token's *features*: 1, its log frequency, and whether it
  starts a word. These are fitted, so that new tokens become likely where their language is being written;
- the part of its pieces' mean that the model's states hardly reach, which tells tokens apart at no cost;
- the rest of that mean, times one fitted factor.

Given the states, the loss is convex in what is fitted.
"""

from collections.abc import Sequence

import torch
from torch.nn.functional import softplus

from fidelbpe.weights.probing import Readings

# In other languages, all new tokens together are to stay this many nats below the old ones.
_MARGIN, _MARGIN_AT_START = 14.0, 5.0
_SAMPLED_TOKENS = 768
# Weaker damping fits the sampled states better, and lets new tokens into English that the fit never saw.
_RIDGE = 1.0
_DECAY = 0.02
_STEPS = 120


def fit(
    own: Sequence[Readings],
    other: Readings,
    first: int,
    pieces: torch.Tensor,
    counts: torch.Tensor,
    starts_word: torch.Tensor,
) -> torch.Tensor:
    """`own` are readings on the corpus and `other` on other languages. New ids run from `first`."""
    states = torch.cat([*(some.states for some in own), other.states]).clone()
    targets, target_logits, old_totals = (
        torch.cat([getattr(some, name) for some in own]).clone() for name in ("targets", "target_logits", "old_totals")
    )
    whitening, reach = _whitening(states)
    shares = counts / counts.sum()
    surprise = shares.log() - (shares * shares.log()).sum()
    features = torch.stack([torch.ones_like(shares), surprise / 2, starts_word - (shares * starts_word).sum()], 1)
    centred = pieces - pieces.mean(0)
    felt = centred @ reach
    unfelt = centred - felt

    # The sum over all new tokens is estimated from a sample, spread evenly over their frequencies.
    odds = (shares + shares.sqrt() / shares.sqrt().sum()) / 2
    sampled = torch.searchsorted(odds.cumsum(0), (torch.arange(_SAMPLED_TOKENS) + 0.5) / _SAMPLED_TOKENS).clamp(
        max=len(odds) - 1
    )
    fixed = states @ unfelt[sampled].T - (odds[sampled] * _SAMPLED_TOKENS).log()
    scaled, white = states @ felt[sampled].T, states @ whitening
    is_new, new, size = targets >= first, (targets - first).clamp(min=0), len(targets)
    target_fixed, target_scaled = ((states[:size] * part[new]).sum(1) for part in (unfelt, felt))
    margins = other.old_totals - torch.where(other.is_first, _MARGIN_AT_START, _MARGIN)

    directions, factor = (
        torch.zeros(white.shape[1], features.shape[1], requires_grad=True),
        torch.zeros((), requires_grad=True),
    )
    optimizer = torch.optim.LBFGS([directions, factor], max_iter=_STEPS, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        strengths = white @ directions
        new_totals = (fixed + factor * scaled + strengths @ features[sampled].T).logsumexp(1)
        own_logits = target_fixed + factor * target_scaled + (strengths[:size] * features[new]).sum(1)
        # The sample may have missed the target, whose own logit must count in the sum.
        totals = torch.logaddexp(old_totals, torch.maximum(new_totals[:size], torch.where(is_new, own_logits, -1e9)))
        surprise = (totals - torch.where(is_new, own_logits, target_logits)).mean()
        # The state-dependent part is what could overfit. The first direction is the mean state's.
        value = surprise + softplus(new_totals[size:] - margins).mean() + _DECAY * directions[1:].square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return (unfelt + factor * felt + features @ (whitening @ directions).T).detach()


def _whitening(states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A basis in which the states have unit size, the largest direction first; and a projection on their reach."""
    sizes, basis = torch.linalg.eigh((states.T @ states / len(states)).double())
    sizes, basis = sizes.flip(0).clamp(min=0), basis.flip(1)
    damping = _RIDGE * sizes[1:].mean()
    typical = sizes.median()
    return (basis / (sizes + damping).sqrt()).float(), (basis * (sizes / (sizes + typical)) @ basis.T).float()
