"""How far rows that were held out bear out a change to a blend of numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consensa._utils.order import winsorize
from consensa.losses import Loss
from consensa.methods.examples import folds

FOLDS = 16  # enough to measure how much a gain differs from one stretch of rows to the next
# Errors drift if their sums over folds have this many times the variance that independent rows
# would give. Chance does that once in ten thousand times.
DRIFT = 3.0
NEIGHBOURS_ALIKE = 4.0  # standard errors of an autocorrelation
LASTING = 0.2  # of the deviation that neighbours share, which is taken to last for a season
RECENCY = 8.0  # where errors drift, the last row counts this many times as much as the first
CHANCE = 2.0  # standard errors by which a gain may be smaller than it seems
RAW_CHANCE = 1.25  # for a loss in raw units, so that a single giant row, which gives 1, is no veto
FEW_ROWS = 15  # with this many the allowance is doubled, since the standard error is itself unsure
RISK = 0.025  # the share of the loss that a change may add, should its gain be that much smaller
LEAST_GAIN = 0.01  # of the loss, for one blend to replace another outright
FAR_AHEAD = 2 / 3  # of the other's errors; also the share of the folds to win
LEAST_WINS = 5
SEARCH_STEPS = 4


def fold_starts(rows: int) -> np.ndarray:
    return np.flatnonzero(np.diff(folds(rows, FOLDS), prepend=-1))


def drifts(errors: np.ndarray) -> bool:
    """Whether errors, (..., rows), keep to one side for long stretches of rows."""
    centred = winsorize(errors)
    centred = centred - centred.mean(-1, keepdims=True)
    sums = np.add.reduceat(centred, fold_starts(errors.shape[-1]), axis=-1)
    return bool(np.square(sums).sum() > DRIFT * np.square(centred).sum())


@dataclass
class Holdout:
    """Labelled rows in folds of neighbours. Each prediction that it is shown must come from a fit
    without that row's fold."""

    target: np.ndarray
    weight: np.ndarray
    scale: np.ndarray  # how large errors are on each row
    loss: Loss
    drifting: bool

    @classmethod
    def of(
        cls, target: np.ndarray, weight: np.ndarray, scale: np.ndarray, loss: Loss, drifting: bool
    ) -> "Holdout":
        if drifting:
            recency = RECENCY ** (np.arange(len(target)) / len(target))
            weight = weight * recency / recency.mean()
        return cls(target, weight, scale, loss, drifting)

    @cached_property
    def starts(self) -> np.ndarray:
        return fold_starts(len(self.target))

    @cached_property
    def folds(self) -> list[slice]:
        return list(map(slice, self.starts, [*self.starts[1:], None]))

    def by_fold(self, values: np.ndarray) -> np.ndarray:
        """From (..., rows) to (folds, ...)."""
        return np.add.reduceat(values, self.starts, axis=-1).T

    def training_sums(self, values: np.ndarray) -> np.ndarray:
        return leave_out(self.by_fold(values))

    def apply(self, coef: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Each row's features times the coefficients that were fitted without its fold."""
        parts = [own @ features[:, rows] for own, rows in zip(coef, self.folds, strict=False)]
        return np.concatenate(parts)

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's loss at its own size."""
        return self.weight * self.loss.of_residual((self.target - predicted) / self.scale)

    def loses_raw(
        self, predicted: np.ndarray, other: np.ndarray, chance: float = RAW_CHANCE
    ) -> bool:
        """Whether the first has more loss than the other in raw units, where the largest rows
        decide. Their noise is allowed for, by `chance` standard errors."""
        first, second = (self.loss.of_residual(self.target - each) for each in (predicted, other))
        excess = self.by_fold(self.weight * (first - second))
        return bool(excess.sum() > chance * _standard_error(excess))

    def prefers(self, predicted: np.ndarray, other: np.ndarray, riskier: bool = False) -> bool:
        """Whether the first is better by enough to replace the other outright. If it is `riskier`,
        or errors drift, the gain must also exceed its standard error."""
        losses = self.losses(other)
        gains = self.by_fold(losses - self.losses(predicted))
        least = max(LEAST_GAIN, 2 / len(losses)) * losses.sum()  # never less than two rows' loss
        if (riskier or self.drifting) and not self.loses_raw(other, predicted, CHANCE):
            least = max(least, _standard_error(gains))
        return gains.sum() > least and not self.loses_raw(predicted, other)

    def far_ahead(self, predicted: np.ndarray, other: np.ndarray) -> bool:
        """Whether the first has much smaller errors, and not by chance. A few rows can show that,
        though they are too few for `earned` to rule out a loss."""
        own = self.by_fold(self.losses(predicted))
        others = self.by_fold(self.losses(other))
        wins = np.count_nonzero(own < others)
        if wins < LEAST_WINS or own.sum() >= FAR_AHEAD**self.loss.degree * others.sum():
            return False
        mostly = wins >= FAR_AHEAD * len(own)
        clearly = (others - own).sum() > CHANCE * _standard_error(others - own)
        return (mostly or clearly) and not self.loses_raw(predicted, other)

    def earned(self, predicted: np.ndarray, change: np.ndarray, caution: float) -> float:
        """The share of a change to make, from 0 to 1.

        It is the share with the lowest held-out loss, or less if that could add more than `RISK`
        to the loss on new rows. Where errors drift, new rows are like one more fold, and not like
        the average of all. The gain may then also fall short by `caution` times the standard
        deviation between folds.
        """
        residual = (self.target - predicted) / self.scale
        step = change / self.scale
        pull = self.weight * step
        descent = self.loss.descent(residual)
        total = self.weight @ (residual * descent)
        gain = pull @ descent
        if len(self.folds) < 2 or not gain > 1e-9 * total:
            return 0.0
        share = _root(lambda t: pull @ self.loss.descent(residual - t * step), gain)
        descent = self.loss.descent(residual - share * step)
        curvature = max((gain - pull @ descent) / share, 1e-9 * gain)
        surely = gain - self._shortfall(step, descent, caution)
        # To second order, a share t adds t * (t * curvature - 2 * surely) to the total at worst.
        share = min(share, (surely + np.sqrt(surely**2 + curvature * RISK * total)) / curvature)
        for _ in range(SEARCH_STEPS):
            if not self.loses_raw(predicted + share * change, predicted):
                return float(share)
            share /= 2
        return 0.0

    def _shortfall(self, step: np.ndarray, descent: np.ndarray, caution: float) -> float:
        """By how much the summed slope of the loss along a step may be off."""
        pull = self.weight * step
        leverage = pull * step / (pull @ step)
        slopes = pull * descent
        slopes -= leverage * slopes.sum()
        # The jackknife, so that a gain which rests on a single fold is not taken for a sure one.
        sums = self.by_fold(slopes) / np.maximum(1 - self.by_fold(leverage), 1e-6)
        between = sums @ sums
        within = max(slopes @ slopes, np.mean(descent**2) * (pull @ pull))
        shortfall = CHANCE * (1 + FEW_ROWS / len(step)) * np.sqrt(max(between, within))
        if self.drifting or np.square(self.by_fold(slopes)).sum() > DRIFT * within:
            shortfall = max(shortfall, caution * np.sqrt(len(sums) * between))
        # Rows that are sorted by series hold every season in each fold. Drift then shows only in
        # how alike neighbours are.
        lagged = slopes[1:] @ slopes[:-1]
        if lagged > NEIGHBOURS_ALIKE * (slopes @ slopes) / np.sqrt(len(slopes)):
            shortfall = max(shortfall, caution * LASTING * np.sqrt(len(slopes) * lagged))
        return float(shortfall)


def leave_out(sums: np.ndarray) -> np.ndarray:
    """From a sum over each fold, that over all the other folds; and last, that over all folds."""
    total = sums.sum(0, keepdims=True)
    return np.concatenate([total - sums, total])


def _standard_error(by_fold: np.ndarray) -> float:
    """Of the sum over the folds."""
    return float(np.sqrt(len(by_fold)) * by_fold.std())


def _root(slope: Callable[[float], float], at_zero: float) -> float:
    """Where a falling function that starts above zero reaches it, by false position; at most 1."""
    low, at_low = 0.0, at_zero
    high, at_high = 1.0, slope(1.0)
    share = 1.0
    for _ in range(SEARCH_STEPS if at_high < 0 else 0):
        share = low + (high - low) * at_low / (at_low - at_high)
        found = slope(share)
        if abs(found) < 1e-6 * at_zero:
            break
        if found > 0:
            low, at_low = share, found
        else:
            high, at_high = share, found
    return share
