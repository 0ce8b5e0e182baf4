"""What the two layouts share: the key columns, and how rows are aligned by them."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from consensa.errors import InputError
from consensa.forecast import frames, quantiles, times
from consensa.forecast.frames import Frame
from consensa.forecast.table import Forecasts, Keys, starts_run

# With the default names, these stand in: Nixtla's name, then those of hubs and of AutoGluon.
ID_COLUMNS = ("unique_id", "item_id")
TIME_COLUMNS = ("ds", "target_end_date", "target_date", "timestamp")
CUTOFF_COLUMNS = ("cutoff", "reference_date", "origin_date", "forecast_date")
TRUTH_COLUMNS = ("observation", "oracle_value")
# These are what pandas and Dask leave of an index.
ROW_NUMBERS = ("", "index", "Unnamed: 0", "__index_level_0__", "__null_dask_index__")
MOST_MEMBERS = 10_000  # It limits levels too, since ranks and counts are kept in 16 bits.
MOST_VALUES = 2**30  # That is 8 GB once aligned, and forty times a large retailer's table.


class Known(NamedTuple):
    """What a fit has shown of how to read a table. Before a fit, only the truths' step is known."""

    calendar: times.Calendar | None = None
    members: Sequence[str] = ()
    unrelated: Sequence[str] = ()
    key_columns: Sequence[str] = ()
    step: float | None = None

    @property
    def dated(self) -> bool | None:
        return None if self.calendar is None else self.calendar.dated


@dataclass(frozen=True)
class Columns:
    """The parameters of `BlendForecaster` that say how to read a table."""

    id_col: str | Sequence[str]
    time_col: str
    cutoff_col: str
    target_col: str
    members: Sequence[str] | None
    name: str

    @property
    def ids(self) -> list[str]:
        return [self.id_col] if isinstance(self.id_col, str) else list(self.id_col)

    @property
    def keys(self) -> list[str]:
        return [*self.ids, *ID_COLUMNS, self.time_col, *TIME_COLUMNS, self.cutoff_col]

    def ids_among(self, names: Collection[str]) -> list[str]:
        """A table of one series needs no id column."""
        if self.ids == [ID_COLUMNS[0]]:
            return [name for name in ID_COLUMNS if name in names][:1]
        return [name for name in self.ids if name in names]

    def ids_in(self, frame: Frame) -> list[str]:
        for name in self.ids:
            if name not in frame.columns and self.ids != [ID_COLUMNS[0]]:
                raise frames.no_column(frame, name, "id_col")
        return self.ids_among(frame.columns)

    def time_in(self, frame: Frame) -> str | None:
        names = TIME_COLUMNS if self.time_col in TIME_COLUMNS else ()
        return frames.first_present(frame, [self.time_col, *names])

    def cutoff_in(self, frame: Frame) -> str | None:
        names = CUTOFF_COLUMNS if self.cutoff_col == CUTOFF_COLUMNS[0] else ()
        return frames.first_present(frame, [self.cutoff_col, *names])

    def truth_in(self, frame: Frame) -> str | None:
        return frames.first_present(frame, [self.target_col, *TRUTH_COLUMNS])

    def selects(self, member: str) -> bool:
        """An earlier result that stands among the members is not one, unless it is asked for."""
        return member != self.name if self.members is None else member in self.members


class Aligned(NamedTuple):
    """The distinct rows of a table, in order of series, cutoff and time."""

    keys: Keys
    series: np.ndarray
    cutoff: np.ndarray
    time: np.ndarray
    calendar: times.Calendar
    example: np.ndarray  # for each aligned row, a row of the input that has its keys
    place: np.ndarray  # for each row that was read, its aligned row

    def spell(self, row: int) -> str:
        time = times.spell(self.time[row], self.calendar.dated)
        return f"{self.keys.spell(self.series[row])} at {time}"


class Layout:
    """A table that has been read, and that can write results in its own form."""

    in_rounds = False  # whether all series are forecast together, as in a hub
    times_are_counted = False  # whether they come from origins and horizons, and so may be inexact
    point_is_central = False  # whether the point must lie inside its intervals

    frame: Frame
    forecasts: Forecasts
    key_columns: list[str]
    example: np.ndarray
    skipped: Counter[str]  # what was not used as it came, and how often

    def write(self, point: np.ndarray, levels: np.ndarray, bounds: np.ndarray, asked: bool) -> Any:
        """`bounds` has the quantiles at `levels`, which were `asked` for or are the input's."""
        raise NotImplementedError

    def own_levels(self) -> np.ndarray:
        """The quantile levels of a result for which none were asked."""
        return self.forecasts.levels

    def only(self, chosen: np.ndarray) -> Self:
        """The table of just these aligned rows."""
        part = copy.copy(self)
        part.forecasts = self.forecasts.take(np.flatnonzero(chosen))
        part.example = self.example[chosen]
        return part

    def _adopt(
        self,
        rows: Aligned,
        members: Sequence[str],
        levels: np.ndarray,
        values: np.ndarray,
        truth: np.ndarray,
    ) -> None:
        completed = quantiles.complete(values, levels)
        infinite = np.abs(truth) > quantiles.LARGEST
        truth[infinite] = np.nan
        self.skipped["infinite truths"] = int(np.count_nonzero(infinite))
        self.skipped["infinite forecasts"] = completed.infinite
        self.skipped["forecasts with crossed quantiles, which were sorted"] = completed.crossed
        self.skipped = +self.skipped
        self.example = rows.example
        self.forecasts = Forecasts(
            members=tuple(members),
            levels=levels,
            values=values,
            keys=rows.keys,
            series=rows.series,
            cutoff=rows.cutoff,
            time=rows.time,
            truth=truth,
            calendar=rows.calendar,
            has_points=completed.has_points,
            gives_quantiles=completed.gives_quantiles,
        )


def empty_values(rows: int, levels: int, members: int) -> np.ndarray:
    for count, what in ((members, "members"), (levels, "quantile levels")):
        if count > MOST_MEMBERS:
            raise InputError(f"there are {count:,} {what}, and the limit is {MOST_MEMBERS:,}.")
    if rows * (1 + levels) * members > MOST_VALUES:
        raise InputError(
            f"{rows:,} rows, {levels:,} quantile levels and {members:,} members make over "
            f"{MOST_VALUES:,} values. Use fewer origins or members, or a part of the series."
        )
    return np.full((rows, 1 + levels, members), np.nan)


def align(
    frame: Frame,
    ids: Sequence[str],
    time: times.Times,
    cutoff: times.Times | None,
    calendar: times.Calendar | None,
    rows: Any = slice(None),
    numbered: np.ndarray | None = None,
) -> Aligned:
    """Align `rows` of the frame. `calendar` is that of the fit, if there has been one.
    `numbered` has the input's row for each of the frame's, where those differ."""
    ids = sorted(ids)
    source = np.arange(len(frame))[rows]
    if not len(source):
        raise InputError("the table has no forecasts.")
    parts = [sorted_text(frames.coded(frame[name])) for name in ids]
    clocks = [time] if cutoff is None else [cutoff, time]
    codes = [each[rows] for _, each in parts] + [clock.codes[rows] for clock in clocks]
    for clock, each in zip(clocks, codes[len(ids) :], strict=True):
        if each.min() < 0:
            row = int((source if numbered is None else numbered[source])[each.argmin()])
            raise InputError(f"row {row} has no {'time' if clock is time else 'cutoff'}.", row=row)
    if cutoff is not None and cutoff.dated != time.dated:
        raise InputError("times and cutoffs must both be dates, or both be numbers.")
    example, place = frames.combine(codes, len(source))
    example = source[example]
    first, series = frames.combine([each[example] for _, each in parts], len(example))
    names = np.array([labels[each[example[first]]] for labels, each in parts], object)
    keys = Keys(tuple(ids), names.T.reshape(len(first), len(ids)))
    moments = time.at(example)
    gaps = np.diff(moments)[series[1:] == series[:-1]]
    period = calendar.period if calendar else times.period(gaps, time.dated)
    if cutoff is None:  # A series' earliest time is its first step.
        period = period or 1.0
        cutoffs = moments[starts_run(series)][series] - period
    else:
        cutoffs = cutoff.at(example)
        period = period or times.period(np.abs(moments - cutoffs), time.dated) or 1.0
    found = calendar or times.Calendar(time.dated, period).with_weekdays(cutoffs, moments)
    example = example if numbered is None else numbered[example]
    return Aligned(keys, series, cutoffs, moments, found._replace(dated=time.dated), example, place)


def sorted_text(column: frames.Coded) -> tuple[np.ndarray, np.ndarray]:
    """The distinct spellings in order, and each row's place. A missing value is spelt ''."""
    spellings = np.array([*map(frames.text, column.values), ""], object)
    labels, places = np.unique(spellings, return_inverse=True)
    return labels, places[column.codes]
