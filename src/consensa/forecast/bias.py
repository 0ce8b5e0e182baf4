"""The blend's recent bias: over all rows, then within groups, horizons and series.

In group `g`, `truth - point = b_g * x + noise`, where `x` is 1 or the point itself. Each `b_g` is a
discounted least-squares slope, shrunk by the variance within groups over the variance between
them. That is the credibility estimate of Bühlmann and Straub, "Glaubwürdigkeit für Schadensätze".
"""

from dataclasses import dataclass

import numpy as np

from consensa.forecast.holdout import Holdout
from consensa.forecast.table import ALL, SERIES, Forecasts, Groups, Lookup, group_means, ratio
from consensa.forecast.trial import SIGNIFICANT, TrainingSet

FADE = 0.93  # A bias drifts, so a truth's weight halves in ten origins.
TWO_SIDED = 0.975  # A total may be off either way, and is tested at 5% in all.
LEAST_GAP = 0.04  # A total that is off by a smaller share may be one period's common luck.
LEAST_PRIOR = 0.01  # A prior of so many blocks keeps a slope defined where there is no noise.
PRECISION_PRIOR = 100  # So many rows of usual errors make small blocks all count alike.
SIGN_STEP = 1.25  # This is Newton's step to the median of a normal law, in mean absolute errors.


@dataclass(frozen=True)
class Bias:
    amounts: Lookup
    relative: bool  # whether they are shares of the forecast

    def of(self, forecasts: Forecasts, point: np.ndarray) -> np.ndarray:
        amounts = self.amounts.of_rows(forecasts, 0.0)
        return amounts * point if self.relative else amounts


@dataclass(frozen=True)
class Damping:
    """A slope on the forecast's swing from its recent level. Only files of release 0.2.0 hold one:
    it extrapolates the series, which does harm at a turning point."""

    series: Lookup  # the recent level of each one's forecasts, and the largest swing that counts
    slope: float

    def of(self, forecasts: Forecasts, pooled: np.ndarray) -> np.ndarray:
        level, reach = self.series.of_rows(forecasts, 0.0).T
        return self.slope * np.clip(pooled - level, -reach, reach)


def shrunk_slopes(
    holdout: Holdout, groups: Groups, feature: np.ndarray, residual: np.ndarray
) -> np.ndarray:
    """The slope of a residual on one feature, (folds, groups)."""
    count = len(groups.labels)
    precision = _precision(holdout, residual)[:, None]
    products = precision * holdout.sums(groups.codes, count, feature * residual)
    squares = precision * holdout.sums(groups.codes, count, feature * feature)
    one_block = ratio(squares.sum(0), np.count_nonzero(squares, axis=0))
    prior = _prior(ratio(products, np.sqrt(one_block)), ratio(squares, one_block))
    if np.isinf(prior):
        return np.zeros(squares.shape)
    top, bottom = holdout.learnt(products, FADE), holdout.learnt(squares, FADE)
    # A faded mean is less noisy than the sum of its weights suggests, by Kish's formula.
    return ratio(top, bottom + prior * one_block * ratio(holdout.learnt(squares, FADE**2), bottom))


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


def scaled_residual(data: TrainingSet, point: np.ndarray) -> np.ndarray:
    """What least squares should fit to lower the loss, in units of each row's size."""
    forecasts = data.forecasts
    residual = forecasts.truth - point
    if data.degree == 1:
        usual = forecasts.series_means(np.abs(residual))[forecasts.series]
        residual = SIGN_STEP * usual * np.sign(residual)
    return ratio(residual, data.size)


def fit(data: TrainingSet, point: np.ndarray) -> tuple[list[Bias], np.ndarray]:
    """The biases that held-out rows bear out, and the held-out points with them taken off.

    Members lag a wave on its way up and on its way down, so what looks like a bias reverses at the
    peak. In a wave, therefore, only how a series differs from the others of its time is learnt.
    """
    biases, holdout = [], data.holdout
    for by in data.forecasts.groupings():
        if data.wave and by != SERIES:
            continue
        groups, trial = data.forecasts.grouped(by), data.trial(common=by != SERIES)
        residual = scaled_residual(data, point)
        if data.wave:
            residual -= group_means(residual, holdout.block, holdout.count)[holdout.block]
        candidates = []
        for relative, unit in ((False, 1), (True, point)):
            slopes = shrunk_slopes(holdout, groups, ratio(unit, data.size), residual)
            moved = point + slopes[holdout.fold, groups.codes] * unit
            candidates.append(((Bias(data.kept(by, slopes), relative), moved), moved[trial.rows]))
        if chosen := trial.choose(point[trial.rows], candidates, SIGNIFICANT):
            biases.append(chosen[0])
            point = chosen[1]
    return biases, point


def fit_total(data: TrainingSet, point: np.ndarray) -> Bias | None:
    """Means must add up to the truths' total. Trimming lumpy forecasts, or judging each row at its
    own size, does not see to that. So where the held-out total is significantly off, by a share
    `d` with standard error `s`, all points move by the James-Stein share `d * (1 - s^2 / d^2)`."""
    trial = data.trial()
    if data.degree != 2 or data.wave or not trial.clusters or (data.forecasts.truth < 0).any():
        return None
    held_out = np.maximum(point[trial.rows], 0)
    gap, whole = trial.total(data.forecasts.truth[trial.rows] - held_out), trial.total(held_out)
    if whole.total <= 0 or not gap._replace(total=abs(gap.total)).is_real(TWO_SIDED):
        return None
    share = (gap.total - gap.error**2 / gap.total) / whole.total
    amounts = Lookup(ALL, np.array([ALL], object), np.array([share]))
    return Bias(amounts, relative=True) if abs(share) > LEAST_GAP else None
