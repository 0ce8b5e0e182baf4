"""Calibrating the members' own intervals, so that they cover as often as they promise.

Each end of an interval is moved to `median + factor * (end - median)`. The factor is the quantile
of the held-out errors, each over its row's distance to the end, as in conformalised quantile
regression (Sesia and Candès, "A comparison of some conformal quantile regression methods"). One
factor serves all rows, since factors for each horizon chase the last turn of a series.
"""

from dataclasses import dataclass, field

import numpy as np

from consensa.forecast.table import ratio
from consensa.forecast.trial import TrainingSet

FADE = 0.9  # Members recalibrate themselves, so an origin's weight halves in seven.
LIMITS = (0.2, 10.0)  # Beyond these factors, the members' intervals say nothing.
NARROW_BELOW = 0.8  # Intervals that are only a little too wide are kept, as the safer fault.
PRIOR_MISSES = 2.0  # A factor is shrunk to 1 unless many more misses than this were due.
# A turn that all members miss shows on one side only, and is soon over. So one-sided misses widen
# only the outer intervals, which costs little, and by so much for each independent origin.
OUTER_TAIL, ONE_SIDED_STEP = 0.05, 0.1


@dataclass(frozen=True)
class Widths:
    reach: np.ndarray = field(default_factory=lambda: np.zeros(1))  # levels' distances from 0.5
    factors: np.ndarray = field(default_factory=lambda: np.ones(1))

    def widen(self, bounds: np.ndarray, median: np.ndarray, levels: np.ndarray) -> np.ndarray:
        factors = np.interp(np.abs(levels - 0.5), self.reach, self.factors)
        return np.where(factors == 1, bounds, median + factors * (bounds - median))


def fit(data: TrainingSet, bounds: np.ndarray, rows: np.ndarray) -> Widths:
    """From the held-out quantiles of some rows. A level without its opposite is one side alone."""
    levels, holdout = data.forecasts.levels, data.holdout
    tails = np.minimum(levels, 1 - levels).round(7)
    fitted = np.unique(tails[(tails > 0) & (tails < 0.5)])[::-1]
    spans = bounds - bounds[:, levels == 0.5]
    if not len(fitted) or not (usable := np.ptp(bounds, axis=1) > 0).any():
        return Widths()
    rows, spans = rows[usable], spans[usable]
    errors = data.forecasts.truth[rows, None] - bounds[usable][:, levels == 0.5]
    signs = np.sign(levels - 0.5)
    needed = np.where(errors * signs > 0, ratio(np.abs(errors), spans * signs, np.inf), 0)
    weight = FADE ** (holdout.rolling * (holdout.fold.max() - holdout.fold[rows]))
    origins = len(np.unique(holdout.origin[rows]))

    def covering(needed: np.ndarray, missed: float) -> float:
        order = np.argsort(needed)
        place = np.searchsorted(np.cumsum(weight[order])[:-1], (1 - missed) * weight.sum())
        return float(np.clip(needed[order[place]], *LIMITS))

    factors = []
    for tail in fitted:
        sides = needed[:, tails == tail]
        factor = covering(sides.max(1), tail * sides.shape[1])
        if data.together:
            each = [covering(side, tail) for side in sides.T]
            two_sided = np.clip(1, min(each), max(each)) ** (origins / (origins + 1))
            outer = tail <= max(OUTER_TAIL, fitted[-1])
            allowed = 1 + outer * ONE_SIDED_STEP * max(origins * data.independence, 1)
            factor = np.clip(factor, two_sided, two_sided * allowed)
        misses = 2 * tail * len(rows)
        factor **= misses / (misses + PRIOR_MISSES)
        factors.append(1.0 if NARROW_BELOW < factor < 1 else factor)
    return Widths(0.5 - fitted, np.array(factors))
