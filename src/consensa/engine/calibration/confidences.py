"""How often a member's label is right at each confidence, and what is true when it is wrong.

The first is a logistic regression on a smooth curve of the confidence's rank, which each label may
shift and tilt. Ranks make it blind to the scale, and it need not rise.
"""

from typing import NamedTuple

import numpy as np

from consensa.panel.calibration import KNOTS, Confidences

MOST_TABLE_CLASSES = 128  # with more, a label's mistakes are too thinly spread to count
MOST_OWN_LABELS = 40  # only the commonest shift and tilt the curve
# Prior standard deviations, in log-odds. A slope is the change from the lowest rank to the highest.
LEVEL_STD = 3.0
SLOPE_STD = 3.0
BEND_STD = 1.0
LABEL_LEVEL_STD = 0.8
LABEL_SLOPE_STD = 1.5
UNSTATED_STD = 1.0
MISTAKE_ROWS = 0.5  # imagined mistakes for each class, which shrink a label's own
NEWTON_STEPS = 25


class Said(NamedTuple):
    """Answers, and what is true of their rows."""

    labels: np.ndarray
    confidences: np.ndarray
    truth: np.ndarray  # class indexes, or (answers, classes) probabilities
    weight: np.ndarray


def fit(said: Said, width: int, subsets: list[np.ndarray]) -> list[Confidences]:
    """One curve for each mask of the answers. They share their knots, which no label shapes."""
    stated = np.isfinite(said.confidences)
    values = said.confidences[stated] if stated.any() else np.zeros(1)
    knots = np.quantile(values, _LEVELS, method="inverted_cdf")
    distinct, spread = np.unique(knots, return_inverse=True)
    ordered = np.sort(values)
    ranks = (np.searchsorted(ordered, distinct) + np.searchsorted(ordered, distinct, "right")) / 2
    groups = _groups(said.labels, width)
    design, precision = _design(ranks / len(values) - 0.5, groups.max() + 1)
    places = np.interp(said.confidences, distinct, np.arange(len(distinct)))
    places = np.where(stated, places, len(distinct)) + groups[said.labels] * (len(distinct) + 1)
    hits = _truth_of(said, said.labels)
    limits = _limits(ordered)
    coef = np.zeros(design.shape[1])
    curves = []
    for subset in subsets:
        weight = said.weight * subset
        trials = _share_out(places, weight, len(design))
        coef = _logistic(
            design, trials, _share_out(places, weight * hits, len(design)), precision, coef
        )
        right = _sigmoid(design @ coef).reshape(-1, len(distinct) + 1)[groups]
        mistakes = _mistakes(said, weight, width)
        curves.append(Confidences(knots, right[:, spread], right[:, -1], mistakes, limits))
    return curves


_LEVELS = (1 - np.cos(np.linspace(0, np.pi, KNOTS))) / 2  # closer together at the ends


def _groups(labels: np.ndarray, width: int) -> np.ndarray:
    """A group for each of the commonest labels, and one for all the rest."""
    order = np.argsort(-np.bincount(labels, minlength=width), kind="stable")
    return np.minimum(np.argsort(order), MOST_OWN_LABELS)


def _design(ranks: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """A line for each group and knot, and one more for no confidence; and the prior's precision."""
    rank = np.r_[ranks, 0]
    line = np.column_stack([np.ones(len(rank)), rank])
    bends = np.maximum(rank[:, None] - ranks[1:-1], 0) * np.sign(ranks[1:-1])
    bends = np.where(ranks[1:-1] > 0, bends, np.minimum(rank[:, None] - ranks[1:-1], 0))
    bends /= np.sqrt(np.abs(bends).max(0) + 1e-9)
    unstated = np.arange(len(rank)) == len(ranks)
    shared = np.column_stack(
        [line * [LEVEL_STD, SLOPE_STD], BEND_STD * bends, UNSTATED_STD * unstated]
    )
    own = np.kron(np.eye(groups), line * [LABEL_LEVEL_STD, LABEL_SLOPE_STD])
    design = np.hstack([np.tile(shared, (groups, 1)), own])
    return design, np.ones(design.shape[1])


def _share_out(places: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """Sum the weights at each knot. An answer between two is shared by its nearness to each."""
    before = places.astype(np.intp)
    onward = weight * (places - before)
    sums = np.bincount(before, weight - onward, size + 1) + np.bincount(
        before + 1, onward, size + 1
    )
    return sums[:size]


def _logistic(
    design: np.ndarray,
    trials: np.ndarray,
    hits: np.ndarray,
    precision: np.ndarray,
    coef: np.ndarray,
) -> np.ndarray:
    for _ in range(NEWTON_STEPS):
        chance = _sigmoid(design @ coef)
        gradient = design.T @ (trials * chance - hits) + precision * coef
        hessian = (design.T * (trials * chance * (1 - chance))) @ design + np.diag(precision)
        step = np.linalg.solve(hessian, gradient)
        change = np.abs(design @ step).max()
        coef = coef - step / max(change / 2, 1)  # a long step could overshoot for ever
        if change < 0.01:
            break
    return coef


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


def _truth_of(said: Said, classes: np.ndarray) -> np.ndarray:
    if said.truth.ndim == 1:
        return said.truth == classes
    return said.truth[np.arange(len(classes)), classes]


def _mistakes(said: Said, weight: np.ndarray, width: int) -> np.ndarray:
    """The odds of each true class where a label is wrong: by label, or one line for all."""
    lines = width if width <= MOST_TABLE_CLASSES else 1
    line = np.minimum(said.labels, lines - 1)
    counts = np.zeros((lines, width))
    if said.truth.ndim == 1:
        np.add.at(counts, (line, said.truth), weight * (said.truth != said.labels))
    else:
        wrong = np.arange(width) != said.labels[:, None]
        np.add.at(counts, line, weight[:, None] * said.truth * wrong)
    overall = counts.sum(0) + MISTAKE_ROWS
    return counts + MISTAKE_ROWS * overall / overall.mean()


def _limits(ordered: np.ndarray) -> np.ndarray:
    """The confidences that are plausible on the scale of these, which are sorted."""
    lowest, highest = ordered[0], ordered[-1]
    span = highest - lowest
    if span == 0:
        return np.array([-np.inf, np.inf])  # the confidence is not used
    if lowest >= 0 and highest <= 1:
        return np.array([0, highest + max(span, 1.01 - highest)])
    # A tenth of the lowest catches a turn from percentages to fractions.
    return np.array([lowest / 10 if lowest >= 0 else lowest - span, highest + span])
