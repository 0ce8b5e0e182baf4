"""The model of numbers that `auto` and `consensus` share. They differ in how they fit it."""

import numpy as np

from consensa._utils.order import median
from consensa.methods.examples import Batch, Examples
from consensa.methods.numbers import pooling
from consensa.methods.solvers.pool import Pool


class NumberPool(Pool):
    """In standard units, and with `h` the row's height::

        b + sum_k (u_k + v_k h) x_k

    Past the range seen at fitting, the result moves one for one with the members, since a fitted
    slope would carry its error ever further along a trend.

    `coef_` holds `u`, `v` and `b`.
    """

    centre_: float = 0.0
    unit_: float = 1.0
    range_: tuple[float, float] = (-np.inf, np.inf)  # of the rows at fitting, in standard units

    def __init__(self, members: int) -> None:
        super().__init__(members, per_member=2, offsets=1)

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        weights = self.subset_weights(used)
        pooling.pool_numbers(block, used, *weights, self.centre_, self.unit_, *self.range_, out)

    def set_prior(self, typical: np.ndarray, freedom: np.ndarray) -> None:
        """The figures were chosen on held-out public data."""
        own = np.diag(freedom**2)
        common = np.outer(typical, typical)
        # Weight moves between members far more readily than its total changes.
        trade = np.eye(len(typical)) - typical[:, None]
        trade = trade @ own @ trade.T + 1e-9 * own
        blocks = [(trade + 0.05 * common) / 150, (trade + 1e-3 * common) / 400]
        self.lay_prior(blocks, self.variance_ / 100)

    def set_range(self, examples: Examples, coef: np.ndarray) -> None:
        """Unless members come in units of their own, or the target in other units than theirs."""
        spread = self.spread_[self.spread_ > 0]
        alike = len(spread) and spread.max() < 4 * spread.min()
        if alike and abs(coef[: len(self.mix_)].sum() - 1) < 0.25:
            sample = examples.sample(2e5).batches()
            means = np.concatenate([b.block[:, 0].sum(0) / b.used.sum(0) for b in sample])
            low, high = (np.array([means.min(), means.max()]) - self.centre_) / self.unit_
            self.range_ = float(low), float(high)

    def features(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        """What the coefficients multiply, (coefficients, rows)."""
        return pooling.number_features(block, used, self.centre_, self.unit_, *self.range_)

    def learn(self, batch: Batch) -> None:
        super().learn(batch._replace(target=(batch.target - self.centre_) / self.unit_))

    def _levels(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return pooling.levels(block, used, self.centre_, self.unit_, *self.range_)

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        features = self.features(block, used)[:, None]
        return self._stand_in(features, used), self._levels(block, used)[1:]

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return self._influence(self.row_weights(used), self._levels(block, used)[0])

    def _influence(self, weights: np.ndarray, height: np.ndarray | float = 0.0) -> np.ndarray:
        members = len(self.mix_)
        # Numbers count by their weights, unless they come in plainly different units.
        units = self.spread_ / (median(self.spread_) + 1e-300)
        units = np.where((units > 0.25) & (units < 4), 1, units)
        return (weights[:members] + height * weights[members : 2 * members]) * units[:, None]
