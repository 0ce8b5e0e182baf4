"""Mix the plain rule into a model's probabilities, which bounds what a wrong model can cost.

With the share `h`, the result is `(1 - h) * model + h * plain`, and no row's log-loss exceeds the
plain rule's by more than `-log(h)`. It is the linear pool of Stone, "The opinion pool".
"""

import numpy as np

from consensa.losses import surprisal
from consensa.methods.choice import Choice
from consensa.methods.classes import holdout

# The shares that a fit weighs against each other. Small ones matter most, so they lie closer.
HEDGES = np.array([0, 0.03, 0.1, 0.25, 0.5, 1])
# A smaller share is not worth its time at predict.
LEAST_HEDGE = 0.02
# Fewer rows than this may hold none of the errors to come, so they are taken to hide so many.
FEW_ROWS, UNSEEN_ERRORS = 200, 2.0
# In a crowd, this many labels halve the share of a fit which had none.
PRIOR_ROWS = 100
# A stream chooses among these shares, under a prior of this deviation around the fit's. Each row
# fades the losses so far by this factor, so that the choice rests on about a thousand rows.
SHARES, HEDGE_STD, FADE = np.linspace(0, 1, 21), 0.1, 0.999
# A useless member keeps this share of a vote, since it may yet be a row's only answer.
USELESS = 1e-3


def votes(useful: np.ndarray) -> np.ndarray:
    """Members' weights in the hedge."""
    return np.where(useful, 1.0, USELESS)


def fade(hedge: float, rows: float, learnt: np.ndarray) -> tuple[float, float]:
    """A hedge that rests on so many rows, after rows of these weights have been learnt. A crowd
    forgets nothing, so its model only improves and the plain rule gives way."""
    now = rows + float(np.minimum(learnt, 1).sum())
    return hedge * (rows + PRIOR_ROWS) / (now + PRIOR_ROWS), now


def follow(
    hedge: float,
    losses: np.ndarray | None,
    model: np.ndarray,
    plain: np.ndarray,
    weight: np.ndarray,
) -> tuple[float, np.ndarray]:
    """The plain rule's best share in a stream, and each share's fading loss, after rows on which
    the model and the rule gave the true class these probabilities."""
    if losses is None:
        losses = ((SHARES - hedge) / HEDGE_STD) ** 2 / 2
    kept = FADE ** np.arange(len(weight))[::-1]
    mixed = surprisal(model[:, None] + (plain - model)[:, None] * SHARES)
    losses = FADE ** len(weight) * losses + (kept * np.minimum(weight, 1)) @ mixed
    return float(SHARES[losses.argmin()]), losses


def choose(model: np.ndarray, plain: np.ndarray, weight: np.ndarray, scarce: bool = False) -> float:
    """The plain rule's share, as a posterior mean, from held-out probabilities of the true class.

    A model that is clearly ahead stands alone, unless the mixture is ahead of it in turn by half
    that margin. Where labels are `scarce`, the mixture must be clearly ahead in any case.
    """

    def mixed(share: float) -> np.ndarray:
        return share * plain + (1 - share) * model

    totals = np.array([surprisal(mixed(share)) @ weight for share in HEDGES])
    share = float(np.average(HEDGES, weights=np.exp(totals.min() - totals)))
    ahead = holdout.gain(model, plain, weight).exceeds(holdout.CLEAR_MARGIN)
    helps = holdout.gain(mixed(share), model, weight).exceeds(holdout.CLEAR_MARGIN / (2 - scarce))
    if share < LEAST_HEDGE or ((ahead or scarce) and not helps):
        share = 0.0
    if weight.sum() < FEW_ROWS:
        share = max(share, min(UNSEEN_ERRORS / weight.sum(), 1.0))
    return share


def saving(chances: np.ndarray, plain: np.ndarray, weight: np.ndarray) -> float:
    """The part of the plain rule's log-loss that is saved, for `Choice.gain`."""
    return float(1 - (surprisal(chances) @ weight + 1e-12) / (surprisal(plain) @ weight + 1e-12))


def choice(
    words: str, rule: str, hedge: float, gain: float | None = None, ranked: bool = False
) -> Choice:
    """`ranked` says that the hedge weighs the members by their rank."""
    if hedge > 1 - LEAST_HEDGE:
        words = f"the better members' {rule}" if ranked else f"the {rule}"
    elif hedge and words != f"the {rule}":
        whose = "better members'" if ranked else "plain"
        words = f"{words}, with {hedge:.0%} of the {whose} {rule}"
    return Choice(words, rule, gain)
