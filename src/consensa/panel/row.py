"""A short way to read one row, where NumPy's calls for each member would dominate.

Whatever is not plain gives None, and takes the general way, which has the checks and the errors.
"""

from typing import Any

import numpy as np

from consensa.panel import gather, settling
from consensa.panel.kinds import Kind
from consensa.panel.layout import Layout
from consensa.panel.view import CROWD_SHARE, Panel

_KEYS = ("label", "confidence", "score")
_VALUES = {float, int, bool, str, dict, type(None)}


class _NotPlainError(Exception):
    pass


class RowReader:
    """Each writer puts a member's value into its cells, and returns the member's form."""

    def __init__(self, schema: Layout) -> None:
        members = schema.members
        calibration = schema.calibration
        names = [] if schema.index is None else schema.index.names
        self._schema = schema
        self._least = CROWD_SHARE * len(members)  # fewer answers are better kept as a list
        self._width = schema.width
        self._codes = {name: c for c, name in enumerate(names)}
        self._places = {
            name: (k, k * self._width, _WRITERS[kind])
            for k, (name, kind) in enumerate(zip(members, schema.kinds, strict=True))
        }
        self._whole = np.zeros(len(members), np.int8)
        silent = np.zeros((len(members), self._width))
        silent[:, 0] = np.nan
        if calibration is not None:
            silent[calibration.members] = np.nan
        self._limits = schema.limits.tolist()
        self._silent = silent.ravel()
        self._keys_are_classes = any(str(name).strip().lower() in _KEYS for name in names)

    def read(self, outputs: dict[Any, Any]) -> Panel | None:
        if len(outputs) < self._least:
            return None
        values = self._silent.copy()
        cells = values.data  # it takes a float several times faster than the array does
        forms = None
        anyone = False
        try:
            for name, output in outputs.items():
                k, first, write = self._places[name]
                value = _only(output)
                anyone = anyone or output is not None
                if value is not None and (form := write(self, cells, k, first, value)):
                    forms = self._whole.copy() if forms is None else forms
                    forms[k] = form
        except (_NotPlainError, KeyError, TypeError, ValueError, OverflowError):
            return None
        if not anyone:
            return None
        return self._schema.panel(1, (gather.Row(values),), self._whole if forms is None else forms)

    def _number(self, cells: Any, k: int, first: int, value: Any) -> int:
        cells[first] = value
        return settling.WHOLE

    def _label(self, cells: Any, k: int, first: int, value: Any) -> int:
        if value == value:
            cells[first] = 0.0
            cells[first + self._codes[value]] = 1.0
        return settling.WHOLE

    def _probabilities(self, cells: Any, k: int, first: int, value: Any, lone: int = 1) -> int:
        if isinstance(value, float) and self._width == 2:
            cells[first + lone] = value
            return settling.lone_form(lone)
        return self._each_class(cells, first, value)

    def _first_probability(self, cells: Any, k: int, first: int, value: Any) -> int:
        return self._probabilities(cells, k, first, value, lone=0)

    def _confidence(self, cells: Any, k: int, first: int, value: Any) -> int:
        if self._keys_are_classes or type(value) is not dict or len(value) != 2:
            raise _NotPlainError
        label = _only(value["label"])
        stated = _only(value["confidence" if "confidence" in value else "score"])
        if label is not None:
            cells[first] = self._codes[label]
        if stated is not None:
            low, high = self._limits[k]
            if stated < low or stated > high:
                raise _NotPlainError
            cells[first + 1] = stated
        return settling.WHOLE

    def _score(self, cells: Any, k: int, first: int, value: Any) -> int:
        if self._keys_are_classes or type(value) is not dict or len(value) != 1:
            raise _NotPlainError
        score = _only(value["score"])
        low, high = self._limits[k]
        if self._width == 2 and type(score) is not list:
            usual = low <= score <= high
            cells[first] = 0.0
            cells[first + 1] = score
        else:
            self._each_class(cells, first, score)
            own = cells[first : first + self._width].tolist()
            own = [own[1] - own[0]] if self._width == 2 else own
            usual = low <= min(own) and max(own) <= high
        if not usual:
            raise _NotPlainError
        return settling.WHOLE

    def _each_class(self, cells: Any, first: int, value: Any) -> int:
        if type(value) not in (list, dict) or len(value) != self._width:
            raise _NotPlainError
        if type(value) is list:
            cells.obj[first : first + self._width] = value
        else:
            for name, own in value.items():
                cells[first + self._codes[name]] = own
        return settling.WHOLE


def _only(output: Any) -> Any:
    """The value in a batch of one row, or the value itself."""
    kind = type(output)
    if kind is np.ndarray or kind is list:
        if len(output) == 1:
            return output[0] if kind is list else output.tolist()[0]
    elif kind in _VALUES or isinstance(output, np.generic):
        return output
    raise _NotPlainError


_WRITERS = {
    Kind.NUMBER: RowReader._number,
    Kind.LABEL: RowReader._label,
    Kind.PROBABILITIES: RowReader._probabilities,
    Kind.FIRST_PROBABILITY: RowReader._first_probability,
    Kind.CONFIDENCE: RowReader._confidence,
    Kind.SCORE: RowReader._score,
}
