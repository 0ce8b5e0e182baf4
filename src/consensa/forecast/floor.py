"""Where forecasts must not fall below zero, nor rise above one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from consensa.forecast.gaps import middles
from consensa.forecast.table import SERIES, Forecasts, Lookup

SIGNED_SHARE = 0.1  # If more of the series have gone negative, the others may yet do so.


@dataclass(frozen=True)
class Floor:
    """What the truths of a fit showed."""

    signed: Lookup  # 1 for each series that can be negative
    others_signed: bool  # for series that the fit did not have
    rests_on_zero: bool  # whether zero itself occurs, as it does in counts

    @classmethod
    def fit(cls, forecasts: Forecasts) -> Self:
        negative = forecasts.series_means(forecasts.truth < 0) > 0
        zeros = forecasts.series_means(forecasts.truth == 0)
        common = bool(negative.mean() > SIGNED_SHARE)
        signed = negative | (common & (zeros < SIGNED_SHARE))
        rests = bool(zeros[~signed].any())
        return cls(Lookup(SERIES, forecasts.keys.labels, signed.astype(float)), common, rests)

    def holds(self, forecasts: Forecasts, pooled: np.ndarray) -> np.ndarray:
        """For each row. Temperatures that stayed above zero all summer may still go below it, so
        a series that has never been zero follows its members there."""
        signed = self.signed.of_rows(forecasts, float(self.others_signed)) > 0
        return ~signed & (self.rests_on_zero | (pooled >= 0))


def highest_probability(forecasts: Forecasts) -> float:
    """Where all truths lie in 0 to 1, the highest pooled forecast that is still held to 1: members
    may overshoot twice as far as they have. Otherwise 0. Without truths, the members decide."""
    seen = forecasts.values if np.isnan(forecasts.truth).all() else forecasts.truth
    if not 0 <= np.fmin.reduce(seen, axis=None) < np.fmax.reduce(seen, axis=None) <= 1:
        return 0.0
    overshoot = np.fmax.reduce(middles(forecasts.points)[1]) - 1
    return float(1 + 2 * max(overshoot, 0))


def members_keep_to_zero(forecasts: Forecasts) -> np.ndarray:
    """For each row: without truths, only the members can show it."""
    return ~(np.fmin.reduce(forecasts.values, axis=(1, 2)) < 0)
