"""What the pools of numbers and of classes share."""

import numpy as np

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

    def adopt(self, coef: np.ndarray) -> None:
        self.coef_ = coef
        parts = np.abs(self._influence(coef[:, None])[:, 0]) + 1e-300
        self.weights_ = parts / parts.sum()

    def _influence(self, weights: np.ndarray) -> np.ndarray:
        """How far each member moves a typical row, for each column of `weights`."""
        raise NotImplementedError
