"""Find members that answer in units of their own, and convert them."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median, winsorize
from consensa.losses import Loss
from consensa.methods.examples import Batch
from consensa.methods.ranks import medians

PLAINLY = 8.0  # times nearer that a conversion must bring a member; a mere bias does not
NEARLY = 1.2  # times the distance, for a simpler conversion to do
LEAST_ROWS = 8  # with fewer, a conversion that is fitted on them would come near by chance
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
        misses = [_distance(x[on], target[on]) for x, on in zip(answers, used, strict=True)]
        leading = used & (misses <= PLAINLY * np.min(misses))[:, None]
    # Members follow each other more closely than they follow the labels, so they are matched to
    # the median of the leading ones, and only that median to the labels.
    for _ in range(2):  # members in other units sway the first median, so it is taken again
        heard = leading.any(0)
        reference = medians(block, leading)[0]
        pairs = [_match(x[on], reference[on]) for x, on in zip(answers, used & heard, strict=True)]
        scales, shifts = np.array(pairs).T
        alike = (scales == 1) & (shifts == 0)
        if alike.all() or not leading[alike].any():
            break
        leading = leading & alike[:, None]
    if labelled:
        reference, target = reference[heard], target[heard]
        scale, shift = _match(reference, target)
        # Forecasts of a far quantile lie apart from the labels on purpose.
        if loss(target, scale * reference + shift).mean() < loss(target, reference).mean():
            scales, shifts = scale * scales, scale * shifts + shift
    return Units(scales, shifts) if (scales != 1).any() or shifts.any() else None


def _distance(values: np.ndarray, reference: np.ndarray) -> float:
    if len(values) < LEAST_ROWS:
        return np.inf
    return float(winsorize(np.abs(values - reference)).mean())


def _match(values: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """The scale and shift that take the values to the reference, if they plainly need any."""
    if len(values) < LEAST_ROWS:
        return 1.0, 0.0
    both = winsorize(np.stack([values, reference]))
    means = both.mean(1)
    centred = both - means[:, None]
    spreads = np.abs(centred).mean(1)
    if not spreads.all():
        return 1.0, 0.0
    scale = np.copysign(spreads[1] / spreads[0], np.sign(centred).prod(0).sum())
    shift = means[1] - scale * means[0]
    distance = _distance(scale * values + shift, reference)
    if PLAINLY * distance >= _distance(values, reference):
        return 1.0, 0.0
    # A shift that the large rows set would swamp the small, and a scale that is a little off would
    # grow along a trend. So one of the two is preferred, where it does nearly as well.
    ratio = median(reference[values != 0] / values[values != 0])
    for simpler in ((ratio or 1.0, 0.0), (1.0, float(means[1] - means[0]))):
        if _distance(simpler[0] * values + simpler[1], reference) < NEARLY * distance:
            return simpler
    return float(scale), float(shift)
