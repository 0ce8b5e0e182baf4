"""Short ways to read plain input, where a call for each column would otherwise dominate.

Whatever is not plain gives None, and takes the general way, which has the checks and the errors.
"""

from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex
from consensa.panel.columns import FLOATS
from consensa.panel.gather import Values
from consensa.panel.kinds import Kind

FEW_VALUES = 2_048  # of one member
FEW_ROWS = 1_024  # of a frame


class Stacker:
    def __init__(
        self, members: tuple[str, ...], index: ClassIndex | None, kinds: tuple[Kind, ...]
    ) -> None:
        self.members = members
        self.index = index
        self._kinds = set(kinds)
        self.row = () if index is None else (len(index.classes),)
        self._few = max(FEW_VALUES // max((1, *self.row)), 16)
        self.places = {name: k for k, name in enumerate(members)}
        self._headers: dict[str, int] | None = None

    def mapping(self, outputs: dict[Any, Any]) -> np.ndarray | None:
        """A few rows as (rows, members[, classes]); two classes may be the second's alone."""
        values = [value for value in outputs.values() if value is not None]
        if not values or not set(map(type, values)) <= {np.ndarray, list}:
            return None
        try:
            stacked = self._as_floats(np.array(values)) if len(values[0]) <= self._few else None
        except (TypeError, ValueError):
            return None
        if stacked is None or not stacked.size:
            return None
        if len(values) < len(self.members) or tuple(outputs) != self.members:
            # An outage keeps to this way, or its first call would wait for another kernel.
            if not outputs.keys() <= self.places.keys():
                return None
            whole = np.full((len(self.members), *stacked.shape[1:]), np.nan, stacked.dtype)
            whole[[self.places[name] for name, v in outputs.items() if v is not None]] = stacked
            stacked = whole
        return stacked.swapaxes(0, 1)

    def _as_floats(self, stacked: np.ndarray) -> np.ndarray | None:
        if stacked.dtype in FLOATS and stacked.shape[2:] == self.row:
            return stacked
        if stacked.ndim != 2 or self.index is None:
            return None
        if stacked.dtype in FLOATS and self.row == (2,) and Kind.LABEL not in self._kinds:
            return stacked
        # Among text NumPy writes a missing value as "nan", which must not pass for a class.
        if self._kinds != {Kind.LABEL} or self.index.find("nan") is not None:
            return None
        try:
            codes = self.index.encode(stacked.ravel(), "a member").reshape(*stacked.shape, 1)
        except InputError:
            return None
        return np.where(codes < 0, np.nan, codes == np.arange(len(self.index.classes)))

    def frame(self, frame: Any) -> list[Values] | None:
        """Only for a column of floats for each member and class, under the usual names."""
        pandas = nw.dependencies.is_pandas_dataframe(frame)
        if not (pandas or nw.dependencies.is_polars_dataframe(frame)) or not len(frame):
            return None
        if self._headers is None:
            suffixes = [""] if self.index is None else [f"__{c}" for c in self.index.classes]
            names = [member + suffix for member in self.members for suffix in suffixes]
            self._headers = {name: place for place, name in enumerate(names)}
        places = [self._headers.get(name, -1) for name in list(frame.columns)]
        if sorted(places) != list(range(len(self.members) * max(self.row, default=1))):
            return None
        channels = np.array(places)
        if len(frame) <= FEW_ROWS or (pandas and _is_one_array(frame)):
            pieces = [Values(frame.to_numpy(), channels)]
        else:
            columns = (column for _, column in frame.items()) if pandas else frame.iter_columns()
            pieces = [
                Values(column.to_numpy()[:, None], channels[j : j + 1])
                for j, column in enumerate(columns)
            ]
        return pieces if all(piece.data.dtype in FLOATS for piece in pieces) else None


def _is_one_array(frame: Any) -> bool:
    """Whether pandas can give all the columns without copying them."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())
