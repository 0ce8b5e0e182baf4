"""Mix the plain rule into a model's probabilities, which bounds what a wrong model can cost."""

import numpy as np

from consensa.losses import surprisal
from consensa.methods.choice import Choice
from consensa.methods.classes.holdout import SURE, earned

# Few rows may hold none of the errors to come, so they are taken to hide this many.
FEW_ROWS, UNSEEN = 200, 2.0
HEDGES = np.array([0, 0.03, 0.1, 0.25, 0.5, 1])  # shares of the plain rule in the result
PRIOR_ROWS = 100  # labels that halve the hedge of a fit which had none
SHARES = np.linspace(0, 1, 21)  # among which a stream chooses
HEDGE_DEVIATION = 0.1  # by which the fit's share may be off
FADE = 0.999  # a row
LEAST_HEDGE = 0.02  # less is not worth its time at predict


def votes(useful: np.ndarray) -> np.ndarray:
    """Members' weights in the hedge. A useless one may yet be a row's only answer."""
    return np.where(useful, 1.0, 1e-3)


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
        losses = ((SHARES - hedge) / HEDGE_DEVIATION) ** 2 / 2
    kept = FADE ** np.arange(len(weight))[::-1]
    mixed = surprisal(model[:, None] + (plain - model)[:, None] * SHARES)
    losses = FADE ** len(weight) * losses + (kept * np.minimum(weight, 1)) @ mixed
    return float(SHARES[losses.argmin()]), losses


def choose(model: np.ndarray, plain: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """From held-out probabilities of the true class: the plain rule's share in a mixture of the
    two, as a posterior mean, and the part of that rule's log-loss which the mixture saves."""

    def mixed(share: float) -> np.ndarray:
        return surprisal(share * plain + (1 - share) * model)

    totals = np.array([mixed(share) @ weight for share in HEDGES])
    share = float(np.average(HEDGES, weights=np.exp(totals.min() - totals)))
    # A model that is surely ahead stands alone, unless the mixture is ahead of it in turn.
    ahead = earned(mixed(0), mixed(1), weight, SURE)
    if share < LEAST_HEDGE or (ahead and not earned(mixed(share), mixed(0), weight, SURE / 2)):
        share = 0.0
    if weight.sum() < FEW_ROWS:
        share = max(share, min(UNSEEN / weight.sum(), 1.0))
    return share, float(1 - (mixed(share) @ weight + 1e-12) / (totals[-1] + 1e-12))


def choice(words: str, rule: str, hedge: float, gain: float | None = None) -> Choice:
    if hedge > 1 - LEAST_HEDGE:
        words = f"the {rule}"
    elif hedge and words != f"the {rule}":
        words = f"{words}, with {hedge:.0%} of the plain {rule}"
    return Choice(words, rule, gain)
