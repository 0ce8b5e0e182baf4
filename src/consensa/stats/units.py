"""The units in which a member answers, against a reference for the same rows.

The model is `reference = scale * values + shift`, with noise on both sides. The reference may be
the member's peers or the labels. Neither array may hold NaN.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa._utils.order import winsorize

# A conversion must bring a member this many times nearer. Correcting a mere bias does not.
PLAINLY = 8.0
# A scale alone or a shift alone is preferred where it leaves at most this many times the distance.
NEARLY = 1.2
# A conversion that is fitted on fewer rows would come near by chance.
LEAST_ROWS = 8


class Conversion(NamedTuple):
    scale: float = 1.0
    shift: float = 0.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.scale * values + self.shift


class Conversions(NamedTuple):
    """The best conversion of each form."""

    shift_only: Conversion
    scale_only: Conversion
    both: Conversion


def candidates(
    values: np.ndarray, reference: np.ndarray, weight: np.ndarray | None = None
) -> Conversions:
    """Estimate each form, without the sway of a few wild values.

    A shift alone is the difference of the means, and a scale alone the median ratio. With both,
    the scale is the ratio of the mean absolute deviations. That is a robust form of the reduced
    major axis (Warton et al., "Bivariate line-fitting methods for allometry"), which noise does
    not flatten as it does a least-squares slope. A scale that the rows cannot tell is 1.
    """
    weight = np.ones(len(values)) if weight is None else weight
    shift_only, both = _by_moments(values, reference, weight)
    return Conversions(shift_only, _by_ratio(values, reference, weight), both)


def _by_moments(
    values: np.ndarray, reference: np.ndarray, weight: np.ndarray
) -> tuple[Conversion, Conversion]:
    """A shift alone, and a scale with a shift."""
    pair = winsorize(np.array([values, reference]))
    means = pair @ weight / weight.sum()
    centred = pair - means[:, None]
    spreads = np.abs(centred) @ weight
    scale = 1.0
    if np.ptp(pair, axis=1).all():
        scale = float(np.copysign(spreads[1] / spreads[0], np.sign(centred).prod(0) @ weight))
    shift_only = Conversion(1.0, float(means[1] - means[0]))
    return shift_only, Conversion(scale, float(means[1] - scale * means[0]))


def _by_ratio(values: np.ndarray, reference: np.ndarray, weight: np.ndarray) -> Conversion:
    nonzero = values != 0
    return Conversion(common_ratio(reference[nonzero] / values[nonzero], weight[nonzero]), 0.0)


def common_ratio(ratios: np.ndarray, weight: np.ndarray | None = None) -> float:
    """The scale behind some ratios: their weighted median, or 1 if that is zero or none exists."""
    if not len(ratios):
        return 1.0
    order = np.argsort(ratios)
    below = np.cumsum(np.ones(len(ratios)) if weight is None else weight[order])
    middle = [np.searchsorted(below[:-1], below[-1] / 2, side) for side in ("left", "right")]
    return float(ratios[order[middle]].mean()) or 1.0


def conversion(values: np.ndarray, reference: np.ndarray, plainly: float = PLAINLY) -> Conversion:
    """The simplest conversion that brings the values `plainly` times nearer, or the identity."""
    # Any constant can be shifted onto another, which shows nothing about units.
    if len(values) < LEAST_ROWS or not (np.ptp(values) and np.ptp(reference)):
        return Conversion()
    weight = np.ones(len(values))
    shift_only, both = _by_moments(values, reference, weight)
    before, after = distance(np.array([values, both(values)]), reference)
    if plainly * after >= before:
        return Conversion()
    # A shift that the large rows set would swamp the small, and a scale that is a little off would
    # grow along a trend. So one of the two is preferred, where it does nearly as well.
    scale_only = _by_ratio(values, reference, weight)
    simpler = (
        c for c in (scale_only, shift_only) if distance(c(values), reference) < NEARLY * after
    )
    return next(simpler, both)


def distance(values: np.ndarray, reference: np.ndarray) -> Any:
    """The mean absolute difference along the last axis, with wild ones pulled in. It is infinite
    if the rows are too few."""
    if len(reference) < LEAST_ROWS:
        return np.inf
    return winsorize(np.abs(values - reference)).mean(-1)
