"""Times as numbers, the period of the series, and horizons."""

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
_EPOCH = datetime(1970, 1, 1)


class Times(NamedTuple):
    """A column of times. Dates are seconds since 1970, in UTC if they have a zone."""

    distinct: np.ndarray  # ascending
    codes: np.ndarray  # -1 where a row has no time
    dated: bool

    def at(self, rows: Any = slice(None)) -> np.ndarray:
        return np.append(self.distinct, np.nan)[self.codes[rows]]


def read(column: nw.Series[Any], rows: np.ndarray | None = None) -> Times:
    """`rows` are the cells' own rows, if the column is a part of the input's."""
    given = frames.coded(column)
    moments = []
    for place, value in enumerate(given.values):
        try:
            moments.append(_parse(value))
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
        raise InputError(f"column {column.name!r} holds both dates and numbers.")
    seconds = np.array([_as_number(moment) for moment in moments], float)
    distinct = np.unique(seconds[np.isfinite(seconds)])
    places = np.where(np.isfinite(seconds), np.searchsorted(distinct, seconds), -1)
    return Times(distinct, given.spread(places, -1), kinds == {True})


def _parse(value: Any) -> datetime | float | None:
    if hasattr(value, "to_timestamp"):  # a pandas Period
        value = value.to_timestamp()
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, Real):
        return float(value)
    spelling = str(value).strip().replace("/", "-")
    if spelling in ("", "NA"):
        return None
    if not np.isnan(frames.number(spelling)):
        return float(spelling)
    is_month = len(spelling) == len("2024-01")
    return datetime.fromisoformat(f"{spelling}-01" if is_month else spelling)


def parse(text: str) -> float | None:
    """None for what is no time."""
    try:
        return _as_number(_parse(text))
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


def periods_between(start: Any, end: np.ndarray, length: float) -> np.ndarray:
    """Rounding absorbs the lengths of months, and changes to and from summer time."""
    return np.rint((end - start) / length).astype(np.int64)
