"""Forecasts in either layout become one aligned value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from consensa.forecast import times

POINT = 0  # the first slot of a forecast; its quantiles follow
ALL, HORIZON, SERIES = "all", "horizon", "series"
COLUMN = "column "  # and the name of an id column: the series that share its value
_SEPARATOR = "\x1f"


class Groups(NamedTuple):
    labels: np.ndarray  # text, the same for the same group in any table
    codes: np.ndarray  # for each row


@dataclass(frozen=True)
class Keys:
    """What names each series."""

    columns: tuple[str, ...]
    parts: np.ndarray  # (series, columns); Python strings, since NumPy pads its own to the longest

    def __len__(self) -> int:
        return len(self.parts)

    @cached_property
    def labels(self) -> np.ndarray:
        return np.array([_SEPARATOR.join(parts) for parts in self.parts.tolist()], object)

    def spell(self, series: int) -> str:
        return " / ".join(self.parts[series]) or "the series"


@dataclass(frozen=True)
class Forecasts:
    """A row for each series, cutoff and time, in that order whatever the order of the input."""

    members: tuple[str, ...]
    levels: np.ndarray  # of the quantiles, ascending; 0.5 is among them if there are any
    values: np.ndarray  # (rows, 1 + levels, members), NaN for no answer
    keys: Keys
    series: np.ndarray
    cutoff: np.ndarray
    time: np.ndarray
    truth: np.ndarray  # NaN where it is unknown
    calendar: times.Calendar
    has_points: bool  # whether most points are the members' own, and not their medians
    gives_quantiles: np.ndarray  # for each member; the others' are borrowed
    unrelated: tuple[str, ...] = ()  # the columns that were found to be no members

    def __len__(self) -> int:
        return len(self.series)

    @property
    def dated(self) -> bool:
        return self.calendar.dated

    @property
    def points(self) -> np.ndarray:
        return self.values[:, POINT]

    @property
    def has_quantiles(self) -> bool:
        return len(self.levels) > 1

    @cached_property
    def horizon(self) -> np.ndarray:
        return self.calendar.steps(self.cutoff, self.time)

    @cached_property
    def path_starts(self) -> np.ndarray:
        """A path is the rows of one series from one cutoff."""
        return np.flatnonzero(starts_run(self.series, self.cutoff))

    @cached_property
    def path_lengths(self) -> np.ndarray:
        return np.diff(self.path_starts, append=len(self))

    @cached_property
    def path(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.path_starts)), self.path_lengths)

    def last_cutoffs(self) -> np.ndarray:
        return self.cutoff[np.flatnonzero(np.diff(self.series, append=-1))]

    def path_means(self, values: np.ndarray) -> np.ndarray:
        return group_means(values, self.path, len(self.path_starts))

    def series_means(self, values: np.ndarray) -> np.ndarray:
        return group_means(values, self.series, len(self.keys))

    def groupings(self) -> list[str]:
        """The ways to divide these rows, from the coarsest to the finest."""
        counts = {COLUMN + name: len(set(self._parts(name))) for name in self.keys.columns}
        shared = [by for by in sorted(counts, key=counts.__getitem__) if counts[by] > 1]
        groups = [by for by in shared if counts[by] < len(self.keys)]
        horizons = [HORIZON] if np.ptp(self.horizon) else []
        return [ALL, *groups, *horizons, *([SERIES] if len(self.keys) > 1 else [])]

    def grouped(self, by: str) -> Groups:
        if by == ALL:
            return Groups(np.array([ALL]), np.zeros(len(self), np.intp))
        if by == SERIES:
            return Groups(self.keys.labels, self.series)
        if by == HORIZON:
            horizons = np.unique(self.horizon)
            return Groups(horizons.astype(str), np.searchsorted(horizons, self.horizon))
        return self.grouped_by_column(by.removeprefix(COLUMN))

    def grouped_by_column(self, column: str) -> Groups:
        labels, codes = np.unique(self._parts(column), return_inverse=True)
        return Groups(labels, codes[self.series])

    def _parts(self, column: str) -> np.ndarray:
        return self.keys.parts[:, self.keys.columns.index(column)]

    def take(self, rows: np.ndarray) -> Self:
        """Some rows in their order, with only the series that they hold."""
        kept, series = np.unique(self.series[rows], return_inverse=True)
        return replace(
            self,
            values=self.values[rows],
            keys=Keys(self.keys.columns, self.keys.parts[kept]),
            series=series,
            cutoff=self.cutoff[rows],
            time=self.time[rows],
            truth=self.truth[rows],
        )


@dataclass(frozen=True)
class Lookup:
    """What a fit keeps for each group, to be found again by the group's label."""

    by: str
    labels: np.ndarray
    table: np.ndarray  # (groups, ...)

    def of_groups(self, labels: np.ndarray, unseen: float) -> np.ndarray:
        return pick(self.table, places(labels.tolist(), self.labels.tolist()), unseen)

    def of_rows(self, forecasts: Forecasts, unseen: float) -> np.ndarray:
        groups = forecasts.grouped(self.by)
        return self.of_groups(groups.labels, unseen)[groups.codes]


def places(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Where each name is among the known ones, or -1."""
    place = {name: k for k, name in enumerate(known)}
    return np.array([place.get(name, -1) for name in names], np.intp)


def pick(table: np.ndarray, where: np.ndarray, unseen: Any, axis: int = 0) -> np.ndarray:
    """`table` at places along an axis, with `unseen` for -1."""
    shape = (*table.shape[:axis], 1, *table.shape[axis + 1 :])
    return np.concatenate([table, np.full(shape, unseen)], axis).take(where, axis)


def starts_run(*columns: np.ndarray) -> np.ndarray:
    """Whether each row differs from the one before it."""
    changed = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.append(True, changed)


def group_means(values: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Of the values that are not NaN, and NaN for a group with none."""
    known = ~np.isnan(values)
    sums = np.bincount(codes, np.where(known, values, 0), count)
    return ratio(sums, np.bincount(codes, known, count), np.nan)


def ratio(top: Any, bottom: Any, otherwise: float = 0.0) -> np.ndarray:
    """`otherwise` where the bottom is not positive."""
    out = np.full(np.broadcast_shapes(np.shape(top), np.shape(bottom)), otherwise)
    return np.divide(top, bottom, out=out, where=bottom > 0)
