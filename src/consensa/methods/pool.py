"""The model that `auto` and `consensus` share. They differ in how they fit it."""

import numpy as np

from consensa._utils.order import median
from consensa.methods import pooling
from consensa.methods.examples import Batch, Examples
from consensa.methods.solvers.quadratic import Quadratic

MOST_OFFSETS = 100  # past this many classes, too few rows stand behind each class's offset


class Pool(Quadratic):
    """For classes, where the table `T_k` corrects the confusions that are a member's own::

        softmax(b + sum_k u_k log(p_k + 0.0001) + v_k sqrt(p_k) + (s_k T_k + t_k T) @ sqrt(p_k))

    `T` is the sum of the tables, and `t` is zero until a member takes over from one that is out.

    For numbers, in standard units and with `h` the row's height::

        b + sum_k (u_k + v_k h) x_k

    Past the range seen at fitting, the result moves one for one with the members, since a fitted
    slope would carry its error ever further along a trend.

    `coef_` holds `u`, `v`, then `s`, `t` and `b` where they exist.
    """

    precision = np.float32

    centre_: float = 0.0
    unit_: float = 1.0
    range_: tuple[float, float] = (-np.inf, np.inf)  # of the rows at fitting, in standard units
    tables_: np.ndarray  # laid out for `pooling.pool`, with `T` last; empty if there are none
    mix_: np.ndarray  # how members stand in for one that is missing at fitting
    spread_: np.ndarray  # of each member's output, which turns coefficients into shares

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        weights = self.subset_weights(used)
        if block.shape[1] == 1:
            pooling.pool_numbers(block, used, *weights, self.centre_, self.unit_, *self.range_, out)
        else:
            pooling.pool(self._read(block), *weights, self.tables_, out)

    def _read(self, block: np.ndarray) -> np.ndarray:
        """The probabilities that are pooled."""
        return block

    def _lay_out(self, members: int, width: int, tables: bool = False) -> None:
        offsets = np.full(width if width <= MOST_OFFSETS else 0, -1)
        self.owner_ = np.r_[np.tile(np.arange(members), 2 + 2 * tables), offsets]
        self.tables_ = np.zeros(((members + 1) * tables, width, width + -width % 5), "f4")
        self.width_, self.mix_ = width, np.full(members, 1 / members)

    def _set_prior(self, typical: np.ndarray, freedom: np.ndarray) -> None:
        """How far coefficients may stray. `typical` weights add up to one; a member with little
        `freedom` stays at its own. The figures were chosen on held-out public data."""
        members = len(typical)
        self.prior_ = np.eye(len(self.owner_)) * (
            self.variance_ / 100 if self.width_ == 1 else 0.05
        )
        own, common = np.diag(freedom**2), np.outer(typical, typical)
        if self.width_ == 1:
            # Weight moves between members far more readily than its total changes.
            trade = np.eye(members) - typical[:, None]
            trade = trade @ own @ trade.T + 1e-9 * own
            blocks = [(trade + 0.05 * common) / 150, (trade + 1e-3 * common) / 400]
        else:
            blocks = [(own + members * common) / 30, (own + members * common) / 2.5]
            blocks += [0.3 * own + 0.1, 0.1 * own] * bool(len(self.tables_))
        for j, block in enumerate(blocks):
            self.prior_[j * members : (j + 1) * members, j * members : (j + 1) * members] = block

    def _oversize(self) -> np.ndarray:
        """How many times too wide a member's output is for the usual prior; at least 1."""
        return np.maximum(self.spread_ / (2 * median(self.spread_) + 1e-300), 1)

    def features(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        """What `u` and `v` multiply, (2, members, classes, rows)."""
        if block.shape[1] > 1:
            return pooling.pool_features(self._read(block))
        return self.number_features(block, used)[:-1].reshape(2, *block.shape)

    def number_features(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        """What all coefficients multiply, (coefficients, rows)."""
        return pooling.number_features(block, used, self.centre_, self.unit_, *self.range_)

    def _levels(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return pooling.levels(block, used, self.centre_, self.unit_, *self.range_)

    def _set_range(self, examples: Examples, coef: np.ndarray) -> None:
        """Unless members come in units of their own, or the target in other units than theirs."""
        spread = self.spread_[self.spread_ > 0]
        alike = len(spread) and spread.max() < 4 * spread.min()
        if alike and abs(coef[: len(self.mix_)].sum() - 1) < 0.25:
            sample = examples.sample(2e5).batches()
            means = np.concatenate([b.block[:, 0].sum(0) / b.used.sum(0) for b in sample])
            low, high = (np.array([means.min(), means.max()]) - self.centre_) / self.unit_
            self.range_ = float(low), float(high)

    def with_tables(self, features: np.ndarray) -> np.ndarray:
        """What all the members' coefficients multiply, (coefficients, classes, rows)."""
        if len(self.tables_):
            tables, roots = self.tables_[..., : self.width_].swapaxes(1, 2), features[1]
            features = np.concatenate([features, [tables[:-1] @ roots, tables[-1] @ roots]])
        return features.reshape(-1, *features.shape[2:])

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        _, width, rows = block.shape
        offset = self._levels(block, used)[1:] if width == 1 else np.zeros((width, rows))
        parts = [self.with_tables(self.features(block, used))]
        if self.owner_[-1] < 0:
            parts.append(np.broadcast_to(np.eye(width)[..., None], (width, width, rows)))
        return self._stand_in(np.concatenate(parts), used), offset

    def learn(self, batch: Batch) -> None:
        if self.width_ == 1:
            batch = batch._replace(target=(batch.target - self.centre_) / self.unit_)
        super().learn(batch)

    def _adopt(self, coef: np.ndarray) -> None:
        self.coef_ = coef
        parts = np.abs(self._influence(coef[:, None], 0.0)[:, 0]) + 1e-300
        self.weights_ = parts / parts.sum()

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        numbers = block.shape[1] == 1
        height = self._levels(block, used)[0] if numbers else 0.0
        return self._influence(self.row_weights(used), height)

    def _influence(self, weights: np.ndarray, height: np.ndarray | float) -> np.ndarray:
        members = len(self.mix_)
        if self.width_ > 1:  # a square root moves about an eighth as far as the logarithm does
            return (weights[:members] + weights[members : 2 * members] / 8) * self.spread_[:, None]
        # Numbers count by their weights, unless they come in plainly different units.
        units = self.spread_ / (median(self.spread_) + 1e-300)
        units = np.where((units > 0.25) & (units < 4), 1, units)
        return (weights[:members] + height * weights[members : 2 * members]) * units[:, None]
