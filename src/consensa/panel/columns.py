"""One column of a member's output, and what its values are."""

import math
from contextlib import suppress
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel.invalid import quote

Column = np.ndarray | nw.Series  # a series only for text, which NumPy would turn into objects
FLOATS = np.dtype(np.float64), np.dtype(np.float32)
# So many rows show what a column holds, which spares a pass over the rest.
HEAD_ROWS = 100
# So many rows show how columns relate, to about two points in a hundred.
SAMPLE_ROWS = 2_048
_NO_ROWS = np.empty(0, np.intp)


def is_missing(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return not math.isfinite(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def as_numpy(column: Column) -> np.ndarray:
    return column.to_numpy() if isinstance(column, nw.Series) else column


def is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"


def to_floats(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Floats with NaN for what is missing or no number, and the flat places of the latter.

    Floats are not copied.
    """
    array = as_numpy(column)
    if array.dtype in FLOATS:
        return array, _NO_ROWS
    if array.dtype.kind in "cmM":
        return np.full(array.shape, np.nan), np.arange(array.size)
    with suppress(TypeError, ValueError, OverflowError):
        return array.astype(np.float64), _NO_ROWS
    floats = np.full(array.size, np.nan)
    unreadable = []
    for place, value in enumerate(array.ravel().tolist()):
        try:
            floats[place] = float(value)
        except (TypeError, ValueError, OverflowError):
            if not is_missing(value):
                unreadable.append(place)
    return floats.reshape(array.shape), np.array(unreadable, np.intp)


def numbers(column: Column, owner: str) -> np.ndarray:
    """`to_floats` for a column in which text is an error."""
    floats, unreadable = to_floats(column)
    if len(unreadable):
        row = int(unreadable[0])
        value = quote(as_numpy(column)[row])
        raise InputError(f"{owner} has {value} in row {row}, where a number is needed.", row=row)
    return floats


def has_fractions(column: Column) -> bool:
    """Whether a number in the column is not whole. Text that spells a number does not count."""
    if not isinstance(column, np.ndarray):
        return False
    if column.dtype == object:
        column = np.array([v for v in column.tolist() if isinstance(v, float | np.floating)], float)
    if column.dtype.kind != "f":
        return False
    return any((np.floor(part) < part).any() for part in (column[:HEAD_ROWS], column))


def holds_floats(column: Column) -> bool:
    """Whether the column is of numbers and not plainly of integers, even if all are whole."""
    if not isinstance(column, np.ndarray):
        return False
    if column.dtype == object:
        return all(isinstance(value, Real) or is_missing(value) for value in column)
    return column.dtype.kind == "f"
