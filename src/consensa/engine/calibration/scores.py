"""The log-odds that a member's scores stand for: a monotone curve, and an offset for each class.

The curve's prior is near a straight line in the score, as in Platt scaling, or in its rank. The
rows bend it only as far as they bear out.
"""

from statistics import NormalDist

import numpy as np

from consensa.panel.calibration import KNOTS, Scores

# Prior standard deviations, in log-odds for one standard deviation of the scores.
SLOPE_STD = 5.0
BEND_STD = 0.7
BASE_RATE_STD = 5.0  # the one offset of two classes
OFFSET_STD = 1.0
LEAST_SLOPE = 1e-3  # so that no two scores become equal
_NORMAL = np.linspace(-3, 3, KNOTS)  # the knots are at the quantiles of these normal deviates
_LEVELS = np.array([0, *map(NormalDist().cdf, _NORMAL[1:-1]), 1])


def fit(
    scores: np.ndarray, truth: np.ndarray, weight: np.ndarray, subsets: list[np.ndarray]
) -> list[Scores]:
    """One curve for each mask of the rows. `scores` is (rows, classes)."""
    from scipy.optimize import minimize

    width = scores.shape[1]
    values = scores[:, 1:] - scores[:, :1] if width == 2 else scores
    given = np.isfinite(values)
    weight = weight * given.any(1)
    knots = np.quantile(values[given] if given.any() else 0.0, _LEVELS, method="inverted_cdf")
    distinct, first, spread = np.unique(knots, return_index=True, return_inverse=True)
    if len(distinct) == 1:
        distinct = np.r_[distinct, distinct + np.maximum(np.abs(distinct), 1)]
        first = np.array([0, 1])
    places = np.interp(values, distinct, np.arange(len(distinct)))
    hot = truth[:, None] == np.arange(width)[-values.shape[1] :]
    curves = []
    rises = _prior(distinct, first, values[given])
    precision = np.linalg.inv(rises @ rises.T)
    unit = rises[:, 1] / SLOPE_STD
    start = np.r_[unit, np.zeros(values.shape[1])]
    bounds = [(LEAST_SLOPE * rise, None) for rise in unit] + [(None, None)] * values.shape[1]
    for subset in subsets:
        sign = _direction(np.where(given, places, np.nan), hot, weight * subset)
        lowest = 0 if sign > 0 else len(distinct) - 1
        problem = _Problem(np.where(given, places, lowest), hot, weight * subset, sign, precision)
        start = minimize(
            problem.loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}
        ).x
        curve, offsets = problem.unpack(start)
        curves.append(Scores(knots, curve[spread], np.r_[np.zeros(width - len(offsets)), offsets]))
    return curves


def _prior(distinct: np.ndarray, first: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The curve's rises from knot to knot, as a sum of independent standard normal parts."""
    last = np.r_[first[1:] - 1, KNOTS - 1]
    in_rank = np.diff(_NORMAL[first] + _NORMAL[last]) / 2
    in_score = np.diff(distinct) / (values.std() or 1.0 if len(values) else 1.0)
    return np.column_stack(
        [SLOPE_STD * in_score, SLOPE_STD * in_rank, np.diag(BEND_STD * np.sqrt(in_rank))]
    )


def _direction(places: np.ndarray, hot: np.ndarray, weight: np.ndarray) -> int:
    """-1 if smaller scores speak for a class, as ranks from 1 do."""
    counted = ~np.isnan(places) * weight[:, None]
    places = np.nan_to_num(places)
    centred = places - (places * counted).sum(0) / np.maximum(counted.sum(0), 1e-9)
    return -1 if (centred * counted * hot).sum() < 0 else 1


class _Problem:
    def __init__(
        self,
        places: np.ndarray,
        hot: np.ndarray,
        weight: np.ndarray,
        sign: int,
        precision: np.ndarray,
    ) -> None:
        self.segments = len(precision)
        self.before = np.minimum(places.astype(np.intp), self.segments - 1)
        self.part = places - self.before
        self.middle = int(np.median(self.before)) if len(places) else 0
        self.hot = hot
        self.weight = weight[:, None]
        self.sign = sign
        self.precision = precision
        self.binary = hot.shape[1] == 1
        self.offset_std = BASE_RATE_STD if self.binary else OFFSET_STD

    def unpack(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curve at its knots, with 0 in the middle, and the offsets."""
        curve = self.sign * np.r_[0, coef[: self.segments].cumsum()]
        return curve - curve[self.middle], coef[self.segments :]

    def loss(self, coef: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior and its gradient."""
        curve, offsets = self.unpack(coef)
        log_odds = curve[self.before] + self.part * np.diff(curve)[self.before] + offsets
        if self.binary:
            normaliser = np.logaddexp(0, log_odds)
        else:
            top = log_odds.max(1, keepdims=True)
            normaliser = top + np.log(np.exp(log_odds - top).sum(1, keepdims=True))
        loss = (self.weight * normaliser).sum() - (self.weight * self.hot * log_odds).sum()
        residual = self.weight * (np.exp(log_odds - normaliser) - self.hot)
        within = np.bincount(self.before.ravel(), (residual * self.part).ravel(), self.segments)
        at = np.bincount(self.before.ravel(), residual.ravel(), self.segments)
        beyond = at.sum() - at.cumsum()
        centring = at.sum() * (np.arange(self.segments) < self.middle)
        rises = coef[: self.segments]
        pull = np.r_[self.precision @ rises, offsets / self.offset_std**2]
        gradient = np.r_[self.sign * (within + beyond - centring), residual.sum(0)]
        return loss + coef @ pull / 2, gradient + pull
