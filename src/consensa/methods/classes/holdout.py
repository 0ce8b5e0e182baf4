"""Let rows held out from a fit decide how far it may depart from the plain rule."""

import numpy as np

FOLDS = 4
# Several runs to a fold, or a file that is sorted by difficulty would hold out all its hard rows.
MOST_RUNS, LEAST_RUN = 64, 200  # in a fold, and rows in a run
LEAST_ROWS = 2 * FOLDS  # fewer labels can earn nothing
# Standard errors by which a freer model must win. A whole one would turn down real gains on a few
# hundred rows, and none would let chance choose.
MARGIN = 0.5
SURE = 2.0  # standard errors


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
