"""Turn columns of labels into class indexes."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np

from consensa.panel.columns import Column, is_missing
from consensa.panel.invalid import quote
from consensa.panel.spelling import ClassNames
from consensa.panel.view import MAX_CLASSES

MISSING = -1  # in place of a class index
UNKNOWN = -2


class ClassIndex(ClassNames):
    """Finds the class of each label in a column. If `exact`, text must match letter for letter."""

    def __init__(self, classes: np.ndarray, exact: bool = False) -> None:
        super().__init__(classes.tolist())
        self._letter_for_letter = exact
        self.classes = classes
        self._dtype = np.min_scalar_type(-len(classes) - 1)

    @property
    def unknown(self) -> str:
        """What a message says of a value that is no class."""
        known = ", ".join(map(quote, self.classes[:10])) + ", ..." * (len(self.classes) > 10)
        return f"is not one of the known classes ({known})"

    def code(self, value: Any) -> int:
        """A label's class index, MISSING or UNKNOWN."""
        if is_missing(value):
            return MISSING
        found = self.find(value)
        if found is None:
            return UNKNOWN
        strict = self._letter_for_letter and isinstance(value, str)
        return UNKNOWN if strict and value != str(self.names[found]) else found

    def look_up(self, column: Column) -> np.ndarray:
        """The `code` of each label."""
        if isinstance(column, nw.Series):
            return self._look_up_text(column)
        if column.dtype == object or len(column) <= 32:
            return self._look_up_each(column.tolist())
        if _spans_few_integers(column):
            span = range(int(column.min()), int(column.max()) + 1)
            table = list(map(self.code, span))
            if span.start >= 0 and table == list(span):
                return column.astype(self._dtype, copy=False)
            return np.array(table, self._dtype)[np.subtract(column, span.start, dtype=np.intp)]
        # Most labels show in the first rows, and looking them up costs less than sorting all.
        common = np.unique(column[:1000])
        places = np.searchsorted(common[:-1], column)
        coded = self.look_up(common.astype(object))[places]
        rest = common[places] != column
        unique, inverse = np.unique(column[rest], return_inverse=True)
        coded[rest] = self.look_up(unique.astype(object))[inverse]
        return coded

    def _look_up_text(self, column: nw.Series) -> np.ndarray:
        native = column.to_native()
        if nw.dependencies.is_pandas_series(native):
            places, names = native.factorize()  # -1 for what is missing
            return np.array([*map(self.code, names), MISSING], self._dtype)[places]
        names = distinct(column)
        if not names:
            return np.full(len(column), MISSING, self._dtype)
        codes = list(map(self.code, names))
        series = column.replace_strict(names, codes, default=MISSING, return_dtype=nw.Int16)
        return series.fill_null(MISSING).to_numpy().astype(self._dtype)

    def _look_up_each(self, values: list[Any]) -> np.ndarray:
        codes = _Codes(self.code)
        try:
            return np.fromiter(map(codes.__getitem__, values), self._dtype, len(values))
        except TypeError:
            return self._look_up_each(_hashable(values))


class _Codes(dict[Any, int]):
    """Looks each distinct label up once."""

    def __init__(self, code: Callable[[Any], int]) -> None:
        self._code = code

    def __missing__(self, label: Any) -> int:
        code = self._code(label)
        if code != MISSING or label is None:  # no two NaN are equal, so they would fill it
            self[label] = code
        return code


def _hashable(values: list[Any]) -> list[Any]:
    """A list or a dict in a label's place becomes its text."""
    return [value if np.isscalar(value) or is_missing(value) else str(value) for value in values]


def _distinct_objects(values: list[Any]) -> list[Any]:
    try:
        return list(set(values))
    except TypeError:
        return list(set(_hashable(values)))


def _spans_few_integers(column: np.ndarray) -> bool:
    """Whether a table lookup can stand in for sorting."""
    if column.dtype.kind not in "iu" or not len(column) or int(column.max()) >= 2**62:
        return False
    return int(column.max()) - int(column.min()) < min(len(column), MAX_CLASSES)


def distinct(column: Column) -> list[Any]:
    """The labels that occur in a column."""
    if isinstance(column, nw.Series):
        values = column.unique().to_list()
    elif column.dtype == object or (len(column) <= 200 and column.dtype.kind in "biu"):
        values = _distinct_objects(column.tolist())
    elif _spans_few_integers(column):
        low = int(column.min())
        values = (np.bincount(np.subtract(column, low, dtype=np.intp)).nonzero()[0] + low).tolist()
    else:
        values = np.unique(column).tolist()
    present = [value for value in values if not is_missing(value)]
    # Whole numbers arrive as floats when some are missing.
    if len(present) < len(values) and all(type(v) is float and v == int(v) for v in present):
        return [int(value) for value in present]
    return present
