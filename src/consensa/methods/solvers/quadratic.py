"""Methods whose weights come with a curvature, from which subsets and learning both follow."""

import copy

import numpy as np

from consensa.methods.base import Method
from consensa.methods.examples import Batch
from consensa.methods.solvers.tracker import STRIDE, Tracker


class Quadratic(Method):
    """Scores are (nearly) linear in `coef_`, and the loss near it is quadratic with `hessian_`.

    Without some members, the best coefficients are those that lie closest to `coef_` in the
    curvature's metric and are zero for these members: one linear solve, and no rows.
    """

    coef_: np.ndarray
    owner_: np.ndarray  # the member that each coefficient belongs to, or -1
    hessian_: np.ndarray
    prior_: np.ndarray  # covariance before any labels, and the shape of drift
    uncertainty_: np.ndarray  # covariance after the fit
    variance_: float = 1.0  # of a residual in the scores' units, for numbers
    worth_: float = 1.0  # of a row, beside an independent one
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
            for rows in np.array_split(alike, 1 + len(alike) * side * size // 2_000_000):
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
        tracker, start = self._own_tracker(), 0
        while start < len(batch.target):
            rows = slice(start, start + STRIDE - tracker.rows % STRIDE)
            part = batch.take(rows)
            features, offset = self._linearise(part.block, part.used, tracker.anchor)
            tracker.update(features, offset, part.target, part.weight)
            start = rows.stop
        self.adopt(tracker.estimate())

    def forget(self, member: int) -> None:
        self._own_tracker().loosen(self.owner_ == member)

    def _own_tracker(self) -> Tracker:
        if self.tracker_ is None:
            self.tracker_ = Tracker(
                self.coef_, self.uncertainty_, self.prior_, self.variance_, self.worth_
            )
        else:
            self.tracker_ = copy.copy(self.tracker_)
        return self.tracker_

    def _stand_in(self, features: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Give absent members the features that `solve` implies, so all weights can be learnt."""
        features = features.astype(np.float64)
        partial = np.flatnonzero(~used.all(0))
        for subset in {used[:, row].tobytes() for row in partial}:
            members = np.frombuffer(subset, bool)
            kept, rows = self._kept(members[None])[0], (members == used.T).all(1)
            slopes = np.linalg.solve(self.hessian_[np.ix_(kept, kept)], self.hessian_[kept])
            features[..., rows] = np.tensordot(slopes, features[kept][..., rows], (0, 0))
        return features

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Features (coefficients, classes, rows) and an offset that give the scores near `coef`."""
        raise NotImplementedError

    def adopt(self, coef: np.ndarray) -> None:
        """Take new coefficients, and update what is derived from them."""
        raise NotImplementedError
