"""Split predictions, in any form that users have them, into one plain output for each member."""

from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import HEAD_ROWS, Column, is_missing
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
        return _from_sequence(series.to_list())
    if dtype == nw.Categorical and nw.dependencies.is_pandas_like_series(series.to_native()):
        return np.asarray(series.to_native())  # its categories need not be text
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        values = series.to_native()
        if getattr(values, "dtype", None) != np.dtype(object):  # objects may be of mixed types
            return series.cast(nw.String)
    array = series.to_numpy()
    nested = array.dtype == object and any(map(_is_row, array[:HEAD_ROWS]))
    return _from_sequence(array.tolist()) if nested else array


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
    return _from_sequence(output)


def _from_sequence(output: Any) -> np.ndarray:
    try:
        array = np.asarray(output)
    except ValueError:
        return _from_uneven_rows(list(output))
    # NumPy would turn a NaN among strings into the class "nan".
    return np.asarray(output, dtype=object) if array.dtype.kind == "U" else array


def _from_uneven_rows(rows: list[Any]) -> np.ndarray:
    """Rows of the commonest shape. Any other is kept as text in one cell, where it is no number."""
    lengths = [len(row) if _is_row(row) else None for row in rows]
    # Text may be a refusal, so it counts only against lists that hold no probabilities.
    shapes = Counter(n for n, row in zip(lengths, rows, strict=True) if n or _is_number(row))
    labels = all(isinstance(v, str) for row in rows if _is_row(row) for v in row)
    width = None if labels else max(shapes, key=lambda n: (shapes[n], n or 0))
    array = np.full((len(rows), width or 1), None, object)
    for i, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        if length == width:
            array[i] = list(row) if width else row
        elif not is_missing(row):
            array[i, 0] = f"[{row}]" if isinstance(row, Real) else str(row)
    return array


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not is_missing(value)


def vector(values: Any, owner: str, member: str | None = None) -> Column:
    """One value a row."""
    column = plain(values, owner)
    if isinstance(column, dict) and len(column) == 1:
        (column,) = column.values()
    if isinstance(column, np.ndarray) and column.shape[1:] == (1,):
        column = column[:, 0]
    if isinstance(column, nw.Series) or (isinstance(column, np.ndarray) and column.ndim == 1):
        return column
    raise InputError(f"{owner} must hold one value for each row.", member=member)


def is_array(predictions: Any) -> bool:
    if isinstance(predictions, np.ndarray):
        return True
    return not isinstance(predictions, Mapping) and not is_frame(predictions)


def as_array(predictions: Any) -> np.ndarray:
    array = plain(predictions, "the array of predictions")
    if not isinstance(array, np.ndarray) or array.ndim not in (2, 3):
        raise InputError(
            "predictions must be a mapping from member name to output, a data frame, "
            "or an array of shape (rows, members) or (rows, members, classes)."
        )
    if not len(array):
        raise InputError("the predictions have no rows; pass at least one.")
    return array


def count_rows(outputs: dict[str, Output]) -> int:
    lengths: dict[int, str] = {}
    for name, output in outputs.items():
        for part in output.values() if isinstance(output, dict) else [output]:
            if isinstance(part, np.ndarray) and part.ndim not in (1, 2):
                raise InputError(
                    f"member {name!r} has an output of shape {part.shape}; it must be (rows,) or "
                    "(rows, classes), also for a single row.",
                    member=name,
                )
            if part is not None:
                lengths.setdefault(part.length if isinstance(part, Sparse) else len(part), name)
    if len(lengths) > 1:
        counts = ", ".join(f"member {name!r} has {rows:,}" for rows, name in lengths.items())
        raise InputError(f"members differ in rows: {counts}. Use NaN or None for no answer.")
    if not any(lengths):
        raise InputError("the predictions have no rows; pass at least one member's output.")
    return next(iter(lengths))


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
