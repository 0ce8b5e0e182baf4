"""Match class names across members, labels and column headers."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.panel.columns import Column, as_numpy, is_missing
from consensa.panel.invalid import quote
from consensa.panel.view import MAX_CLASSES

MISSING = -1  # in place of a class index
UNKNOWN = -2


def _spelling(value: Any) -> Any:
    """The same for 1, 1.0, True, "1", "1.0" and "True"."""
    text = str(value)
    for number in (int, float):
        try:
            parsed = number({"True": "1", "False": "0"}.get(text, text))
        except ValueError:
            continue
        return text if is_missing(parsed) else parsed
    return text


class ClassIndex:
    """Finds a class by its value or, where that fits only one class, by another spelling."""

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = classes
        names = classes.tolist()
        self._exact = {name: c for c, name in enumerate(names)}
        counts = Counter(map(_spelling, names))
        self._loose = {_spelling(n): c for c, n in enumerate(names) if counts[_spelling(n)] == 1}
        self._dtype = np.min_scalar_type(-len(names) - 1)

    def find(self, value: Any) -> int | None:
        found = self._exact.get(value)
        return self._loose.get(_spelling(value)) if found is None else found

    def has(self, value: Any) -> bool:
        return self.find(value) is not None

    @property
    def unknown(self) -> str:
        """What a message says of a value that is no class."""
        known = ", ".join(map(quote, self.classes[:10])) + ", ..." * (len(self.classes) > 10)
        return f"is not one of the known classes ({known})"

    def encode(self, column: Column, owner: str) -> np.ndarray:
        """`look_up` for a column in which an unknown class is an error."""
        codes = self.look_up(column)
        if len(codes) and codes.min() == UNKNOWN:
            row = int(codes.argmin())
            value = quote(as_numpy(column)[row])
            raise InputError(
                f"{owner} has the class {value} in row {row}, which {self.unknown}. "
                "Rename it or leave it out.",
                row=row,
            )
        return codes

    def code(self, value: Any) -> int:
        """A label's class index, MISSING or UNKNOWN."""
        if is_missing(value):
            return MISSING
        found = self.find(value)
        return UNKNOWN if found is None else found

    def look_up(self, column: Column) -> np.ndarray:
        """The `code` of each label."""
        if isinstance(column, nw.Series):
            names = distinct(column)
            if not names:
                return np.full(len(column), MISSING, self._dtype)
            codes = list(map(self.code, names))
            series = column.replace_strict(names, codes, default=MISSING, return_dtype=nw.Int16)
            return series.fill_null(MISSING).to_numpy().astype(self._dtype)
        if column.dtype == object or len(column) <= 32:
            values, seen = hashable(column)
            code = {value: self.code(value) for value in seen}
            return np.fromiter(map(code.__getitem__, values), self._dtype, len(values))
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


def hashable(column: np.ndarray) -> tuple[list[Any], set[Any]]:
    """The values, and the distinct ones. A list or a dict in a label's place becomes its text."""
    values = column.tolist()
    try:
        return values, set(values)
    except TypeError:
        values = [value if isinstance(value, Hashable) else str(value) for value in values]
        return values, set(values)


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
        values = list(hashable(column)[1])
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


def choose_classes(
    labelled: Sequence[Any] | None, named: Sequence[Iterable[Any]], widths: Sequence[int]
) -> np.ndarray:
    """The sorted classes, from the labels, each member's class names and bare arrays' widths."""
    names = {_spelling(name): name for member in reversed(named) for name in member}
    if labelled is None:
        exact = {name for member in named for name in member}
        if len({type(name) for name in exact}) == 1 and isinstance(next(iter(exact)), str):
            classes = _from_text(exact, names)
        else:
            classes = list(names.values())
    else:
        # A rare class can be absent from the labels; a misspelt one is named by few members.
        classes, seen = list(labelled), {_spelling(name) for name in labelled}
        spelt = [set(map(_spelling, member)) for member in named]
        votes = Counter(s for member in spelt if len(member & seen) > 1 for s in member - seen)
        text = all(isinstance(name, str) for name in labelled)
        for spelling, count in votes.items():
            if count > max(1, len(named) / 2) and (text or not isinstance(spelling, str)):
                classes.append(str(names[spelling]) if text else spelling)
    width = max(widths, default=0)
    if len(classes) < width and set(classes) <= set(range(width)):
        classes = list(range(width))
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"there are {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            "If the values are quantities, use a regressor."
        )
    if len({isinstance(name, str) for name in classes}) > 1:
        classes = [str(name) for name in classes]
    for name in classes:
        if np.array(name).dtype.kind not in "biufU":
            raise InputError(
                f"the class {name!r} is neither text nor a number; convert the labels to text."
            )
    return np.array(sorted(classes))


def _from_text(exact: set[str], names: dict[Any, Any]) -> list[Any]:
    """Classes that only text names: "1" and "1.0" are one class, but "007" and "7" are two."""
    kept = {name for name in exact if "." not in name}
    spelt = set(map(_spelling, kept))
    return [*kept, *(name for spelling, name in names.items() if spelling not in spelt)]
