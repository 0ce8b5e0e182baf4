"""How often a member's label is right at each confidence, and what is true when it is wrong.

The first is a logistic regression on a smooth curve of the confidence's rank `r`::

    logit P(right | label, r) = quadratic(r) + linear_spline(r) + quadratic_label(r)

Ranks make it blind to the scale, and it need not rise. The second is counted, for each label at a
low, middling and high confidence, and shrunk towards the coarser counts.

Zadrozny and Elkan, "Transforming classifier scores into accurate multiclass probability
estimates", with a penalised spline in place of isotonic regression.
"""

from typing import NamedTuple

import numpy as np

from consensa.panel.calibration import Confidences
from consensa.panel.curves import GRADES, KNOTS
from consensa.stats import logistic

# With more classes, a label's mistakes are too thinly spread to count, so all labels share a table.
MOST_TABLE_CLASSES = 128
# Only the commonest labels have answers enough to change the curve.
MOST_OWN_LABELS = 40
# Prior standard deviations in log-odds: of the level, of the change from the lowest rank to the
# highest, and of how far the middle bows out from that line. They are wide, since vendors differ.
SHARED_STD = (3.0, 3.0, 1.0)
LABEL_STD = (2.0, 4.0, 1.5)
# Likewise, of the shared curve's bend at each knot, and of what it means to give no confidence.
BEND_STD, UNSTATED_STD = 2.0, 1.0
# Pseudo-counts for each class, which shrink a label's mistakes towards those of all labels, and its
# mistakes at one grade of confidence towards those at all grades.
MISTAKE_ROWS, GRADE_ROWS = 1.0, 1.0
# Mistakes that a consensus finds repeat what the other members say, so their odds get this power.
AGREED_MISTAKES = 0.5
# A confidence below this share of the lowest one at fit is taken to be on another scale.
LEAST_SHARE = 1 / 4
_QUANTILES = (1 - np.cos(np.linspace(0, np.pi, KNOTS))) / 2  # closer together at the ends


class Said(NamedTuple):
    """Answers, and what is true of their rows."""

    labels: np.ndarray
    confidences: np.ndarray
    truth: np.ndarray  # class indexes, or (answers, classes) probabilities
    weight: np.ndarray


def fit(said: Said, width: int, subsets: list[np.ndarray]) -> list[Confidences]:
    """One curve for each mask of the answers. They share their knots, which no label shapes."""
    stated = np.isfinite(said.confidences)
    ordered = np.sort(said.confidences[stated]) if stated.any() else np.zeros(1)
    knots = np.quantile(ordered, _QUANTILES, method="inverted_cdf")
    distinct, of_knot = np.unique(knots, return_inverse=True)
    ranks = _ranks(ordered, distinct)
    groups = _groups(said.labels, width)
    lines = _design(ranks - 0.5, groups.max() + 1)
    design = logistic.Design.binary(lines.T)

    # Each group has a line of the design for each distinct knot, and one for no confidence.
    places = np.interp(said.confidences, distinct, np.arange(len(distinct)))
    places = np.where(stated, places, len(distinct)) + groups[said.labels] * (len(distinct) + 1)
    grades = np.where(stated, np.interp(said.confidences, distinct, ranks), 0.5) * (GRADES - 1)
    hits = _hits(said)
    coef = np.zeros(lines.shape[1])
    curves = []
    for subset in subsets:
        weight = said.weight * subset
        counts = np.array(
            [_share_out(places, weight * own, len(lines)) for own in (1 - hits, hits)]
        )
        coef = logistic.fit(design, counts, np.ones(len(coef)), start=coef)
        right = design.probabilities(coef)[1].reshape(-1, len(distinct) + 1)[groups]
        curve = Confidences(
            knots=knots,
            ranks=ranks[of_knot],
            right=right[:, of_knot],
            right_unstated=right[:, -1],
            mistakes=_mistakes(said, grades, weight, width),
            limits=_limits(ordered),
        )
        curves.append(curve)
    return curves


def _ranks(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """From 0 to 1. Equal values take the middle of their run."""
    firsts = np.searchsorted(ordered, values)
    return (firsts + np.searchsorted(ordered, values, side="right")) / (2 * len(ordered))


def _groups(labels: np.ndarray, width: int) -> np.ndarray:
    """A group for each of the commonest labels, and one for all the rest."""
    order = np.argsort(-np.bincount(labels, minlength=width), kind="stable")
    return np.minimum(np.argsort(order), MOST_OWN_LABELS)


def _design(ranks: np.ndarray, groups: int) -> np.ndarray:
    """Scaled so that each coefficient's prior is standard normal. `ranks` are centred on 0."""
    rank = np.r_[ranks, 0]
    unstated = np.arange(len(rank)) == len(ranks)
    bow = (1 / 3 - 4 * rank**2) * ~unstated
    polynomial = np.column_stack([np.ones(len(rank)), rank, bow])
    # Each bend points away from the middle, so that the ends are the freest.
    inner = ranks[1:-1]
    bends = np.maximum((rank[:, None] - inner) * np.where(inner > 0, 1, -1), 0)
    bends /= np.sqrt(bends.max(0))
    shared = np.column_stack([polynomial * SHARED_STD, bends * BEND_STD, unstated * UNSTATED_STD])
    own = np.kron(np.eye(groups), polynomial * LABEL_STD)
    return np.hstack([np.tile(shared, (groups, 1)), own])


def _share_out(places: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """Sum the weights at each whole place. One between two is shared by its nearness to each."""
    before = places.astype(np.intp)
    onward = weight * (places - before)
    sums = np.bincount(before, weight - onward, size + 1)
    return (sums + np.bincount(before + 1, onward, size + 1))[:size]


def _hits(said: Said) -> np.ndarray:
    if said.truth.ndim == 1:
        return said.truth == said.labels
    return said.truth[np.arange(len(said.labels)), said.labels]


def _mistakes(said: Said, grades: np.ndarray, weight: np.ndarray, width: int) -> np.ndarray:
    """The odds of each true class where a label is wrong, (labels or 1, GRADES, classes)."""
    lines = width if width <= MOST_TABLE_CLASSES else 1
    if said.truth.ndim == 1:
        wrong = np.flatnonzero(said.truth != said.labels)
        truth = said.truth[wrong]
        weight = weight[wrong]
    else:
        wrong, truth = np.nonzero(np.arange(width) != said.labels[:, None])
        weight = weight[wrong] * said.truth[wrong, truth]
    cells = np.minimum(said.labels[wrong], lines - 1) * width + truth
    counts = _share_out(cells * GRADES + grades[wrong], weight, lines * width * GRADES)
    counts = counts.reshape(lines, width, GRADES).swapaxes(1, 2)
    overall = counts.sum((0, 1)) + MISTAKE_ROWS
    by_label = counts.sum(1, keepdims=True) + MISTAKE_ROWS * overall / overall.mean()
    odds = counts + GRADE_ROWS * by_label / by_label.mean(2, keepdims=True)
    if said.truth.ndim == 2:
        odds **= AGREED_MISTAKES
    return odds / odds.sum(2, keepdims=True)


def _limits(ordered: np.ndarray) -> np.ndarray:
    """The confidences that are plausible on the scale of these, which are sorted."""
    lowest = ordered[0]
    highest = ordered[-1]
    span = highest - lowest
    if span == 0:
        return np.array([-np.inf, np.inf])  # the confidence is not used
    if lowest < 0:
        return np.array([lowest - span, highest + span])
    return np.array([LEAST_SHARE * lowest, max(highest + span, 1.01)])  # 1 with its rounding error
