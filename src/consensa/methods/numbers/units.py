"""Find members that answer in units of their own, and convert them."""

from typing import NamedTuple

import numpy as np

from consensa.losses import Loss
from consensa.methods.examples import Batch
from consensa.methods.ranks import medians
from consensa.stats.units import LEAST_ROWS, PLAINLY, conversion, distance

# Units that differ plainly show on this many rows as well as on more.
MOST_ROWS = 2_000


class Units(NamedTuple):
    """A member's answer times its scale, plus its shift, is in the common units."""

    scales: np.ndarray
    shifts: np.ndarray


def align(block: np.ndarray, used: np.ndarray, units: Units | None, loss: Loss) -> np.ndarray:
    """The answers in common units, on the scale of the loss."""
    if units is not None:
        converted = block * units.scales[:, None, None] + units.shifts[:, None, None]
        block = np.where(used[:, None], converted, 0)
    return loss.transform(block)


def find(batch: Batch, loss: Loss) -> Units | None:
    """The common units are those of the labels, or without labels those of most members."""
    block, used, target, _ = batch.take(slice(None, None, len(batch.target) // MOST_ROWS + 1))
    labelled = len(target) >= LEAST_ROWS and not np.isnan(target).any()
    answers = block[:, 0]
    leading = used
    if labelled:
        misses = [distance(x[on], target[on]) for x, on in zip(answers, used, strict=True)]
        leading = used & (misses <= PLAINLY * np.min(misses))[:, None]
    # Members follow each other more closely than they follow the labels, so they are matched to
    # the median of the leading ones, and only that median to the labels.
    for _ in range(2):  # members in other units sway the first median, so it is taken again
        heard = leading.any(0)
        reference = medians(block, leading)[0]
        pairs = [
            conversion(x[on], reference[on]) for x, on in zip(answers, used & heard, strict=True)
        ]
        scales, shifts = np.array(pairs).T
        alike = (scales == 1) & (shifts == 0)
        if alike.all() or not leading[alike].any():
            break
        leading = leading & alike[:, None]
    if labelled:
        reference, target = reference[heard], target[heard]
        scale, shift = conversion(reference, target)
        # Forecasts of a far quantile lie apart from the labels on purpose.
        if loss(target, scale * reference + shift).mean() < loss(target, reference).mean():
            scales, shifts = scale * scales, scale * shifts + shift
    return Units(scales, shifts) if (scales != 1).any() or shifts.any() else None
