"""The log-odds that a member's scores stand for: a monotone curve, and an offset for each class.

The curve's prior is near a straight line in the score, as in Platt scaling, or in its rank. The
rows bend it only as far as they bear out. Its coefficients are its rises from knot to knot.
"""

from statistics import NormalDist

import numpy as np

from consensa.panel.calibration import Scores
from consensa.panel.curves import KNOTS

# Prior standard deviations in log-odds. A slope is for one standard deviation of the scores.
SLOPE_STD = 5.0
BEND_STD = 0.7
BASE_RATE_STD = 5.0  # the one offset of two classes
OFFSET_STD = 1.0
LEAST_SLOPE = 1e-3  # so that no two scores become equal
MOST_OFFSETS = 100  # with more classes, too few rows stand behind each
SAMPLE_SCORES = 15_000  # more would hardly move so few coefficients
NEWTON_STEPS = 30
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
    problem = _Problem(places, hot, _direction(places, hot, weight), prior @ prior.T)
    coef, free = problem.solve(weight, least=LEAST_SLOPE * in_rank)
    span = knots[-1] - knots[0] or np.inf
    limits = np.array([knots[0] - span, knots[-1] + span])
    curves = []
    for subset in subsets:
        own = coef if subset.all() else coef - problem.step(coef, weight * subset[rows], free)
        curve, offsets = problem.unpack(own)
        offsets = np.r_[np.zeros(width - len(offsets)), offsets]
        curves.append(Scores(knots, curve[of_knot], offsets, limits))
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


class _Problem:
    """Logistic regression on ramps, each of which climbs from one knot to the next."""

    def __init__(
        self, places: np.ndarray, hot: np.ndarray, sign: int, covariance: np.ndarray
    ) -> None:
        self.rises = len(covariance)
        self.hot = hot
        self.binary = hot.shape[1] == 1
        self.offsets = hot.shape[1] if hot.shape[1] <= MOST_OFFSETS else 0
        places = np.nan_to_num(places, nan=0 if sign > 0 else self.rises)  # no score is the lowest
        self.ramps = self._ramps(places, sign)  # (rows, classes, rises)
        self.at_knots = self._ramps(np.arange(self.rises + 1.0), sign)
        offset_std = BASE_RATE_STD if self.binary else OFFSET_STD
        self.precision = np.eye(self.rises + self.offsets) / offset_std**2
        self.precision[: self.rises, : self.rises] = np.linalg.inv(covariance)

    def _ramps(self, places: np.ndarray, sign: int) -> np.ndarray:
        """They add up to 0 at the middle knot."""
        starts = np.arange(self.rises)
        return sign * (np.clip(places[..., None] - starts, 0, 1) - (starts < self.rises // 2))

    def unpack(self, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The curve at its knots, and the offsets."""
        return self.at_knots @ coef[: self.rises], coef[self.rises :]

    def solve(self, weight: np.ndarray, least: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients with no rise below `least`, and which of them are not held there."""
        bounds = np.r_[least, np.full(self.offsets, -np.inf)]
        coef = np.r_[least, np.zeros(self.offsets)]
        for _ in range(NEWTON_STEPS):
            step = _bounded_step(*self._derivatives(coef, weight), room=coef - bounds)
            size = np.abs(step).max(initial=0)
            coef = np.maximum(coef - step / max(size / 2, 1), bounds)  # a long step may overshoot
            if size < 0.02:
                break
        return coef, coef > bounds + 1e-9

    def step(self, coef: np.ndarray, weight: np.ndarray, free: np.ndarray) -> np.ndarray:
        gradient, hessian = self._derivatives(coef, weight)
        step = np.zeros(len(coef))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        return step

    def _derivatives(self, coef: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the Hessian of the negative log posterior."""
        flat = self.ramps.reshape(self.hot.size, self.rises)
        log_odds = (flat @ coef[: self.rises]).reshape(self.hot.shape)
        if self.offsets:
            log_odds += coef[self.rises :]
        if self.binary:
            chances = (1 + np.tanh(log_odds / 2)) / 2
        else:
            chances = np.exp(log_odds - log_odds.max(1, keepdims=True))
            chances /= chances.sum(1, keepdims=True)
        expected = weight[:, None] * chances
        residual = expected - weight[:, None] * self.hot
        gradient = np.r_[residual.ravel() @ flat, residual.sum(0)[: self.offsets]]

        # The Hessian is each row's covariance of the features under its probabilities.
        weighted = expected[..., None] * self.ramps
        cross = weighted.sum(0)[: self.offsets]
        squares = weighted.reshape(flat.shape).T @ flat
        hessian = np.block([[squares, cross.T], [cross, np.diag(expected.sum(0)[: self.offsets])]])
        means = np.hstack([(chances[:, None] @ self.ramps)[:, 0], chances[:, : self.offsets]])
        hessian -= (means.T * weight) @ means
        return gradient + self.precision @ coef, hessian + self.precision


def _bounded_step(gradient: np.ndarray, hessian: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Newton's step, to be subtracted, with each coefficient that it takes too far held back."""
    held = (room <= 1e-9) & (gradient > 0)
    while True:
        step = np.where(held, room, 0)
        free = ~held
        rest = gradient[free] - hessian[np.ix_(free, held)] @ step[held]
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], rest)
        if not (step > room).any():
            return step
        held |= step > room
