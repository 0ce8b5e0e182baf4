"""Count and pick the rows of any `X`, without changing its type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import indexable

from consensa.errors import InputError

Rows = NDArray[np.intp]


def count(data: Any) -> int | None:
    """The number of rows, or None for something that has no rows."""
    if hasattr(data, "shape"):
        return data.shape[0] if data.shape else None
    if isinstance(data, str | dict):
        return None
    if hasattr(data, "__len__"):
        return len(data)
    return count(np.asarray(data))


def require_rows(X: Any) -> int:
    length = count(X)
    if not length:
        raise InputError("X has no rows (0 samples). Pass an array, a frame or a list of rows.")
    return length


def take(data: Any, rows: Rows) -> Any:
    """Rows by position, from an array, a sparse matrix, a frame or a list."""
    (data,) = indexable(data)
    if hasattr(data, "iloc"):
        return data.iloc[rows]
    if hasattr(data, "to_batches"):  # an Arrow table
        return data.take(rows)
    if hasattr(data, "shape"):
        return data[rows]
    return [data[row] for row in rows]
