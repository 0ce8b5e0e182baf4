"""Times as numbers, the calendar of the series, and horizons."""

import re
from datetime import UTC, date, datetime, timedelta
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.forecast import frames

DAY = 86_400.0
MONTH = 365.25 / 12 * DAY
# Months differ in length, so a period this near to a month, a quarter or a year is taken as one.
CALENDAR_PERIODS = (MONTH, 3 * MONTH, 12 * MONTH)
CALENDAR_SLACK = 1.6 * DAY
EVERY_DAY = "1111111"
WORKING_WEEK = 5  # Series that skip days of the week, but keep this many, are of business days.
_EPOCH = datetime(1970, 1, 1)
_MONTH = re.compile(r"(\d{4})-(\d\d)")
_QUARTER = re.compile(r"(\d{4})[- ]?[Qq]([1-4])")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?")


class Calendar(NamedTuple):
    dated: bool
    period: float  # the usual step between times
    weekdays: str = EVERY_DAY  # 1 for each day from Monday on that is a step

    def steps(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Rounding absorbs the lengths of months, and changes to and from summer time."""
        steps = np.rint((end - start) / self.period).astype(np.int64)
        if self.weekdays == EVERY_DAY:
            return steps
        first = _days(start + DAY)
        return np.busday_count(first, first + steps.astype("timedelta64[D]"), self.weekdays)

    def with_weekdays(self, cutoff: np.ndarray, time: np.ndarray) -> "Calendar":
        """Business days, if daily forecasts step over a day of the week that they never name."""
        if not self.dated or self.period != DAY:
            return self
        named = (_days(np.unique(time)).astype(int) + 3) % 7  # 1970 began on a Thursday.
        weekdays = "".join(str(int(day in named)) for day in range(7))
        if weekdays == EVERY_DAY or weekdays.count("1") < WORKING_WEEK:
            return self
        found = self._replace(weekdays=weekdays)
        return found if (found.steps(cutoff, time) != self.steps(cutoff, time)).any() else self


def _days(seconds: np.ndarray) -> np.ndarray:
    """Midnight may be a little before midnight in UTC, which the margin of three hours allows."""
    return np.floor(seconds / DAY + 1 / 8).astype(np.int64).astype("datetime64[D]")


class Times(NamedTuple):
    """A column of times. Dates are seconds since 1970, in UTC if they have a zone."""

    distinct: np.ndarray  # ascending
    codes: np.ndarray  # -1 where a row has no time
    dated: bool

    @classmethod
    def of(cls, moments: np.ndarray, dated: bool) -> "Times":
        known = np.isfinite(moments)
        distinct = np.unique(moments[known])
        return cls(distinct, np.where(known, np.searchsorted(distinct, moments), -1), dated)

    def step(self) -> float | None:
        return period(np.diff(self.distinct), self.dated)

    def at(self, rows: Any = slice(None)) -> np.ndarray:
        return np.append(self.distinct, np.nan)[self.codes[rows]]


def read(column: nw.Series[Any], dated: bool | None, rows: np.ndarray | None = None) -> Times:
    """`dated` is what the fit or another column showed, if anything has. Unless that was numbers,
    a column of nothing but such as 20240131 or 202401 holds dates. `rows` are the cells' own rows,
    if the column is a part of the input's."""
    given = frames.coded(column)
    compact = dated is not False and all(_COMPACT.fullmatch(frames.text(v)) for v in given.values)
    moments = []
    for place, value in enumerate(given.values):
        try:
            moments.append(_parse(value, compact))
        except ValueError:
            first = np.argmax(given.codes == place)
            row = int(first if rows is None else rows[first])
            raise InputError(
                f"column {column.name!r} holds {value!r} in row {row}. A time must be a number or "
                "a date, and a date in text must be written year first, as 2024-01-31 is.",
                row=row,
            ) from None
    kinds = {isinstance(moment, datetime) for moment in moments if moment is not None}
    if len(kinds) > 1:
        first = np.argmax(given.spread([isinstance(each, float) for each in moments], False))
        row = int(first if rows is None else rows[first])
        raise InputError(f"column {column.name!r} holds dates, but a number in row {row}.", row=row)
    found = Times.of(np.array([_as_number(each) for each in moments], float), kinds == {True})
    return found._replace(codes=given.spread(found.codes, -1))


def _parse(value: Any, compact: bool) -> datetime | float | None:
    if hasattr(value, "to_timestamp"):  # a pandas Period
        value = value.to_timestamp()
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if compact and (parts := _COMPACT.fullmatch(frames.text(value))):
        return datetime(int(parts[1]), int(parts[2]), int(parts[3] or 1))
    if isinstance(value, Real):
        return float(value)
    spelling = str(value).strip().replace("/", "-")
    if spelling in ("", "NA"):
        return None
    if not np.isnan(frames.number(spelling)):
        return float(spelling)
    if parts := _QUARTER.fullmatch(spelling):
        return datetime(int(parts[1]), 3 * int(parts[2]) - 2, 1)
    return datetime.fromisoformat(f"{spelling}-01" if _MONTH.fullmatch(spelling) else spelling)


def parse(text: str, dated: bool = False) -> float | None:
    """None for what is no time."""
    try:
        return _as_number(_parse(text, dated))
    except ValueError:
        return None


def _as_number(moment: datetime | float | None) -> float | None:
    if not isinstance(moment, datetime):
        return moment
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def as_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=float(seconds))


def spell(time: float, dated: bool) -> str:
    return str(as_datetime(time)).removesuffix(" 00:00:00") if dated else frames.text(float(time))


def period(gaps: np.ndarray, dated: bool) -> float | None:
    """The usual step between times, from gaps of which only the positive ones count."""
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return None
    usual = float(np.quantile(gaps, 0.5, method="lower"))
    typical = gaps[gaps < 1.15 * usual].mean()  # February beside a longer month
    for length in CALENDAR_PERIODS if dated else ():
        if min(abs(usual - length), abs(typical - length)) <= CALENDAR_SLACK:
            return length
    return usual
