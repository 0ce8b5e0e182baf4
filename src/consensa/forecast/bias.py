"""The blend's recent bias: over all rows, then within groups, horizons and series."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consensa.forecast.holdout import Holdout
from consensa.forecast.table import SERIES, Forecasts, Groups, Lookup, ratio
from consensa.forecast.trial import CERTAIN, SURE, Lesson, Trial

PRIOR_FACTORS = (1.0, 4.0)  # times the prior that the data suggest
LEAST_PRIOR = 0.01  # in blocks
PRECISION_PRIOR = 100  # rows of usual errors, so that small blocks all count alike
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

    def steps(self, trial: Trial, feature: np.ndarray) -> np.ndarray:
        """What the slopes add on the trial's rows."""
        return self.at(trial.fold, trial.rows) * feature[trial.rows]

    def kept(self, by: str) -> Lookup:
        return Lookup(by, self.groups.labels, self.table[-1].copy())


def shrunk_slopes(
    holdout: Holdout, groups: Groups, feature: np.ndarray, residual: np.ndarray
) -> Iterator[Slopes]:
    """Least squares of a residual on one feature in each group, for each fade and prior."""
    count = len(groups.labels)
    precision = _precision(holdout, residual)[:, None]
    products = precision * holdout.sums(groups.codes, count, feature * residual)
    squares = precision * holdout.sums(groups.codes, count, feature * feature)
    one_block = ratio(squares.sum(0), np.count_nonzero(squares, axis=0))
    prior = _prior(ratio(products, np.sqrt(one_block)), ratio(squares, one_block))
    for fade in holdout.fades if np.isfinite(prior) else ():
        top = holdout.learnt(products, fade)
        bottom = holdout.learnt(squares, fade)
        # A faded mean is less noisy than the sum of its weights suggests, by Kish's formula.
        shrinkage = prior * one_block * ratio(holdout.learnt(squares, fade**2), bottom)
        for factor in PRIOR_FACTORS:
            yield Slopes(groups, ratio(top, bottom + factor * shrinkage))


def _precision(holdout: Holdout, residual: np.ndarray) -> np.ndarray:
    """For each block. A day of storms says less about a lasting bias than a calm one."""
    squares = np.bincount(holdout.block, residual**2, holdout.count)
    rows = np.bincount(holdout.block, minlength=holdout.count)
    usual = squares.sum() / len(residual)
    return ratio(usual * (rows + PRECISION_PRIOR), squares + usual * PRECISION_PRIOR)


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
    residual = scaled_residual(lesson, point)
    for by in lesson.forecasts.groupings():
        groups = lesson.forecasts.grouped(by)
        trial = lesson.point_trial(common=by != SERIES)
        sureness = CERTAIN if trial.serial and by != SERIES else SURE
        present = point[trial.rows]
        found = []
        for relative in (False, True):
            unit = point if relative else np.ones(len(point))
            slopes = shrunk_slopes(lesson.holdout, groups, ratio(unit, lesson.size), residual)
            tried = ((each, present + each.steps(trial, unit)) for each in slopes)
            if chosen := trial.choose_if_promising(present, tried, sureness):
                found.append(((chosen, relative), present + chosen.steps(trial, unit)))
        if best := trial.choose_or_first(present, found, sureness):
            chosen, relative = best
            biases.append(Bias(chosen.kept(by), relative))
            point = point + chosen.at(lesson.holdout.fold) * (point if relative else 1)
            residual = scaled_residual(lesson, point)
    return tuple(biases), point
