"""Methods whose weights come with a curvature, from which subsets and learning both follow."""

import copy

import numpy as np

from consensa.methods.base import Method
from consensa.methods.examples import Batch
from consensa.methods.solvers.filters import STRIDE
from consensa.methods.solvers.subsets import group_rows
from consensa.methods.solvers.tracker import Tracker, leading_directions

# With more members the tracker keeps no full covariance, whose time grows as their square.
MOST_COVARYING = 100
# Rows are learnt in parts of this many features, which stay in the processor's cache.
LEARNT_VALUES = 100_000
# Subsets are solved in groups whose matrices hold this many values, which bounds the memory.
SOLVED_VALUES = 2_000_000


class Quadratic(Method):
    """Scores are (nearly) linear in `coef_`, and the loss near it is quadratic with `hessian_`.

    Without some members, the best coefficients are those that lie closest to `coef_` in the
    curvature's metric and are zero for these members: one linear solve, and no rows. With `L` the
    coefficients that are lost and `C` the inverse of the Hessian, they are::

        coef - C[:, L] @ inv(C[L, L]) @ coef[L]

    That is the step of Hassibi and Stork, "Second order derivatives for network pruning".
    """

    linear: bool = True  # whether `_observe` gives the same for any coefficients

    coef_: np.ndarray
    owner_: np.ndarray  # the member that each coefficient belongs to, or -1
    hessian_: np.ndarray
    prior_: np.ndarray  # covariance before any labels, and the shape of drift
    uncertainty_: np.ndarray  # covariance after the fit
    variance_: float = 1.0  # of a residual in the scores' units, for numbers
    tracker_: Tracker | None = None

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        return self._restrict(np.tile(self.coef_, (len(subsets), 1)), subsets)

    def _restrict(self, coef: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        kept = self._kept(subsets)
        counts, size = kept.sum(1), kept.shape[1]
        for count in np.unique(counts[counts < size]):
            alike = np.flatnonzero(counts == count)
            # Either side of the split gives the same answer, so solve on the smaller.
            few_kept, side = count < size / 2, min(count, size - count)
            for rows in np.array_split(alike, 1 + len(alike) * side * size // SOLVED_VALUES):
                places = (kept[rows] == few_kept).nonzero()[1].reshape(len(rows), side)
                matrix = self.hessian_ if few_kept else self.inverse_
                square = matrix[places[:, :, None], places[:, None]]
                if few_kept:
                    projected = matrix[places] @ coef[rows, :, None]
                    coef[rows[:, None], places] = np.linalg.solve(square, projected)[..., 0]
                else:
                    step = np.linalg.solve(square, coef[rows[:, None], places, None])
                    coef[rows] -= (step.swapaxes(1, 2) @ matrix[places])[:, 0]
        return coef * kept

    def _kept(self, subsets: np.ndarray) -> np.ndarray:
        return subsets[:, self.owner_] | (self.owner_ < 0)

    def set_hessian(self, hessian: np.ndarray) -> None:
        # The small ridge keeps copies of one member solvable.
        self.hessian_ = hessian + np.diag(1e-12 * hessian.diagonal() + 1e-12)
        self.inverse_ = np.linalg.inv(self.hessian_)

    def learn(self, batch: Batch) -> None:
        tracker = self._own_tracker()
        most = max(LEARNT_VALUES // (len(self.coef_) * batch.block.shape[1]), STRIDE)
        start = 0
        while start < len(batch.target):
            rows = slice(start, start + (most if self.linear else STRIDE - tracker.rows % STRIDE))
            part = batch.take(rows)
            self._review(part, tracker.update(*self._observe(part, tracker.anchor), part.weight))
            start = rows.stop
        self.adopt(tracker.estimate())

    def forget(self, member: int) -> None:
        self._own_tracker().loosen(self.owner_ == member)

    def _own_tracker(self) -> Tracker:
        if self.tracker_ is not None:
            self.tracker_ = copy.copy(self.tracker_)
            return self.tracker_
        many = len(self.weights_) > MOST_COVARYING
        directions = leading_directions(self.hessian_) if many else None
        beliefs = self.coef_, self.uncertainty_, self.prior_
        self.tracker_ = Tracker(*beliefs, self.variance_, directions)
        return self.tracker_

    def _stand_in(self, features: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Give absent members the features that `solve` implies, so all weights can be learnt."""
        if used.all():
            return features
        features = features.astype(np.float64)
        if self.tracker_ is not None and self.tracker_.directions is not None:
            return _along(self.tracker_.directions, features, self._kept(used.T))
        first, which = group_rows(np.ascontiguousarray(used))
        for subset, kept in enumerate(self._kept(used.T[first])):
            rows, lost = np.flatnonzero(which == subset), np.flatnonzero(~kept)
            given = features[..., rows]
            given[lost] = 0
            # As in `_restrict`, solve on the smaller side.
            if len(lost) < len(kept) / 2:
                known = -np.tensordot(self.inverse_[lost], given, 1)
                square = self.inverse_[np.ix_(lost, lost)]
                found = np.linalg.solve(square, known.reshape(len(lost), given[0].size))
            else:
                square = self.hessian_[np.ix_(kept, kept)]
                found = np.linalg.solve(square, given[kept].reshape(len(square), -1))
                found = self.hessian_[np.ix_(lost, kept)] @ found
            given[lost] = found.reshape(len(lost), *given.shape[1:])
            features[..., rows] = given
        return features

    def _observe(self, batch: Batch, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The features, offset and target for the tracker."""
        return *self._linearise(batch.block, batch.used, coef), batch.target

    def _review(self, batch: Batch, results: np.ndarray) -> None:
        """Hear how the model did on these rows, as `Tracker.update` says."""

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features (coefficients, classes, rows) and an offset that give the scores near `coef`."""
        raise NotImplementedError

    def adopt(self, coef: np.ndarray) -> None:
        """Take new coefficients, and update what is derived from them."""
        raise NotImplementedError


def _along(directions: np.ndarray, features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Fill in features by least squares along a few directions, in time that follows their number.
    `kept` is (rows, coefficients)."""
    count = len(directions)
    products = (directions[:, None] * directions).reshape(count**2, -1)
    squares = (kept @ products.T).reshape(-1, count, count) + 1e-3 * np.eye(count)
    given = np.where(kept[:, None], features.T, 0)
    along = np.linalg.solve(squares, (given @ directions.T).swapaxes(1, 2))
    return np.where(kept[:, None], given, along.swapaxes(1, 2) @ directions).T
