"""Let rows held out from a fit decide how far it may depart from the plain rule."""

import numpy as np

from consensa.losses import surprisal
from consensa.methods.choice import Choice

FOLDS = 4
LEAST_ROWS = 2 * FOLDS  # fewer labels can earn nothing
# Standard errors by which a freer model must win. A whole one would turn down real gains on a few
# hundred rows, and none would let chance choose.
MARGIN = 0.5
# Few rows may hold none of the errors to come, so they are taken to hide this many.
FEW_ROWS, UNSEEN = 200, 2.0
SURE = 2.0  # standard errors
HEDGES = np.array([0, 0.03, 0.1, 0.25, 0.5, 1])  # shares of the plain rule in the result
PRIOR_ROWS = 100  # labels that halve the hedge of a fit which had none
LEAST_HEDGE = 0.02  # less is not worth its time at predict


def votes(useful: np.ndarray) -> np.ndarray:
    """Members' weights in the hedge. A useless one may yet be a row's only answer."""
    return np.where(useful, 1.0, 1e-3)


def folds(target: np.ndarray, weight: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """Each row's fold: a run of neighbours within its class, since neighbouring rows are seldom
    independent, and a file may be sorted by class. Unlabelled rows are a class of their own."""
    classes = np.nan_to_num(target, nan=-1).astype(np.int16) + 1
    order = np.argsort(classes, kind="stable")
    totals = np.bincount(classes, weight)
    passed = np.empty(len(target))
    passed[order] = weight[order].cumsum() - weight[order] / 2
    along = (passed - (totals.cumsum() - totals)[classes]) / totals[classes]
    # Classes with fewer rows than folds take turns, or all would fall in the same ones.
    turns = np.where(np.bincount(classes) < count, np.arange(len(totals)), 0)
    return ((along * count).astype(int) + turns[classes]) % count


def earned(
    losses: np.ndarray, incumbent: np.ndarray, weight: np.ndarray, margin: float = MARGIN
) -> bool:
    """Whether these held-out losses, one for each row, are clearly below the incumbent's."""
    gains = incumbent - losses
    gain = np.average(gains, weights=weight)
    variance = np.average((gains - gain) ** 2, weights=weight) / weight.sum()
    return bool(gain > margin * np.sqrt(variance))


def fade(hedge: float, rows: float, learnt: np.ndarray) -> tuple[float, float]:
    """A hedge that rests on so many rows, after rows of these weights have been learnt. Learning
    improves the model alone, so the plain rule gives way."""
    now = rows + float(np.minimum(learnt, 1).sum())
    return hedge * (rows + PRIOR_ROWS) / (now + PRIOR_ROWS), now


def hedge(model: np.ndarray, plain: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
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
