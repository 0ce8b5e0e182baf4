"""What the pools of numbers and of classes share."""

import numpy as np

from consensa._utils.order import median
from consensa.methods.solvers.quadratic import Quadratic


class Pool(Quadratic):
    """`coef_` holds a coefficient for each member, then a second, and so on; offsets come last."""

    mix_: np.ndarray  # how members stand in for one that is missing at fitting
    spread_: np.ndarray  # of each member's output, which turns coefficients into shares
    # What `consensus` found of the members; None after `auto`.
    loadings_: np.ndarray | None = None
    noise_: np.ndarray | None = None
    factor_std_: float | None = None

    def __init__(self, members: int, per_member: int, offsets: int) -> None:
        self.owner_ = np.r_[np.tile(np.arange(members), per_member), np.full(offsets, -1)]
        self.mix_ = np.full(members, 1 / members)

    def set_prior(self, typical: np.ndarray, freedom: np.ndarray) -> None:
        """How far coefficients may stray. `typical` weights add up to one; a member with little
        `freedom` stays at its own."""
        raise NotImplementedError

    def set_posterior(self, coef: np.ndarray, hessian: np.ndarray) -> None:
        """Take fitted coefficients, and the Hessian of the rows' loss there."""
        self.set_hessian(hessian + np.linalg.inv(self.prior_))
        self.uncertainty_ = self.inverse_
        self.adopt(coef)

    def lay_prior(self, blocks: list[np.ndarray], offset_variance: float) -> None:
        """A block-diagonal prior, with a block for each set of the members' coefficients."""
        members = len(self.mix_)
        self.prior_ = np.eye(len(self.owner_)) * offset_variance
        for j, block in enumerate(blocks):
            span = slice(j * members, (j + 1) * members)
            self.prior_[span, span] = block

    def oversize(self) -> np.ndarray:
        """How many times too wide a member's output is for the usual prior; at least 1."""
        return np.maximum(self.spread_ / (2 * median(self.spread_) + 1e-300), 1)

    def adopt(self, coef: np.ndarray) -> None:
        self.coef_ = coef
        parts = np.abs(self._influence(coef[:, None])[:, 0]) + 1e-300
        self.weights_ = parts / parts.sum()

    def _influence(self, weights: np.ndarray) -> np.ndarray:
        """How far each member moves a typical row, for each column of `weights`."""
        raise NotImplementedError
