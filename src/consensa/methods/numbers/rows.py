"""The rows on which a pool of numbers is fitted, each measured at its own size."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import quantiles, winsorize
from consensa.losses import Loss
from consensa.methods.choice import Choice
from consensa.methods.examples import Batch, Examples
from consensa.methods.numbers.pool import Frame, row_sizes
from consensa.methods.numbers.units import Units, align
from consensa.methods.ranks import means, medians
from consensa.stats.sizes import Sizes

# More rows or answers than these would no longer move the few coefficients.
MOST_ROWS = 20_000
SAMPLE_VALUES = 500_000
# Hundreds of members still get this many rows, or their weights would be noise.
LEAST_ROWS = 3_000
# Rows on which members disagree by more than this many times the usual are scaled down to it, so
# that a few of them cannot decide the weights.
DISAGREEMENT = 3.0
# A label this many usual errors from the nearest answer is a mistake, such as -9999 for unknown.
ABSURD = 30.0
# Where large misses are common, as with insurance claims, they are no mistakes. So a mistake must
# also be this many times as far off as this quantile of the misses.
BEYOND_COMMON, COMMON = 5.0, 0.995
# Where errors grow with size, an offset fades out below half of this quantile of the rows' sizes.
# Smaller rows were too few to learn one for, and a row of zeros should stay at zero.
SMALL_ROWS = 0.05


class FittingRows(NamedTuple):
    """Answers and labels in common units, on the scale of the loss."""

    block: np.ndarray
    used: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    scale: np.ndarray  # how large errors are on each row, beside those on a typical one
    median: np.ndarray
    plain: np.ndarray  # the mean and the median of the answers as they came

    @classmethod
    def of(cls, batch: Batch, units: Units | None, loss: Loss, sizes: Sizes) -> "FittingRows":
        block = align(batch.block, batch.used, units, loss)
        scale = sizes.of(row_sizes(block, batch.used))
        middle = medians(block, batch.used)[0]
        target = loss.transform(batch.target)
        plain = np.r_[means(batch.block, batch.used), medians(batch.block, batch.used)]
        plain = loss.transform(plain)
        return cls(block, batch.used, target, batch.weight, scale, middle, plain)

    @property
    def mean(self) -> np.ndarray:
        return means(self.block, self.used)[0]

    @property
    def deviations(self) -> np.ndarray:
        """Of each answer from its row's median, at the row's size; zero where there is none."""
        return (self.block[:, 0] - self.median) * self.used / self.scale

    def take(self, rows: np.ndarray) -> "FittingRows":
        return FittingRows(*(array.take(rows, -1) for array in self))

    def plausible(self) -> np.ndarray:
        """The rows whose label is no mistake."""
        misses = np.where(self.used, np.abs(self.block[:, 0] - self.target), np.inf)
        nearest = misses.min(0) / self.scale
        usual = winsorize(np.abs(self.median - self.target) / self.scale).mean()
        common = np.quantile(nearest, COMMON, method="lower")
        return np.flatnonzero(nearest <= max(ABSURD * usual, BEYOND_COMMON * common))

    def with_bounded_leverage(self) -> "FittingRows":
        """Mallows's weights (Hampel et al., "Robust Statistics"), by the members' spread."""
        spread = np.sqrt(np.square(self.deviations).sum(0) / self.used.sum(0))
        limit = DISAGREEMENT * root_mean_square(spread)
        return self._replace(scale=self.scale * np.maximum(spread / limit, 1)) if limit else self

    def choice(self, chosen: str, predicted: np.ndarray, loss: Loss) -> Choice:
        """With the gain of held-out predictions over the better plain rule, in raw units."""
        plain = loss.of_residual(self.target - self.plain) @ self.weight
        own = loss.of_residual(self.target - predicted) @ self.weight
        gain = 1 - own / plain.min() if plain.min() else 0.0
        return Choice(chosen, ("mean", "median")[plain.argmin()], float(gain))


def root_mean_square(values: np.ndarray) -> float:
    """Without the sway of a few extreme values."""
    return float(np.sqrt(np.mean(np.square(winsorize(values)))))


def sample(examples: Examples) -> Batch:
    values = min(SAMPLE_VALUES, MOST_ROWS * len(examples.panel.members))
    batches = list(examples.sample(values, LEAST_ROWS).batches())
    return Batch(*(np.concatenate(arrays, -1) for arrays in zip(*batches, strict=True)))


def find_sizes(batch: Batch, units: Units | None, loss: Loss) -> Sizes:
    """From the members' errors or, without a label on every row, from their disagreement."""
    block = align(batch.block, batch.used, units, loss)
    truth = loss.transform(batch.target)
    if np.isnan(truth).any():
        truth = medians(block, batch.used)
    errors = medians(np.abs(block - truth), batch.used)[0]
    return Sizes.fit(row_sizes(block, batch.used), errors)


def find_frame(rows: FittingRows, sizes: Sizes) -> Frame:
    """The centre and unit are those of weighted least squares, so they follow the small rows."""
    mean = rows.mean
    weight = rows.weight / rows.scale**2
    centre = float(np.average(mean, weights=weight))
    spread = np.sqrt(np.average((mean - centre) ** 2, weights=weight))
    unit = float(max(spread, np.abs(rows.deviations).mean(), 1e-12 * abs(centre))) or 1.0
    low, high = float(mean.min()), float(mean.max())
    nearest = max(low, -high, 0.0)  # to zero
    if nearest:  # the range is then stretched to zero, since `smallest` deals with that side
        low, high = min(low, 0.0), max(high, 0.0)
    smallest = nearest
    if sizes.power and mean.any():
        smallest = max(nearest, float(quantiles(np.abs(mean[mean != 0]), SMALL_ROWS)) / 2)
    return Frame(centre, unit, (low - centre) / unit, (high - centre) / unit, smallest)
