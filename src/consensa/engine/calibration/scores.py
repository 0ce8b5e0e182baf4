"""The log-odds that a member's scores stand for: a monotone curve, and an offset for each class.

The curve's prior is near a straight line in the score, as in Platt scaling, or in its rank. The
rows bend it only as far as they bear out. Its coefficients are its rises from knot to knot::

    P(class c) = softmax_c(offset_c + sum_j rise_j * ramp_j(score_c)),    rise_j > 0

Platt, "Probabilistic outputs for support vector machines and comparisons to regularized likelihood
methods". Ramsay, "Monotone regression splines in action".
"""

from functools import partial
from statistics import NormalDist

import numpy as np

from consensa.panel.calibration import Scores
from consensa.panel.curves import KNOTS
from consensa.stats import logistic

# Prior standard deviations in log-odds. A slope, which is for one standard deviation of the scores,
# and the base rate of two classes may be anything. Bends and the offsets of many classes must be
# borne out by the rows.
SLOPE_STD, BASE_RATE_STD = 5.0, 5.0
BEND_STD, OFFSET_STD = 0.7, 1.0
# The curve always rises a little, so that no two scores become equal.
LEAST_SLOPE = 1e-3
# More scores would hardly move so few coefficients.
SAMPLE_SCORES = 15_000
_NORMAL = np.linspace(-3, 3, KNOTS)  # the knots are at the quantiles of these normal deviates
_QUANTILES = np.array([0, *map(NormalDist().cdf, _NORMAL[1:-1]), 1])


def fit(
    scores: np.ndarray, truth: np.ndarray, weight: np.ndarray, subsets: list[np.ndarray]
) -> list[Scores]:
    """One curve for each mask of the rows. `scores` is (rows, classes).

    Each is one Newton step from the fit to all rows, which is nearly a fit of its own.
    """
    width = scores.shape[1]
    values = scores[:, 1:] - scores[:, :1] if width == 2 else scores
    finite = np.isfinite(values)
    given = values[finite] if finite.any() else np.zeros(1)
    knots = np.quantile(given, _QUANTILES, method="inverted_cdf")
    distinct, of_knot = np.unique(knots, return_inverse=True)
    rows, weight = _sample(truth, weight * finite.any(1), SAMPLE_SCORES // values.shape[1])
    places = np.interp(values[rows], distinct, np.arange(len(distinct)))
    places[~finite[rows]] = np.nan
    hot = truth[rows, None] == np.arange(width)[-values.shape[1] :]

    in_rank = np.diff(np.bincount(of_knot, _NORMAL) / np.bincount(of_knot))
    in_score = np.diff(distinct) / (given.std() or 1)
    parts = [SLOPE_STD * in_score, SLOPE_STD * in_rank, np.diag(BEND_STD * np.sqrt(in_rank))]
    prior = np.column_stack(parts)
    sign, rises = _direction(places, hot, weight), len(prior)
    ramps = _ramps(np.nan_to_num(places.T, nan=0 if sign > 0 else rises), rises, sign)
    if width == 2:
        design = logistic.Design.binary(np.vstack([ramps[:, 0], np.ones(len(rows))]))
        offset_std = np.array([BASE_RATE_STD])
    else:
        design = logistic.Design(ramps, offsets=width <= logistic.MOST_OFFSETS)
        offset_std = np.full(width * design.offsets, OFFSET_STD)
    precision = np.diag(np.r_[np.ones(rises), offset_std**-2])
    precision[:rises, :rises] = np.linalg.inv(prior @ prior.T)
    lower = np.r_[LEAST_SLOPE * in_rank, np.full(len(offset_std), -np.inf)]
    counts = logistic.counts_of(truth[rows], weight, width)
    solve = partial(logistic.fit, design, precision=precision, lower=lower)
    coef = solve(counts)
    at_knots = _ramps(of_knot, rises, sign)
    span = knots[-1] - knots[0] or np.inf
    limits = np.array([knots[0] - span, knots[-1] + span])
    curves = []
    for subset in subsets:
        own = coef if subset.all() else solve(counts * subset[rows], start=coef, steps=1)
        offsets = np.r_[np.zeros(width - len(offset_std)), own[rises:]]
        curves.append(Scores(knots, own[:rises] @ at_knots, offsets, limits))
    return curves


def _sample(truth: np.ndarray, weight: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and their weights. Common classes are thinned, and rare ones kept whole."""
    counts = np.bincount(truth, weight > 0)
    present = counts > 0
    if counts.sum() <= size:
        return np.flatnonzero(weight), weight[weight > 0]
    kept = np.minimum(size / present.sum() / np.maximum(counts, 1), 1)
    chosen = np.random.default_rng(0).random(len(truth)) < kept[truth]
    rows = np.flatnonzero(chosen & (weight > 0))
    return rows, weight[rows] * kept[present].max() / kept[truth[rows]]


def _direction(places: np.ndarray, hot: np.ndarray, weight: np.ndarray) -> int:
    """-1 if smaller scores speak for a class, as ranks from 1 do."""
    counted = ~np.isnan(places) * weight[:, None]
    places = np.nan_to_num(places)
    centred = places - (places * counted).sum(0) / np.maximum(counted.sum(0), 1e-9)
    return -1 if (centred * counted * hot).sum() < 0 else 1


def _ramps(places: np.ndarray, rises: int, sign: int) -> np.ndarray:
    """(rises, *places.shape). Each climbs from one knot to the next, and is 0 at the middle one."""
    starts = np.arange(rises).reshape(-1, *(1,) * places.ndim)
    return sign * (np.clip(places - starts, 0, 1) - (starts < rises // 2))
