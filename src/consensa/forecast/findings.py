"""What was found of each member on each path, and what that does to its forecasts."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from consensa.forecast.table import Forecasts


class Fault(IntEnum):
    UNCHECKED = -1  # kept, since it is the only answer, though far from its series' past
    NONE = 0
    DISSENT = 1  # kept, since a member that knows more would look the same
    FAR = 2
    WILD = 3
    UNITS = 4
    LATE = 5
    EARLY = 6
    OTHER_SERIES = 7
    ZEROS = 8
    REPAIRED = 9


@dataclass(frozen=True)
class Findings:
    """Each is (paths, members)."""

    fault: np.ndarray
    factor: np.ndarray  # for other units

    @property
    def left_out(self) -> np.ndarray:
        return (self.fault > Fault.DISSENT) & (self.fault != Fault.REPAIRED)

    def of_rows(self, forecasts: Forecasts) -> np.ndarray:
        """(rows, members). A row that only broken members answered keeps them, in doubt."""
        fault, left_out = self.fault[forecasts.path], self.left_out[forecasts.path]
        alone = (left_out | np.isnan(forecasts.points)).all(1, keepdims=True)
        return np.where(left_out & alone, np.int8(Fault.DISSENT), fault)

    def apply(self, forecasts: Forecasts, *, in_place: bool = False) -> Forecasts:
        if not (self.fault > Fault.DISSENT).any():
            return forecasts
        fault = self.of_rows(forecasts)
        values = forecasts.values if in_place else forecasts.values.copy()
        rows, members = np.nonzero(fault > Fault.DISSENT)
        divisors = np.where(self.left_out, np.nan, self.factor)
        values[rows, :, members] /= divisors[forecasts.path[rows], members, None]
        return replace(forecasts, values=values)

    def doubted(self, forecasts: Forecasts, trusted: np.ndarray) -> np.ndarray:
        """(rows, members)."""
        return ((self.fault == Fault.DISSENT) & ~trusted)[forecasts.path]
