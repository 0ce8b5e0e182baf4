"""The trimmed mean."""

from numbers import Real
from typing import Self

import numpy as np

from consensa.errors import InputError
from consensa.methods.examples import Examples
from consensa.methods.ranks import trimmed_means
from consensa.methods.rule import Rule


class Trimmed(Rule):
    """The mean without the lowest and the highest answers: a `share` of them at each end, rounded
    down. For probabilities, class by class and rescaled to add up to 1."""

    name = "trimmed"

    def __init__(self, *, share: float = 0.2) -> None:
        self.share = share

    def fit(self, examples: Examples) -> Self:
        if not (isinstance(self.share, Real) and 0 <= float(self.share) <= 0.5):
            raise InputError(f"share is {self.share!r}; it must lie between 0 and 0.5.")
        return super().fit(examples)

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        means = trimmed_means(block, used, float(self.share))
        if block.shape[1] > 1:
            # Where every class has so few members behind it that all are cut, take the mean.
            split = np.flatnonzero(means.sum(0) == 0)
            means[:, split] = (block.take(split, 2) * used[:, None, split]).sum(0)
            means /= means.cumsum(0)[-1] if len(out) == 1 else means.sum(0)  # in the same order
        out[:] = means.T

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        """A member has a part in each class for which its answer is kept, or ties with one."""
        count = used.sum(0)
        cut = np.minimum(count * self.share + 1e-4, (count - 1) / 2).astype(np.intp)
        ordered = np.sort(np.where(used[:, None], block, np.inf), axis=0)
        low = np.take_along_axis(ordered, cut[None, None], 0)
        high = np.take_along_axis(ordered, (count - 1 - cut)[None, None], 0)
        kept = (block >= low) & (block <= high)
        return (kept * (np.abs(low + high) + 1e-12)).sum(1)
