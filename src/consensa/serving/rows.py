"""Count and pick the rows of any `X`, without changing its type."""

from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import indexable

from consensa.errors import InputError
from consensa.panel.containers import is_frame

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


def items(data: Any) -> list[Any]:
    """Each row by itself. A frame's row is a dict by column."""
    if is_frame(data):
        return nw.from_native(data, eager_only=True).rows(named=True)
    if sparse.issparse(data):
        return list(sparse.csr_matrix(data))
    return data.tolist() if isinstance(data, np.ndarray) and data.ndim == 1 else list(data)


def incomplete(data: Any) -> NDArray[np.bool_]:
    """The rows with a missing or infinite value, as far as that is plain to see."""
    found = np.zeros(require_rows(data), bool)
    if is_frame(data):
        for column in nw.from_native(data, eager_only=True).iter_columns():
            found |= column.is_null().to_numpy()
            if column.dtype.is_float():
                found |= ~np.isfinite(column.fill_null(0).to_numpy().astype(float))
    elif isinstance(data, np.ndarray) and data.dtype.kind == "f":
        found |= ~np.isfinite(data).reshape(len(data), -1).all(1)
    return found
