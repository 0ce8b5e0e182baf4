"""Take one member's output, or the labels, out of whatever holds it."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain, compress
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel.columns import FLOATS, HEAD_ROWS, Column, is_missing
from consensa.panel.names import Role, role_of

Plain = Column | dict[Any, Any] | None  # an array or a series of text, or such by name
# Up to so many labels, a library's calls cost more than a loop over them.
FEW_LABELS = 2_000
TWO_DIMENSIONAL_Y = (
    "y must hold one value for each row. If it is one-hot, pass y.argmax(axis=1). For several "
    "targets or labels a row, fit one blend for each column of y. If each row lists the answers "
    "that count as right, use BlendAnswers."
)
_ROWS = (list, tuple, np.ndarray)


def is_frame(value: Any) -> bool:
    return type(value) is not np.ndarray and nw.dependencies.is_into_dataframe(value)


def plain(output: Any) -> Plain:
    if output is None or isinstance(output, nw.Series):
        return output
    if type(output) is np.ndarray:
        return _from_array(output)
    if isinstance(output, Mapping):
        return {name: plain(column) for name, column in output.items()}
    if nw.dependencies.is_pandas_series(output) and output.dtype in FLOATS:
        return output.to_numpy()  # wrapping it would take longer than combining 20,000 rows
    if is_frame(output):
        columns = frame_columns(output)
        # The name that pandas or Polars gives to a lone column is not class 0.
        return columns.popitem()[1] if list(columns) in ([0], ["column_0"]) else columns
    if nw.dependencies.is_into_series(output):
        return _from_series(nw.from_native(output, series_only=True))
    if isinstance(output, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(output), np.array(None), output.data)
    if isinstance(output, list | tuple):
        return _from_rows(output)
    return _from_array(np.asarray(output))


def vector(values: Any, owner: str, member: str | None = None) -> Column:
    """One value a row."""
    column = plain(values)
    if isinstance(column, dict) and len(column) == 1:
        (column,) = column.values()
    if isinstance(column, np.ndarray) and column.shape[1:] == (1,):
        column = column[:, 0]
    if isinstance(column, nw.Series) or (isinstance(column, np.ndarray) and column.ndim == 1):
        return column
    raise InputError(f"{owner} must hold one value for each row.", member=member)


def target_column(y: Any) -> Column:
    try:
        return vector(y, "y")
    except InputError:
        raise InputError(TWO_DIMENSIONAL_Y) from None


def frame_columns(frame: Any) -> dict[Any, Plain]:
    try:
        series = nw.from_native(frame, eager_only=True).iter_columns()
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"column names must differ. {' '.join(str(error).split())}") from None
    return {column.name: _from_series(column) for column in series}


def _from_series(series: nw.Series) -> Plain:
    dtype = series.dtype
    if dtype in (nw.List, nw.Array, nw.Struct):
        return _from_rows(series.to_list())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return _from_labels(series)
    return _from_array(series.to_numpy())


def _from_labels(series: nw.Series) -> Plain:
    """Long columns of text stay with their library, which finds the distinct values faster."""
    native = series.to_native()
    long = len(series) > FEW_LABELS
    if not nw.dependencies.is_pandas_series(native):
        return series.cast(nw.String) if long else np.array(series.to_list(), object)
    values = native.cat.categories if series.dtype != nw.String else native
    # Objects may be of mixed types, and categories need not be text.
    text = values.dtype.name in ("str", "string")
    return series if long and text else _from_array(np.asarray(native))


def _from_array(array: np.ndarray) -> Plain:
    """An array of objects may hold a list or a record for each row."""
    if array.dtype != object or array.ndim != 1:
        return array
    first = next((value for value in array if not is_missing(value)), None)
    nested = any(isinstance(value, (dict, *_ROWS)) for value in (first, *array[:HEAD_ROWS]))
    return _from_rows(array.tolist()) if nested else array


def _from_rows(rows: list[Any] | tuple[Any, ...]) -> Plain:
    types = set(map(type, rows))
    if types & {list, np.ndarray} and any(map(_is_ranking, rows[:HEAD_ROWS])):
        return _from_records([_from_ranking(row) if _is_ranking(row) else row for row in rows])
    if any(issubclass(kind, Mapping) for kind in types) and _are_records(rows):
        return _from_records(rows)
    try:
        array = unpadded(rows)
    except ValueError:
        return _from_uneven_rows(rows)
    if array.shape[1:] == (0,):  # each row is an empty list
        return np.full(len(array), np.nan)
    # NumPy would turn a NaN among strings into the class "nan".
    return np.asarray(rows, dtype=object) if array.dtype.kind == "U" else array


def unpadded(rows: list[Any] | tuple[Any, ...]) -> np.ndarray:
    """`np.asarray`, except that text stays in objects. NumPy would pad every cell to the longest
    text, so that one long reply could take gigabytes."""
    cells = rows
    while str not in (types := set(map(type, cells))):
        if types.isdisjoint((list, tuple)):
            return np.asarray(rows)
        cells = list(chain.from_iterable(cell for cell in cells if type(cell) in (list, tuple)))
    array = np.array(rows, object)
    if not set(map(type, array.flat)).isdisjoint(_ROWS):
        raise ValueError("the rows differ in shape")
    return array


def _is_ranking(row: Any) -> bool:
    """A label and a score for each class, as a Hugging Face pipeline gives with `top_k`."""
    if not isinstance(row, list | np.ndarray) or not len(row):
        return False
    return all(isinstance(each, Mapping) and {"label", "score"} <= each.keys() for each in row)


def _from_ranking(row: Any) -> dict[Any, Any]:
    return dict(row[0]) if len(row) == 1 else {each["label"]: each["score"] for each in row}


def _are_records(rows: Any) -> bool:
    """Not if they are a few among plain numbers."""
    records = sum(map(_is_record, rows))
    return records >= max(sum(_is_number(row) or isinstance(row, _ROWS) for row in rows) / 2, 1)


def _is_record(row: Any) -> bool:
    """Whether it holds an answer, which a service's error message does not."""
    if not isinstance(row, Mapping):
        return False
    if any(role_of(key) is not Role.PROBABILITY for key in row):
        return True
    numbers = all(isinstance(value, Real) or is_missing(value) for value in row.values())
    return bool(row) and numbers and not (row.get("error") or 0) > 1  # a code, not a probability


def _from_records(rows: Any) -> dict[Any, Plain]:
    """A column for each key. A row that is no record goes to the label's column, or the first."""
    is_record = list(map(_is_record, rows))
    keys = dict.fromkeys(key for row in compress(rows, is_record) for key in row)
    main = next((key for key in keys if role_of(key) is Role.LABEL), next(iter(keys)))
    blank = dict.fromkeys(keys)
    pairs = zip(rows, is_record, strict=True)
    records = [row if record else blank | {main: _as_reply(row)} for row, record in pairs]
    # A record of probabilities need not list the classes that have none.
    listed = len(keys) > 1 and all(role_of(key) is Role.PROBABILITY for key in keys)
    absent = 0.0 if listed else None
    return {key: _from_rows([record.get(key, absent) for record in records]) for key in keys}


def _as_reply(row: Any) -> Any:
    """A label, nothing, or else text that is no number."""
    if isinstance(row, (Mapping, *_ROWS)):
        return str(row) if len(row) else None
    return row


def _from_uneven_rows(rows: Any) -> np.ndarray:
    """Rows of the commonest shape. Any other is kept as text in one cell, where it is no number."""
    lengths = [len(row) if isinstance(row, _ROWS) else None for row in rows]
    # Text may be a refusal, so it does not count against rows of numbers.
    shapes = Counter(n for n, row in zip(lengths, rows, strict=True) if n or _is_number(row))
    only_text = all(isinstance(v, str) for row in rows if isinstance(row, _ROWS) for v in row)
    width = None if only_text else max(shapes, key=lambda n: (shapes[n], n or 0))
    array = np.full((len(rows), width or 1), None, object)
    for i, (row, length) in enumerate(zip(rows, lengths, strict=True)):
        if length == width:
            for c, value in enumerate(row if width else [row]):
                array[i, c] = value
        elif length != 0 and not is_missing(row):
            array[i, 0] = f"[{row}]" if _is_number(row) else str(row)
    return array


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not is_missing(value)
