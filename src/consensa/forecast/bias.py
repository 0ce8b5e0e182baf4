"""The blend's recent bias: over all rows, then within groups, horizons and series."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consensa.forecast.holdout import Holdout
from consensa.forecast.table import SERIES, Forecasts, Groups, Lookup, ratio
from consensa.forecast.trial import CERTAIN, POINT_ROWS, SURE, Lesson, Trial

PRIOR_FACTORS = (1.0, 4.0)  # times the prior that the data suggest
LEAST_PRIOR = 0.01  # in blocks
SIGN_STEP = 1.25  # Newton's step for the median of a normal law, in mean absolute errors


@dataclass(frozen=True)
class Bias:
    amounts: Lookup
    relative: bool  # whether they are shares of the forecast

    def of(self, forecasts: Forecasts, point: np.ndarray) -> np.ndarray:
        amounts = self.amounts.of_rows(forecasts, 0.0)
        return amounts * point if self.relative else amounts


class Slopes(NamedTuple):
    """A slope for each fold and group."""

    groups: Groups
    table: np.ndarray

    def at(self, fold: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.table[fold, self.groups.codes[rows]]

    def kept(self, by: str) -> Lookup:
        return Lookup(by, self.groups.labels, self.table[-1].copy())


def shrunk_slopes(
    holdout: Holdout, groups: Groups, feature: np.ndarray, residual: np.ndarray
) -> Iterator[Slopes]:
    """Least squares of a residual on one feature in each group, for each fade and prior."""
    count = len(groups.labels)
    products = holdout.sums(groups.codes, count, feature * residual)
    squares = holdout.sums(groups.codes, count, feature * feature)
    one_block = ratio(squares.sum(0), np.count_nonzero(squares, axis=0))
    prior = _prior(ratio(products, np.sqrt(one_block)), ratio(squares, one_block))
    for fade in holdout.fades if np.isfinite(prior) else ():
        top = holdout.learnt(products, fade)
        bottom = holdout.learnt(squares, fade)
        # A faded mean is less noisy than the sum of its weights suggests, by Kish's formula.
        shrinkage = prior * one_block * ratio(holdout.learnt(squares, fade**2), bottom)
        for factor in PRIOR_FACTORS:
            yield Slopes(groups, ratio(top, bottom + factor * shrinkage))


def _prior(sums: np.ndarray, weights: np.ndarray) -> float:
    """How many blocks with no error to add to each group's: the variance between a group's blocks
    over the variance between groups, by the method of moments. Both are (blocks, groups)."""
    groups = np.count_nonzero(weights.any(0))
    freedom = np.count_nonzero(weights) - groups
    if not freedom:
        return np.inf
    if groups > 1:  # what all groups did in one block says nothing of how they differ
        sums = sums - weights * ratio(sums.sum(1), weights.sum(1))[:, None]
    explained = ratio(sums.sum(0) ** 2, weights.sum(0)).sum()
    within = max(ratio(sums**2, weights).sum() - explained, 0) / freedom
    between = (explained - groups * within) / weights.sum()
    return float(ratio(within, between, np.inf)) + LEAST_PRIOR


def scaled_residual(lesson: Lesson, point: np.ndarray) -> np.ndarray:
    """What least squares should fit to lower the loss, in units of each row's size."""
    forecasts = lesson.forecasts
    residual = forecasts.truth - point
    if lesson.degree == 1:
        usual = forecasts.series_means(np.abs(residual))[forecasts.series]
        residual = SIGN_STEP * usual * np.sign(residual)
    return ratio(residual, lesson.size)


def fit(lesson: Lesson, point: np.ndarray) -> tuple[tuple[Bias, ...], np.ndarray]:
    """The biases that held-out rows bear out, and the held-out points with them taken off."""
    biases = []
    for by in lesson.forecasts.groupings():
        trial = Trial(lesson, [lesson.point_measure()], POINT_ROWS, common=by != SERIES)
        sureness = CERTAIN if trial.serial and by != SERIES else SURE
        candidates = _candidates(lesson, trial, point, by)
        chosen = trial.choose_or_first(point[trial.rows], candidates, sureness)
        if chosen is not None:
            slopes, relative = chosen
            biases.append(Bias(slopes.kept(by), relative))
            point = point + slopes.at(lesson.holdout.fold) * (point if relative else 1)
    return tuple(biases), point


def _candidates(
    lesson: Lesson, trial: Trial, point: np.ndarray, by: str
) -> Iterator[tuple[tuple[Slopes, bool], np.ndarray]]:
    groups = lesson.forecasts.grouped(by)
    residual = scaled_residual(lesson, point)
    present = point[trial.rows]
    for relative in (False, True):
        feature = ratio(point if relative else 1, lesson.size)
        for slopes in shrunk_slopes(lesson.holdout, groups, feature, residual):
            step = slopes.at(trial.fold, trial.rows) * (present if relative else 1)
            yield (slopes, relative), present + step
