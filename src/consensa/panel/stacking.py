"""Short ways to read floats or labels that are all alike, where a call for each would dominate.

Whatever is not plain gives None, and takes the general way, which has the checks and the errors.
"""

from functools import cached_property
from types import NoneType
from typing import Any

import narwhals as nw
import numpy as np

from consensa.panel import settling
from consensa.panel.classes import UNKNOWN
from consensa.panel.columns import FLOATS
from consensa.panel.containers import unpadded
from consensa.panel.gather import Row, Values
from consensa.panel.kinds import Kind
from consensa.panel.layout import Layout
from consensa.panel.view import Panel

# Up to so many values a member, copying them into one array costs less than a call for each.
FEW_VALUES = 2_048
# The same holds for a frame of up to so many rows.
FEW_ROWS = 1_024
# So few columns are sooner taken one by one than found to be one array.
FEW_COLUMNS = 8
_ARRAYS = {np.ndarray}
_STACKED = {np.ndarray, list, NoneType}


class Stacker:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        kinds = set(layout.kinds)
        self._applies = layout.calibration is None
        self._only_labels = kinds == {Kind.LABEL}
        self._row = () if layout.classes is None else (layout.width,)
        lone_columns = layout.width == 2 and kinds == {Kind.PROBABILITIES}
        self._row_shapes = {self._row, ()} if lone_columns else {self._row}
        self._one_row = (1, *self._row)
        self._few = max(FEW_VALUES // layout.width, 16)
        self._whole = np.zeros(len(layout.members), np.int8)

    def whole(self, array: np.ndarray) -> Panel:
        """Floats, (rows, members[, classes]). For two classes they may be the second's alone."""
        channels, forms = self._places(array.shape[2:])
        piece = Values(array.reshape(len(array), channels.size), channels.ravel())
        return self._layout.panel(len(array), (piece,), forms)

    def _places(self, row: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The members' channels and forms, if a row of each one's output has this shape."""
        if row or self._row != (2,):
            return self._layout.channels, self._whole
        return self._layout.channels[:, 1:].copy(), self._whole + settling.FIRST_IMPLIED

    def array(self, array: np.ndarray) -> Panel | None:
        if (
            not self._applies
            or array.dtype not in FLOATS
            or array.shape[2:] not in self._row_shapes
        ):
            return None
        return self.whole(array) if array.ndim == 2 or array.flags.c_contiguous else None

    def mapping(self, outputs: dict[Any, Any]) -> Panel | None:
        members = self._layout.members
        values = list(outputs.values())
        types = set(map(type, values))
        if NoneType in types:
            values = [value for value in values if value is not None]
        if not self._applies or not values or not types <= _STACKED:
            return None
        try:
            if len(values[0]) > self._few:
                return self._separately(outputs)
            stacked = self._as_floats(np.asarray(values) if types == _ARRAYS else unpadded(values))
        except (TypeError, ValueError):
            return None
        if stacked is None or not stacked.size:
            return None
        if NoneType in types or tuple(outputs) != members:
            # An outage keeps to this way, or its first call would wait for another kernel.
            places = self._layout.places
            if not outputs.keys() <= places.keys():
                return None
            whole = np.full((len(members), *stacked.shape[1:]), np.nan, stacked.dtype)
            whole[[places[name] for name, v in outputs.items() if v is not None]] = stacked
            stacked = whole
        if stacked.shape[1:] == self._one_row:
            return self._layout.panel(1, (Row(stacked.ravel()),), self._whole)
        return self.whole(stacked.swapaxes(0, 1))

    def _separately(self, outputs: dict[Any, Any]) -> Panel | None:
        """Long arrays stay where they are."""
        arrays: list[Any] = list(map(outputs.get, self._layout.members))
        if len(outputs) != len(arrays) or set(map(type, arrays)) != {np.ndarray}:
            return None
        shape = arrays[0].shape
        alike = all(array.shape == shape and array.dtype in FLOATS for array in arrays)
        if not alike or shape[1:] not in self._row_shapes:
            return None
        channels, forms = self._places(shape[1:])
        columns = (array if shape[1:] else array[:, None] for array in arrays)
        return self._layout.panel(shape[0], list(map(Values, columns, channels)), forms)

    def _as_floats(self, stacked: np.ndarray) -> np.ndarray | None:
        if stacked.dtype in FLOATS and stacked.shape[2:] in self._row_shapes:
            return stacked
        index = self._layout.index
        if stacked.ndim != 2 or index is None:
            return None
        # Among text NumPy writes a missing value as "nan", which must not pass for a class.
        if not self._only_labels or index.has("nan"):
            return None
        codes = index.look_up(stacked.ravel()).reshape(*stacked.shape, 1)
        if (codes == UNKNOWN).any():
            return None
        return np.where(codes < 0, np.nan, codes == np.arange(self._layout.width))

    def frame(self, frame: Any) -> Panel | None:
        """Only for a column for each member, or each member and class, under the usual names."""
        pandas = nw.dependencies.is_pandas_dataframe(frame)
        known = pandas or nw.dependencies.is_polars_dataframe(frame)
        if not self._applies or not known or not len(frame):
            return None
        names = list(frame.columns)
        row = () if len(names) == len(self._layout.members) else self._row
        headers = self._class_headers if row else self._layout.places
        places = [headers.get(name, -1) for name in names]
        if sorted(places) != list(range(len(headers))):
            return None
        if row not in self._row_shapes:
            if not self._only_labels or len(frame) > self._few:
                return None
            return self.mapping(dict(zip(names, frame.to_numpy().T, strict=True)))
        channels, forms = self._places(row)
        channels = channels.ravel()[places]
        wide = pandas and len(names) > FEW_COLUMNS
        if len(frame) <= FEW_ROWS or (wide and _is_one_array(frame)):
            pieces = [Values(frame.to_numpy(), channels)]
        else:
            columns = (column for _, column in frame.items()) if pandas else frame.iter_columns()
            pieces = [
                Values(column.to_numpy()[:, None], channels[j : j + 1])
                for j, column in enumerate(columns)
            ]
        if any(piece.data.dtype not in FLOATS for piece in pieces):
            return None
        return self._layout.panel(len(frame), pieces, forms)

    @cached_property
    def _class_headers(self) -> dict[str, int]:
        classes = self._layout.classes
        assert classes is not None
        names = [f"{member}__{name}" for member in self._layout.members for name in classes]
        return {name: place for place, name in enumerate(names)}


def _is_one_array(frame: Any) -> bool:
    """Whether pandas can give all the columns without copying them."""
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())
