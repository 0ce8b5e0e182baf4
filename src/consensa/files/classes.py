"""The classes of a table, and its columns as those classes."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from consensa.files import names
from consensa.files.column import Column
from consensa.files.notation import resembles_number
from consensa.panel.spelling import ClassNames, is_whole, spelling


class Classes:
    """A growing set of classes: text while a table is first read, then a model's own values."""

    def __init__(self, known: Iterable[Any] = ()) -> None:
        self._names = ClassNames(known)

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        return names.some(sorted(self.values))

    @property
    def values(self) -> list[Any]:
        return self._names.names

    def find(self, text: str) -> Any:
        """The class that the text names, or None."""
        place = self._names.find(text)
        return None if place is None else self.values[place]

    def has(self, text: str) -> bool:
        return self._names.has(text)

    def add(self, texts: Iterable[str]) -> None:
        self._names.add(spelling(text) if is_whole(text) else text for text in texts)

    def typed_like(self, column: Column) -> "Classes":
        """The same classes as the Python values that a model should hold."""
        if column.values.dtype == pl.Boolean and set(self.values) <= {"True", "False"}:
            return Classes(name == "True" for name in self.values)
        untyped = column.suffix or column.source.is_text or column.values.dtype.is_numeric()
        if untyped and all(is_whole(name) for name in self.values):
            return Classes(map(int, self.values))
        return self

    def covers(self, column: Column) -> bool:
        """Whether every number in the column names a class."""
        column.require_plain()
        if column.values.head(1000).n_unique() > 4 * len(self) + 20:
            return False
        unknown = list(self._unknown(column).values())
        return not resembles_number(pl.Series(unknown, dtype=pl.String)).any()

    def unknown_rows(self, column: Column) -> pl.Series:
        """The positions of the cells that are neither a class nor missing."""
        unknown = pl.Series(list(self._unknown(column)), dtype=column.values.dtype)
        return column.values.is_in(unknown.implode()).arg_true()

    def labels(self, column: Column) -> pl.Series:
        """The column as classes, with null for no answer. Other text stays."""
        found = {value: self.find(text) for value, text in column.distinct.items()}
        unknown = self._unknown(column)
        dtype = pl.Series(self.values[:1]).dtype
        if column.values.dtype.is_integer() and dtype.is_integer():
            return column.cells
        if unknown:
            found = {value: str(name) for value, name in found.items() if name is not None}
            return column.values.replace_strict(
                found | unknown, default=None, return_dtype=pl.String
            )
        if not found:
            return pl.Series(dtype=dtype).extend_constant(None, len(column.values))
        return column.values.replace_strict(found, default=None, return_dtype=dtype)

    def _unknown(self, column: Column) -> dict[Any, str]:
        texts = column.distinct.items()
        return {
            v: text for v, text in texts if not self.has(text) and not column.means_missing(text)
        }
