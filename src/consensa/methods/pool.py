"""The model that `auto` and `consensus` share. They differ in how they fit it."""

import numpy as np

from consensa.methods import kernels
from consensa.methods.examples import Batch
from consensa.methods.quadratic import Quadratic

MOST_CLASS_TERMS = 100  # past this many classes, too few rows stand behind each term


class Pool(Quadratic):
    """For classes, with `r = sum_k a_k sqrt(p_k)` the members' mixed square roots::

        softmax(sum_k u_k log(p_k + 0.0001) + v_k sqrt(p_k) + s confusion_ @ r + b)

    For numbers, in standard units and with `h` the row's height::

        sum_k (u_k + v_k h) x_k + b

    `coef_` holds `u`, `v`, then `s` and `b` where they exist; `mix_` holds `a`.
    """

    precision = np.float32

    centre_: float = 0.0
    unit_: float = 1.0
    mix_: np.ndarray
    confusion_: np.ndarray
    spread_: np.ndarray  # of each member's output, which turns coefficients into shares

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        weights = self.row_weights(used)
        if block.shape[1] == 1:
            kernels.pool_numbers(block, used, weights, self.centre_, self.unit_, out)
        else:
            kernels.pool(self._read(block), used, weights, self.mix_, self.confusion_, out)

    def _read(self, block: np.ndarray) -> np.ndarray:
        """The probabilities that are pooled."""
        return block

    def _lay_out(self, members: int, width: int) -> None:
        terms = width if 1 < width <= MOST_CLASS_TERMS else 0
        shared = 1 if width == 1 else terms + 1 if terms else 0
        self.owner_ = np.r_[np.tile(np.arange(members), 2), np.full(shared, -1)]
        self.confusion_, self.mix_ = np.zeros((terms, terms)), np.full(members, 1 / members)
        self.width_ = width

    def _set_prior(self, typical: np.ndarray, freedom: np.ndarray) -> None:
        """How far coefficients may stray. `typical` weights add up to one; a member with little
        `freedom` stays at its own. The figures were chosen on the accuracy benchmark's panels."""
        members = len(typical)
        self.prior_ = np.zeros((len(self.owner_), len(self.owner_)))
        own, common = np.diag(freedom**2), np.outer(typical, typical)
        if self.width_ == 1:
            # Weight moves between members far more readily than its total changes.
            trade = np.eye(members) - typical[:, None]
            trade = trade @ own @ trade.T + 1e-9 * own
            blocks = [(trade + 0.25 * common) / 60, (trade + 1e-3 * common) / 170]
            shared = np.array([self.variance_ / 10])
        else:
            blocks = [(own + members * common) / 30, (own + members * common) / 2.5]
            shared = np.r_[0.1, np.full(self.width_, 0.05)][: len(self.owner_) - 2 * members]
        self.prior_[:members, :members] = blocks[0]
        self.prior_[members : 2 * members, members : 2 * members] = blocks[1]
        self.prior_[2 * members :, 2 * members :] = np.diag(shared)

    def _features(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        """What `u` and `v` multiply, (2, members, classes, rows)."""
        if block.shape[1] > 1:
            return kernels.pool_features(self._read(block))
        standard = (block - self.centre_) / self.unit_
        return np.stack([standard, standard * kernels.level(block, used, self.centre_, self.unit_)])

    def _mixed(self, features: np.ndarray, used: np.ndarray) -> np.ndarray:
        """`r`, (classes, rows)."""
        share = used * self.mix_[:, None]
        return np.einsum("kcn,kn->cn", features[1], (share / share.sum(0)).astype(np.float32))

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        _, width, rows = block.shape
        features = self._features(block, used)
        parts = [features.reshape(-1, width, rows)]
        if len(self.confusion_):
            parts.append(np.einsum("cd,dn->cn", self.confusion_, self._mixed(features, used))[None])
        if len(self.confusion_) or width == 1:
            parts.append(np.broadcast_to(np.eye(width)[..., None], (width, width, rows)))
        return self._stand_in(np.concatenate(parts), used), np.zeros((width, rows))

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
        height = kernels.level(block, used, self.centre_, self.unit_) if numbers else 0.0
        return self._influence(self.row_weights(used), height)

    def _influence(self, weights: np.ndarray, height: np.ndarray | float) -> np.ndarray:
        members = len(self.mix_)
        # A square root moves about an eighth as far as the logarithm does.
        second = height if self.width_ == 1 else 1 / 8
        return (weights[:members] + second * weights[members : 2 * members]) * self.spread_[:, None]
