"""How far rows that were held out bear out a change to a blend of numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consensa._utils.order import winsorize
from consensa.losses import Loss
from consensa.stats import folds
from consensa.stats.gain import Gain

# Fits from sums are cheap, and this many folds show how much a gain varies along the rows.
STRETCHES = 16
# Errors drift if their sums over folds have this many times the variance that independent rows
# would give. Chance does that once in ten thousand times.
DRIFT = 3.0
# Where errors drift, the last row counts this many times as much as the first.
RECENCY = 8.0
# A gain may be smaller than it seems by this many standard errors.
STANDARD_ERRORS = 2.0
# With this many rows that allowance is doubled, since the standard error is itself unsure.
FEW_ROWS = 15
# A change may add this share of the loss, should its gain fall short by the whole allowance.
RISK = 0.025
# One blend replaces another outright only for this share of the loss. Less is usually noise.
LEAST_GAIN = 0.01
# A blend is far ahead with this share of the other's errors, if it also wins that share of folds.
FAR_AHEAD = 2 / 3
# Five wins in five folds happen by chance once in 32 times, and fewer would show nothing.
LEAST_WINS = 5
# False position is exact for a squared error in one step, and close for other losses in four.
SEARCH_STEPS = 4


def drifts(errors: np.ndarray) -> bool:
    """Whether errors, (..., rows), keep to one side for long stretches, by a variance ratio."""
    centred = winsorize(errors)
    centred = centred - centred.mean(-1, keepdims=True)
    sums = np.add.reduceat(centred, folds.starts(errors.shape[-1], STRETCHES), axis=-1)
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
        return folds.starts(len(self.target), STRETCHES)

    @cached_property
    def folds(self) -> list[slice]:
        return list(map(slice, self.starts, [*self.starts[1:], None]))

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.diff(self.starts, append=len(self.target))

    def by_fold(self, values: np.ndarray) -> np.ndarray:
        """Sums, from (..., rows) to (folds, ...)."""
        return np.add.reduceat(values, self.starts, axis=-1).T

    def training_sums(self, values: np.ndarray) -> np.ndarray:
        """The sums without each fold, and last over all rows."""
        return folds.leave_out(self.by_fold(values))

    def apply(self, coef: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Each row's features times the coefficients that were fitted without its fold."""
        return np.einsum("cr,cr->r", coef[:-1].T.repeat(self._lengths, axis=1), features)

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's loss at its own size."""
        return self.weight * self.loss.of_residual((self.target - predicted) / self.scale)

    def prefers(self, predicted: np.ndarray, other: np.ndarray, riskier: bool = False) -> bool:
        """Whether the first is better by enough to replace the other outright. If it is `riskier`,
        or errors drift, the gain must also exceed its standard error."""
        losses = self.losses(other)
        gains = self.by_fold(losses - self.losses(predicted))
        least = max(LEAST_GAIN, 2 / len(losses)) * losses.sum()  # never less than two rows' loss
        return gains.sum() > least and Gain.of(gains).exceeds(int(riskier or self.drifting))

    def far_ahead(self, predicted: np.ndarray, other: np.ndarray) -> bool:
        """Whether the first has much smaller errors, and not by chance. A few rows can show that,
        though they are too few for `safe_share` to rule out a loss."""
        own = self.by_fold(self.losses(predicted))
        others = self.by_fold(self.losses(other))
        wins = np.count_nonzero(own < others)
        if wins < LEAST_WINS or own.sum() >= FAR_AHEAD**self.loss.degree * others.sum():
            return False
        mostly = bool(wins >= FAR_AHEAD * len(own))
        return mostly or Gain.of(others - own).exceeds(STANDARD_ERRORS)

    def safe_share(self, predicted: np.ndarray, change: np.ndarray, caution: float) -> float:
        """The share of a change to make, from 0 to 1.

        To second order, a share `t` changes the total loss by::

            t * (t * curvature - 2 * slope)

        The result minimises that. It is less if, with the slope at its lower confidence limit, the
        change would add more than `RISK` to the loss. Where errors drift, new rows are like one
        more fold, and not like the average of all. The slope may then also fall short by `caution`
        times its standard deviation between folds.
        """
        residual = (self.target - predicted) / self.scale
        step = change / self.scale
        weighted = self.weight * step
        descent = self.loss.descent(residual)
        total = self.weight @ (residual * descent)
        slope = weighted @ descent
        if len(self.starts) < 2 or not slope > 1e-9 * total:
            return 0.0
        best = _root(lambda t: weighted @ self.loss.descent(residual - t * step), slope)
        descent = self.loss.descent(residual - best * step)
        curvature = max((slope - weighted @ descent) / best, 1e-9 * slope)
        lower = slope - self._shortfall(step, descent, caution)
        return float(min(best, (lower + np.sqrt(lower**2 + curvature * RISK * total)) / curvature))

    def _shortfall(self, step: np.ndarray, descent: np.ndarray, caution: float) -> float:
        """By how much the summed slope of the loss along a step may be off.

        Its variance is the larger of that for independent rows and the cluster jackknife's
        (MacKinnon, Nielsen and Webb, "Fast and reliable jackknife and bootstrap methods for
        cluster-robust inference"). Unlike `Gain`, the jackknife is not fooled by a change that
        acts on a single fold.
        """
        weighted = self.weight * step
        leverage = weighted * step / (weighted @ step)
        slopes = weighted * descent
        slopes -= leverage * slopes.sum()
        sums = self.by_fold(slopes)
        jackknifed = sums / np.maximum(1 - self.by_fold(leverage), 1e-6)
        between = jackknifed @ jackknifed
        within = max(slopes @ slopes, descent @ descent / len(step) * (weighted @ weighted))
        shortfall = STANDARD_ERRORS * (1 + FEW_ROWS / len(step)) * np.sqrt(max(between, within))
        if self.drifting or sums @ sums > DRIFT * within:
            shortfall = max(shortfall, caution * np.sqrt(len(sums) * between))
        return float(shortfall)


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
