"""The blend's recent bias: over all rows, then within groups, horizons and series."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consensa.forecast.holdout import Holdout
from consensa.forecast.table import Forecasts, Groups, Lookup, ratio
from consensa.forecast.trial import SURE, Lesson, Trial

# A group's estimate is shrunk as if it also held this many blocks of rows with no error.
PRIORS = (0.25, 1.0, 4.0, 16.0)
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
    for fade in holdout.fades:
        top = holdout.learnt(products, fade)
        bottom = holdout.learnt(squares, fade)
        yield from (Slopes(groups, ratio(top, bottom + prior * one_block)) for prior in PRIORS)


def scaled_residual(lesson: Lesson, point: np.ndarray) -> np.ndarray:
    """What least squares should fit to lower the loss, in units of each row's size."""
    forecasts = lesson.forecasts
    residual = forecasts.truth - point
    if lesson.degree == 1:
        usual = forecasts.series_means(np.abs(residual))[forecasts.series]
        residual = SIGN_STEP * usual * np.sign(residual)
    return ratio(residual, lesson.size)


def fit(lesson: Lesson, trial: Trial, point: np.ndarray) -> tuple[tuple[Bias, ...], np.ndarray]:
    """The biases that held-out rows bear out, and the held-out points with them taken off."""
    biases = []
    for by in lesson.forecasts.groupings():
        chosen = trial.choose(point[trial.rows], _candidates(lesson, trial, point, by), SURE)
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
