"""Let rows held out from a fit decide how far it may depart from the plain rule."""

import numpy as np

from consensa.losses import surprisal
from consensa.methods.choice import Choice

FOLDS = 4
# Several runs to a fold, or a file that is sorted by difficulty would hold out all its hard rows.
MOST_RUNS, LEAST_RUN = 64, 200  # in a fold, and rows in a run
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


def folds(target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each row's fold: runs of neighbours within its class, since neighbouring rows are seldom
    independent, and a file may be sorted by class. Unlabelled rows are a class of their own."""
    starts, lengths = _places(target, weight)
    return (starts + lengths / 2).astype(int) % FOLDS


def spread(target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each row's weight in each fold, (folds, rows). A count is cut as its repeats would be."""
    starts, lengths = _places(target, weight)
    each = np.arange(FOLDS)[:, None]
    shares = ((starts + lengths / 2).astype(int) % FOLDS == each) * weight
    counts = np.flatnonzero(weight >= 2)
    rounds, rest = np.divmod([starts[counts], starts[counts] + lengths[counts]], FOLDS)
    before, after = rounds[:, None] + (rest[:, None] - each).clip(0, 1)
    shares[:, counts] = (after - before) / lengths[counts] * weight[counts]
    return shares


def _places(target: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each row starts within its class and how long it is, in runs, which are dealt to the
    folds in turn."""
    classes = np.nan_to_num(target, nan=-1).astype(np.int16) + 1
    order = np.argsort(classes, kind="stable")
    totals = np.bincount(classes, weight)
    passed = np.empty(len(target))
    passed[order] = weight[order].cumsum() - weight[order]
    passed -= (totals.cumsum() - totals)[classes]
    runs = FOLDS * np.clip(weight.sum() // (FOLDS * LEAST_RUN), 1, MOST_RUNS)
    # A small class has a run for each row, and starts at a fold of its own.
    runs_per_row = np.minimum(runs / totals[classes], 1 / weight.min())
    first = np.where(totals < FOLDS, np.arange(len(totals)), 0)
    return first[classes] + passed * runs_per_row, weight * runs_per_row


def earned(
    losses: np.ndarray, incumbent: np.ndarray, weight: np.ndarray, margin: float = MARGIN
) -> bool:
    """Whether these held-out losses, one for each row, are clearly below the incumbent's."""
    gains = incumbent - losses
    gain = np.average(gains, weights=weight)
    variance = np.average((gains - gain) ** 2, weights=weight) / weight.sum()
    return bool(gain > margin * np.sqrt(variance))


def allowance(scale: float) -> float:
    """What is taken off a margin that is judged on a sample so many times smaller than the data,
    since all the rows will bear more freedom than the sample does."""
    return float(np.log(scale))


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
