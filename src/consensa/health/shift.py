"""How far each member's own outputs have moved since fitting. This needs no peers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from consensa._utils.order import quantiles

GRID = np.linspace(0.03, 0.97, 15)  # the quantiles at which two distributions are compared
# The mean Kolmogorov distance of n rows from their own law is this over the root of n.
SAMPLING_NOISE = 1.1


class Shift(NamedTuple):
    """Each is a distance from 0 to 1 for each member, less what sampling would give."""

    level: np.ndarray  # Kolmogorov's, of a number or of the confidence in the class that is named
    mix: np.ndarray  # the total variation of the classes that are named


@dataclass(frozen=True)
class Profile:
    """Each member's outputs at fitting, as the class that it named and its confidence in that.

    Traffic often changes its mix of classes, which is no fault. So confidences are compared with
    those at fitting after reweighting the latter to the present mix. A number is the confidence
    in a single class.
    """

    edges: np.ndarray  # (members, grid)
    below: np.ndarray  # (members, classes, grid): the distribution function, given the class
    mix: np.ndarray  # (members, classes)
    rows: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, answered: np.ndarray) -> "Profile":
        edges = quantiles(np.where(answered, values.max(1), np.nan), GRID).T.astype(np.float32)
        named, under = _indicators(values, answered, edges)
        counts = named.sum(2)
        rows = np.maximum(counts.sum(1), 1)
        # One row of the pooled distribution stands in for a class that the member never named.
        pooled = under.sum(2) / rows[:, None]
        below = (named @ under.swapaxes(1, 2) + pooled[:, None]) / (counts[..., None] + 1)
        return cls(edges, below, counts / rows[:, None], rows)

    def shift(self, values: np.ndarray, answered: np.ndarray) -> Shift:
        named, under = _indicators(values, answered, self.edges)
        rows = np.maximum(answered.sum(1), 1)
        mix = named.sum(2) / rows[:, None]
        expected = np.einsum("kc,kcg->kg", mix, self.below)
        level = np.abs(under.sum(2) / rows[:, None] - expected).max(1)
        variation = np.abs(mix - self.mix).sum(1) / 2 * answered.any(1)
        noise = SAMPLING_NOISE * np.sqrt(1 / rows + 1 / self.rows)
        mix_noise = noise * np.sqrt(self.mix * (1 - self.mix)).sum(1) / 2
        level = self._impute((level - noise).clip(0), answered)
        return Shift(level, (variation - mix_noise).clip(0))

    def _impute(self, level: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Allow for the shift that a member's outputs are too coarse to show.

        Naive Bayes is certain of most rows on any data, and so would pass for the one sound member
        whenever traffic changes. A member's resolution is the share of its quantiles that differ.
        For the remaining share, its shift is taken to be at least the panel's mean.
        """
        resolution = (np.diff(self.edges) > 0).mean(1) * answered.any(1)
        if not resolution.any():
            return level
        usual = np.average(level, weights=resolution)
        return level + (1 - resolution) * (usual - level).clip(0)


def _indicators(
    values: np.ndarray, answered: np.ndarray, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """On each row, which class a member named, and which edges its confidence did not pass."""
    named = values.argmax(1)[:, None] == np.arange(values.shape[1])[:, None]
    under = values.max(1).astype(np.float32)[:, None] <= edges[..., None]
    return (named & answered[:, None]).astype(np.float32), (under & answered[:, None]).astype("f")
