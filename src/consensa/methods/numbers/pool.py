"""The model of numbers that `auto` and `consensus` share. They differ in how they fit it."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median
from consensa.losses import Loss
from consensa.methods.examples import Batch, fill_gaps
from consensa.methods.numbers import pooling
from consensa.methods.numbers.bounds import Bounds
from consensa.methods.numbers.units import Units, align
from consensa.methods.ranks import clipped, medians
from consensa.methods.solvers.pool import Pool
from consensa.stats.sizes import Sizes

# These set the prior variance of the coefficients, and were chosen on held-out public data. A
# weight is within about 0.08 of its typical value, and its slope in the height within 0.05 of zero.
WEIGHT_VARIANCE, SLOPE_VARIANCE = 1 / 150, 1 / 400
# Weight moves between members far more readily than its total changes, so the totals of the weights
# and of the slopes get these shares of those variances.
TOTAL_WEIGHT_SHARE, TOTAL_SLOPE_SHARE = 0.05, 1e-3
# The offset is within a tenth of an error of zero, so it gets this share of an error's variance.
OFFSET_SHARE = 0.01
# Files of the first release have no conversions. There, a member whose spread is this many times
# off the median member's is in other units, and its coefficient is no measure of its share.
OTHER_UNITS = 4.0


def row_sizes(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The median magnitude of each row's answers, so that a wild one does not excuse itself."""
    return medians(np.abs(block), used)[0]


class Frame(NamedTuple):
    """Where the rows lay at fitting, by the mean of their answers."""

    centre: float = 0.0
    unit: float = 1.0
    low: float = -np.inf  # this and `high` are in standard units
    high: float = np.inf
    smallest: float = 0.0  # the magnitude below which rows were too few to learn an offset for

    def as_floats(self) -> tuple[float, ...]:
        return tuple(map(float, self))

    def levels(self, block: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's height, the origin that its answers are measured from, and the share of the
        offset that it gets."""
        return pooling.levels(block, used, self.as_floats(), 0, used.shape[1])

    def features(
        self, block: np.ndarray, used: np.ndarray, mix: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the coefficients multiply, (coefficients, rows), and each row's origin. The others'
        average by `mix` stands in for a missing answer."""
        height, origin, reach = self.levels(block, used)
        members = len(block)
        features = np.empty((2 * members + 1, len(origin)))
        answers = fill_gaps(block, used, mix)[:, 0]
        np.multiply(answers - origin, 1 / self.unit, out=features[:members])
        np.multiply(features[:members], height, out=features[members:-1])
        features[-1] = reach
        return features, origin


class NumberPool(Pool):
    """In standard units, and with `h` the row's height, its mean answer cut off at 2 and -2::

        b + sum_k (u_k + v_k h) x_k

    So weights may differ between high and low values, as in Sill et al., "Feature-weighted linear
    stacking". The answers `x` are first put in common units, taken to the scale of the loss, and
    clipped to within `clip_` median deviations of their median. So equal weights give the mean
    without clipping, and the median with a `clip_` of 0.

    Past the range seen at fitting, the result moves one for one with the members, since a fitted
    slope would carry its error ever further along a trend. Towards zero, what the slope and the
    offset add shrinks with the row.

    `coef_` holds `u`, `v` and `b`.
    """

    loss_ = Loss()
    units_: Units | None = None
    clip_ = np.inf
    frame_ = Frame()
    sizes_ = Sizes()
    margin_ = 0.0  # added, times the size of the row's errors; it serves quantiles
    bounds_ = Bounds()
    step_size_ = 1.0  # of the loss, in standard units
    # Whether an absent member's weight is shared out by `mix_`, and not by the members' covariance.
    pro_rata_ = False

    def __init__(self, members: int) -> None:
        super().__init__(members, per_member=2, offsets=1)

    def prepare(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return clipped(align(block, used, self.units_, self.loss_), used, self.clip_)

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        prepared = self.prepare(block, used)
        frame = self.recall("frame", self.frame_.as_floats)
        pooling.pool_numbers(prepared, used, *self.subset_weights(used), frame, out)
        if self.margin_:
            reach = self.frame_.levels(prepared, used)[2]
            out[:, 0] += self.margin_ * reach * self.sizes_.of(row_sizes(prepared, used))
        if self.loss_.logarithmic:
            out[:] = self.loss_.restore(np.maximum(out, 0))
        if self.bounds_.crossed(out):
            lowest = np.where(used, block[:, 0], np.inf).min(0)
            out[:, 0] = self.bounds_.clip(out[:, 0], lowest)

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        if not self.pro_rata_:
            return super().solve(subsets)
        heirs = subsets * self.mix_
        heirs /= heirs.sum(1, keepdims=True)
        own = [
            np.where(subsets, part, 0) + np.where(subsets, 0, part).sum(1, keepdims=True) * heirs
            for part in np.split(self.coef_[:-1], 2)
        ]
        return np.hstack([*own, np.full((len(subsets), 1), self.coef_[-1])])

    @property
    def linear(self) -> bool:  # type: ignore[override]
        return self.loss_.level is None

    def learn(self, batch: Batch) -> None:
        self.loss_.check(batch.target)
        self.bounds_ = self.bounds_.after(batch.target)
        super().learn(batch)

    def _observe(self, batch: Batch, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        block = self.prepare(batch.block, batch.used)
        features, origin = self.frame_.features(block, batch.used, self.mix_)
        if not self.pro_rata_:
            features = self._stand_in(features[:, None], batch.used)[:, 0]
        target = (self.loss_.transform(batch.target) - origin) / self.frame_.unit
        if self.sizes_.power:
            scale = self.sizes_.of(row_sizes(block, batch.used))
            features /= scale
            target = target / scale - self.margin_ / self.frame_.unit
        if not self.linear:
            fitted = coef @ features
            target = fitted + self.step_size_ * self.loss_.descent(target - fitted)
        return features[:, None], np.zeros((1, len(target))), target

    def describe(self, blend: str) -> str:
        """`blend`, and what is done to the answers before it, in words."""
        if self.clip_ == 0:
            blend = "the median"
        elif self.clip_ < np.inf:
            blend += ", on answers clipped towards their median"
        if self.units_ is not None:
            count = np.count_nonzero((self.units_.scales != 1) | (self.units_.shifts != 0))
            blend += f", with {count} of the members converted to common units"
        return blend

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        height = self.frame_.levels(self.prepare(block, used), used)[0]
        return self._influence(self.row_weights(used), height)

    def _influence(self, weights: np.ndarray, height: np.ndarray | float = 0.0) -> np.ndarray:
        members = len(self.mix_)
        units = self.spread_ / (median(self.spread_) + 1e-300)
        units = np.where((units > 1 / OTHER_UNITS) & (units < OTHER_UNITS), 1, units)
        return (weights[:members] + height * weights[members : 2 * members]) * units[:, None]


def prior(typical: np.ndarray, variance: float) -> np.ndarray:
    """The covariance of the coefficients, around `typical` weights that add up to one, where a
    residual has this variance."""
    members = len(typical)
    common = np.outer(typical, typical)
    trade = np.eye(members) * (1 + 1e-9) - typical - typical[:, None] + members * common
    covariance = np.zeros((2 * members + 1, 2 * members + 1))
    covariance[:members, :members] = (trade + TOTAL_WEIGHT_SHARE * common) * WEIGHT_VARIANCE
    covariance[members:-1, members:-1] = (trade + TOTAL_SLOPE_SHARE * common) * SLOPE_VARIANCE
    covariance[-1, -1] = variance * OFFSET_SHARE
    return covariance
