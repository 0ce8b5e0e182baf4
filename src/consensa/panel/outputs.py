"""Split predictions, in any form that users have them, into one plain output for each member."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex, Column, is_missing
from consensa.panel.kinds import Task
from consensa.panel.view import Sparse

# An array or a column of text; columns by class name; either of them on some rows; or nothing.
Output = Column | dict[Any, Column] | Sparse | None


def split(predictions: Any, task: Task, index: ClassIndex | None) -> dict[str, Output]:
    """The outputs of a mapping or a frame, by member. `index` holds the classes known so far."""
    if isinstance(predictions, Mapping):
        outputs = {str(name): plain(out, f"member {name!r}") for name, out in predictions.items()}
        if len(outputs) < len(predictions):
            raise InputError("two members have the same name once written as text; rename one.")
        return outputs
    columns = {str(name): column for name, column in _columns(predictions).items()}
    if task is Task.REGRESSION:
        return dict(columns)
    grouped: dict[str, dict[str | None, Column]] = {}
    for header, column in columns.items():
        member, suffix = _parse_header(header, index)
        grouped.setdefault(member, {})[suffix] = column
    return {member: _one_output(member, group, index) for member, group in grouped.items()}


def _parse_header(header: str, index: ClassIndex | None) -> tuple[str, str | None]:
    cuts = [i for i in range(1, len(header) - 2) if header.startswith("__", i)]
    if not cuts:
        return header, None
    known = [i for i in cuts if index is not None and index.find(header[i + 2 :]) is not None]
    cut = known[0] if known else cuts[-1]
    return header[:cut], header[cut + 2 :]


def _one_output(member: str, group: dict[str | None, Column], index: ClassIndex | None) -> Output:
    labels_are_a_class = index is not None and index.find("label") is not None and len(group) > 1
    whole = [s for s in group if s is None or (s == "label" and not labels_are_a_class)]
    if not whole:
        return group
    if len(group) > 1:
        first, other = whole[0], next(s for s in group if s != whole[0])
        names = [member if suffix is None else f"{member}__{suffix}" for suffix in (first, other)]
        raise InputError(
            f"column {names[1]!r} cannot stand beside {names[0]!r}: a member has either one column "
            "of labels or one column for each class. Leave one of them out."
        )
    return group[whole[0]]


def is_frame(value: Any) -> bool:
    return nw.dependencies.is_into_dataframe(value)


def _columns(frame: Any) -> dict[Any, Column]:
    try:
        series = nw.from_native(frame, eager_only=True).iter_columns()
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"column names must differ. {' '.join(str(error).split())}") from None
    return {column.name: _column(column) for column in series}


def _column(series: nw.Series) -> Column:
    dtype = series.dtype
    if dtype in (nw.List, nw.Array):
        return _from_sequence(series.to_list(), f"column {series.name!r}")
    if dtype == nw.Categorical and nw.dependencies.is_pandas_like_series(series.to_native()):
        return np.asarray(series.to_native())  # its categories need not be text
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        values = series.to_native()
        if getattr(values, "dtype", None) != np.dtype(object):  # objects may be of mixed types
            return series.cast(nw.String)
    return series.to_numpy()


def plain(output: Any, owner: str) -> Output:
    """One member's output, or the labels, without its container's type."""
    if type(output) is np.ndarray or output is None:
        return output
    if isinstance(output, Sparse):
        return Sparse(np.asarray(output.rows), plain(output.values, owner), output.length)
    if isinstance(output, Mapping):
        return {name: vector(column, owner) for name, column in output.items()}
    if is_frame(output):
        columns = _columns(output)
        # The name that pandas or Polars gives to a lone column is not class 0.
        return columns.popitem()[1] if list(columns) in ([0], ["column_0"]) else columns
    if nw.dependencies.is_into_series(output):
        return _column(nw.from_native(output, series_only=True))
    if isinstance(output, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(output), np.array(None), output.data)
    return _from_sequence(output, owner)


def _from_sequence(output: Any, owner: str) -> np.ndarray:
    if isinstance(output, list | tuple):
        row = next((row for row in output if isinstance(row, list | tuple | np.ndarray)), None)
        if row is not None:
            output = [[np.nan] * len(row) if is_missing(each) else each for each in output]
    try:
        array = np.asarray(output)
    except ValueError:
        raise InputError(f"{owner} has rows of different lengths; make them alike.") from None
    # NumPy would turn a NaN among strings into the class "nan".
    return np.asarray(output, dtype=object) if array.dtype.kind == "U" else array


def vector(values: Any, owner: str) -> Column:
    """One value a row."""
    column = plain(values, owner)
    if isinstance(column, dict) and len(column) == 1:
        (column,) = column.values()
    if isinstance(column, np.ndarray) and column.shape[1:] == (1,):
        column = column[:, 0]
    if isinstance(column, nw.Series) or (isinstance(column, np.ndarray) and column.ndim == 1):
        return column
    raise InputError(f"{owner} must hold one value for each row.")


def numbers(column: Column, owner: str) -> np.ndarray:
    """Floats with NaN for what is missing, without a copy where they are floats already."""
    array = column.to_numpy() if isinstance(column, nw.Series) else column
    if array.dtype in (np.float64, np.float32):
        return array
    if array.dtype.kind in "biuf":
        return array.astype(np.float64)
    result = np.empty(array.shape)
    for place, value in np.ndenumerate(array):
        try:
            if array.dtype.kind in "cmM":
                raise TypeError
            result[place] = np.nan if is_missing(value) else float(value)
        except (TypeError, ValueError):
            raise InputError(
                f"{owner} has {str(value)!r} in row {place[0]}, where a number is needed.",
                row=place[0],
            ) from None
    return result


def check_indexes(predictions: Any, **others: Any) -> None:
    """Refuse pandas objects whose indexes disagree: their rows are not the same rows."""
    if nw.dependencies.get_pandas() is None:
        return
    if isinstance(predictions, Mapping):
        named = {
            f"member {name!r}": output
            for name, output in predictions.items()
            if type(output) not in (np.ndarray, Sparse)
        }
        for owner, output in list(named.items()):
            if isinstance(output, Mapping):
                named |= {f"{owner}, class {name!r},": part for name, part in output.items()}
    else:
        named = {"the predictions": predictions}
    indexed = [
        (owner, value.index)
        for owner, value in (named | others).items()
        if nw.dependencies.is_pandas_series(value) or nw.dependencies.is_pandas_dataframe(value)
    ]
    for owner, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"{owner} and {indexed[0][0]} have different pandas indexes "
                f"({len(index):,} and {len(indexed[0][1]):,} rows). Align them with `.reindex`, "
                "or pass `.to_numpy()` if their rows do match by position."
            )
