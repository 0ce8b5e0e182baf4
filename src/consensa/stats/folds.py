"""Which rows are held out together.

Neighbouring rows are seldom independent, so a fold is made of whole runs of rows. A model that was
tested on the neighbours of its own rows would look better than it is.

Roberts and others, "Cross-validation strategies for data with temporal, spatial, hierarchical, or
phylogenetic structure".
"""

from collections.abc import Iterator

import numpy as np

# A fit on four fifths of the rows is nearly as good as one on all, and five fits are affordable.
# Where another count serves better, it has a name of its own there, with the reason.
FOLDS = 5
# Within a class a fold has several runs, or a file that is sorted by difficulty would hold out all
# its hard rows at once. A run spans at least this many rows of the file, to outlast their likeness.
LEAST_RUN = 200
# More runs to a fold would balance the folds no better.
MOST_RUNS = 64


def blocked(rows: int, count: int = FOLDS, runs: int = 1) -> np.ndarray:
    """Each row's fold, where the rows are cut into `count * runs` even runs that are dealt to the
    folds in turn. With fewer rows than folds, each row is a fold."""
    return np.arange(rows) * min(count * runs, rows) // rows % count


def starts(rows: int, count: int = FOLDS) -> np.ndarray:
    """The first row of each fold of `blocked(rows, count)`."""
    count = min(count, rows)
    return -(-np.arange(count) * rows // count)


def scattered(numbers: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """A fold that depends on a row's number alone, so that any sample of the rows agrees on it.
    Steps of the golden ratio spread rows evenly, whatever period their classes may have."""
    return (numbers * (5**0.5 - 1) / 2 % 1 * count).astype(np.int64)


def stratified(target: np.ndarray, weight: np.ndarray, count: int = FOLDS) -> np.ndarray:
    """Each row's fold: runs of about equal weight within its class, since a file may be sorted by
    class. `target` holds class indexes, and rows with NaN are a class of their own."""
    firsts, lengths = _places(target, weight, count)
    return (firsts + lengths / 2).astype(int) % count


def stratified_weights(
    target: np.ndarray, weight: np.ndarray, count: int = FOLDS
) -> Iterator[np.ndarray]:
    """The rows' weights in each fold of `stratified` in turn. A weight of 2 or more is a count, and
    is divided among the folds as so many repeats of its row would be."""
    firsts, lengths = _places(target, weight, count)
    folds = ((firsts + lengths / 2) % count).astype(np.int16)
    repeated = np.flatnonzero(weight >= 2)
    firsts, lengths = firsts[repeated], lengths[repeated]
    rounds, rest = np.divmod([firsts, firsts + lengths], count)
    for fold in range(count):
        shares = np.where(folds == fold, weight, 0.0)
        before, after = rounds + (rest - fold).clip(0, 1)
        shares[repeated] = (after - before) / lengths * weight[repeated]
        yield shares


def leave_out(sums: np.ndarray) -> np.ndarray:
    """From a sum over each fold, that over all the other folds; and last, that over all folds."""
    total = sums.sum(0, keepdims=True)
    return np.concatenate([total - sums, total])


def _places(target: np.ndarray, weight: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each row starts within its class and how long it is, both measured in runs."""
    classes = np.nan_to_num(target, nan=-1).astype(np.int16) + 1
    totals = np.bincount(classes, weight)
    runs = count * np.clip(weight.sum() // (count * LEAST_RUN), 1, MOST_RUNS)
    # A small class has a run for each row, and starts at a fold of its own.
    runs_per_row = np.minimum(runs / np.maximum(totals, 1e-300), 1 / weight.min())
    first = np.where(totals < count, np.arange(len(totals)), 0)
    order = np.argsort(classes, kind="stable")
    places = np.empty(len(target))
    places[order] = weight[order].cumsum()
    places -= weight
    places -= (totals.cumsum() - totals)[classes]
    places *= runs_per_row[classes]
    places += first[classes]
    return places, weight * runs_per_row[classes]
