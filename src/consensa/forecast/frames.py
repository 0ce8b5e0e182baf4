"""Columns of a pandas or Polars frame as arrays, and arrays as a frame of the same library."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from consensa.errors import InputError

Frame = nw.DataFrame[Any]


class Coded(NamedTuple):
    """A column as its distinct values and, for each row, a place among them or -1 for none."""

    values: list[Any]
    codes: np.ndarray

    def spread(self, each: Any, missing: Any) -> np.ndarray:
        """From something for each distinct value, the same for each row."""
        return np.append(each, missing)[self.codes]


def as_frame(table: Any, what: str, keys: Sequence[str] | None) -> Frame:
    """Levels of a pandas index that are named as `keys`, or else at all, become columns."""
    if nw.dependencies.is_pandas_dataframe(table):
        levels = [name for name in table.index.names if name is not None and name not in table]
        levels = [name for name in levels if keys is None or name in keys]
        table = table.reset_index(levels) if levels else table
    try:
        frame = nw.from_native(table, eager_only=True)
    except TypeError:
        kind = type(table).__name__
        raise InputError(f"{what} must be a pandas or Polars DataFrame, not a {kind}.") from None
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"{what} has two columns of one name. {error}") from None
    return frame.rename({name: str(name) for name in frame.columns if not isinstance(name, str)})


def first_present(frame: Frame, names: Sequence[str]) -> str | None:
    return next((name for name in names if name in frame.columns), None)


def no_column(frame: Frame, name: str, parameter: str) -> InputError:
    columns = ", ".join(frame.columns[:20])
    return InputError(f"there is no column {name!r}; set {parameter} to one of {columns}.")


def coded(column: nw.Series[Any]) -> Coded:
    if column.implementation.is_pandas_like():
        codes, values = column.to_native().factorize()
        return Coded(values.tolist(), codes)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    elif column.dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    distinct = column.drop_nulls().unique()
    if distinct.is_empty():
        return Coded([], np.full(len(column), -1))
    values = keys = distinct.to_list()
    if column.dtype == nw.Datetime:  # Python's own datetimes would lose the column's unit.
        column, keys = column.dt.timestamp("us"), distinct.dt.timestamp("us").to_list()
    places = column.replace_strict(keys, range(len(keys)), return_dtype=nw.Int64)
    return Coded(values, places.fill_null(-1).to_numpy())


def run_starts(frame: Frame) -> np.ndarray:
    """The rows that may differ from the one before."""
    starts = np.zeros(len(frame), bool)
    starts[:1] = True
    for column in frame.iter_columns():
        if column.implementation.is_pandas_like():
            cells = column.to_native().array
            same = cells[1:] == cells[:-1]
            starts[1:] |= ~(same if same.dtype == bool else same.to_numpy(bool, na_value=False))
        else:
            starts[1:] |= (column[1:] != column[:-1]).fill_null(True).to_numpy()
    return np.flatnonzero(starts)


def text(value: Any) -> str:
    """A key's spelling. 7 and 7.0 are one key, since a missing value makes pandas change type."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def numbers(column: nw.Series[Any], member: str | None = None) -> np.ndarray:
    """With NaN where a value is missing."""
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy()
    given = coded(column)
    for place, value in enumerate(given.values):
        if np.isnan(number(value)) and str(value).strip().lower() not in ("", "na", "nan"):
            row = int(np.argmax(given.codes == place))
            raise InputError(
                f"column {column.name!r} holds {value!r} in row {row}, where a number belongs.",
                member=member,
                row=row,
            )
    return given.spread([number(value) for value in given.values], np.nan)


def number(value: Any) -> float:
    """NaN for what is none."""
    try:
        return np.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return np.nan


def combine(codes: Sequence[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct combinations of codes in order. Returns a row that has each
    combination, and each row's number."""
    joint = np.zeros(rows, np.int64)
    size = 1
    for each in codes:
        count = int(each.max(initial=0)) + 1
        if size * count >= 2**62:
            distinct, joint = np.unique(joint, return_inverse=True)
            size = len(distinct)
        joint *= count
        joint += each
        size *= count
    if size > 4 * rows:
        return np.unique(joint, return_index=True, return_inverse=True)[1:]
    example = np.full(size, -1)  # a table of every combination saves the sort
    example[joint] = np.arange(rows)
    present = example >= 0
    return example[present], (np.cumsum(present) - 1)[joint]


def gather(frame: Frame, columns: Sequence[str], rows: np.ndarray) -> Frame:
    return nw.maybe_reset_index(frame.select(*columns)[rows])


def with_arrays(frame: Frame, columns: dict[str, np.ndarray]) -> Frame:
    return frame.with_columns(_series(frame, name, each) for name, each in columns.items())


def with_text(frame: Frame, name: str, texts: Sequence[str | None], codes: np.ndarray) -> Frame:
    distinct = nw.new_series(name, list(texts), nw.String, backend=frame.implementation)
    return frame.with_columns(nw.maybe_reset_index(distinct[codes]))


def from_lines(lines: list[dict[str, Any]], like: Frame) -> Any:
    columns = {name: np.array([line[name] for line in lines]) for name in lines[0]}
    series = {name: _series(like, name, values) for name, values in columns.items()}
    return nw.from_dict(series, backend=like.implementation).to_native()


def _series(like: Frame, name: str, values: np.ndarray) -> nw.Series[Any]:
    series = nw.new_series(name, values, backend=like.implementation)
    if series.dtype.is_float() and not like.implementation.is_pandas_like():
        return series.fill_nan(None)
    return series
