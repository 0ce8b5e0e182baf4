"""Truths from a frame of their own, which may hold several versions of each."""

from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.forecast import frames, layout, long, quantiles, times
from consensa.forecast.frames import Frame
from consensa.forecast.layout import Columns
from consensa.forecast.table import Forecasts, places, starts_run

AS_OF = "as_of"
TIME_COLUMNS = ("date", "truth_date", "time_idx", "time")  # Hubs name their truths' time so too.
# In a hub's oracle output, the rows of these types hold indicators and not the observed value.
_INDICATOR_TYPES = ("pmf", "cdf")


class Actuals:
    """The versions of each row's truth. A row's `cell` is its time and the keys that are shared."""

    def __init__(self, table: Any, columns: Columns) -> None:
        """This checks all that needs no forecasts, which may take much longer to read."""
        frame = self._frame = frames.as_frame(table, "actuals", None)
        value_col = columns.truth_in(frame) or frames.first_present(frame, [long.VALUE])
        time_col = columns.time_in(frame) or frames.first_present(frame, TIME_COLUMNS)
        if value_col is None:
            raise frames.no_column(frame, columns.target_col, "target_col, for the actuals,")
        if time_col is None:
            raise frames.no_column(frame, columns.time_col, "time_col, for the actuals,")
        self.time = times.read(frame[time_col], None)
        self._values = frames.numbers(frame[value_col])
        self._issued = np.zeros(len(frame))
        if AS_OF in frame.columns:
            self._issued = np.nan_to_num(times.read(frame[AS_OF], None).at(), nan=-np.inf)
        # In oracle output, and in a single snapshot, the date only says where the truths came from.
        self.versioned = value_col != "oracle_value" and len(np.unique(self._issued)) > 1

    def join(self, forecasts: Forecasts, *, nearest: bool) -> None:
        """With `nearest`, a forecast is for the nearest time within half a period of its own."""
        frame, time, values, wanted = self._frame, self.time, self._values, forecasts.time
        if nearest and len(time.distinct):
            near = time.distinct[
                np.searchsorted((time.distinct[1:] + time.distinct[:-1]) / 2, wanted)
            ]
            wanted = np.where(np.abs(near - wanted) < forecasts.calendar.period / 2, near, wanted)
        if len(time.distinct) and time.dated != forecasts.dated:
            raise InputError("the times of the actuals and the forecasts must be of one kind.")
        shared = [name for name in forecasts.keys.columns if name in frame.columns]
        if not shared and len(forecasts.keys) > 1:
            raise frames.no_column(frame, forecasts.keys.columns[0], "id_col, for the actuals,")

        pairs = [_key_codes(frame, name, forecasts) for name in shared]
        moments = np.unique(wanted)
        found = places(time.distinct.tolist(), moments.tolist())
        pairs.append((np.searchsorted(moments, wanted), np.append(found, -1)[time.codes]))
        usable = np.all([theirs >= 0 for _, theirs in pairs], axis=0) & _observed(frame)
        if len(frame) and any((theirs < 0).all() for _, theirs in pairs[:-1]):
            raise InputError(
                f"no series of the actuals is among the forecasts, such as "
                f"{forecasts.keys.spell(0)}. Check how {', '.join(shared)} is spelt in each."
            )
        rows = np.flatnonzero(usable & (np.abs(values) <= quantiles.LARGEST))
        both = [np.concatenate([ours, theirs[rows]]) for ours, theirs in pairs]
        examples, cells = frames.combine(both, len(forecasts) + len(rows))

        issued = self._issued[rows]
        order = np.lexsort([issued, cells[len(forecasts) :]])
        self._cell_count = len(examples)
        self._wanted = cells[: len(forecasts)]
        self._cells = cells[len(forecasts) :][order]
        self._issued = issued[order]
        self._values = values[rows[order]]
        self._refuse_conflicts(rows[order], shared)

    def _refuse_conflicts(self, rows: np.ndarray, shared: list[str]) -> None:
        repeated = ~starts_run(self._cells, self._issued)[1:]
        conflicts = np.flatnonzero(repeated & (np.diff(self._values) != 0))
        if len(conflicts):
            first, second = sorted(rows[conflicts[0] : conflicts[0] + 2].tolist())
            raise InputError(
                f"rows {first} and {second} of the actuals give different values for the same "
                f"{' and '.join([*shared, 'time'])}. Keep one, or date them in a column {AS_OF}."
            )

    def truth(self, known_at: float = np.inf) -> np.ndarray:
        """For each row of the forecasts, the latest version that was out by then."""
        out = self._issued <= known_at if self.versioned else slice(None)
        cells = self._cells[out]
        truth = np.full(self._cell_count, np.nan)
        latest = np.flatnonzero(np.diff(cells, append=-1))
        truth[cells[latest]] = self._values[out][latest]
        return truth[self._wanted]


def _observed(frame: Frame) -> np.ndarray:
    if long.TYPE not in frame.columns:
        return np.ones(len(frame), bool)
    types = frames.coded(frame[long.TYPE])
    return types.spread(np.isin(np.array(types.values, str), _INDICATOR_TYPES, invert=True), True)


def _key_codes(frame: Frame, column: str, forecasts: Forecasts) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code in the forecasts and in the actuals, where -1 is a key of no forecast."""
    labels, ours = forecasts.grouped_by_column(column)
    spellings, theirs = layout.sorted_text(frames.coded(frame[column]))
    found = places(spellings.tolist(), labels.tolist())
    # A reader that took the location 01 for a number has dropped its zero on one side.
    unmatched = np.setdiff1d(np.arange(len(labels)), found)
    bare = places(_unpadded(spellings), _unpadded(labels[unmatched]))
    return ours, np.where(found >= 0, found, np.append(unmatched, -1)[bare])[theirs]


def _unpadded(keys: np.ndarray) -> list[str]:
    return [(key.lstrip("0") or "0") if key.isdigit() else key for key in keys.tolist()]
