"""The classes of a table, and its columns as those classes."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import polars as pl

from consensa.errors import InputError
from consensa.files import names
from consensa.files.column import Column
from consensa.files.notation import resembles_number
from consensa.panel.spelling import ClassNames, folded, is_whole, slips, spelling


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

    def add_labels(self, column: Column, defining: bool, meant: Collection[str] = ()) -> None:
        """A word such as None is a class only among other words, in a `defining` column. A rare
        spelling of a word is a slip of the hand, unless it is `meant`."""
        texts = list(column.distinct.values())
        words = [text for text in texts if not column.means_missing(text)]
        surely = defining and not all(is_whole(word) for word in words)
        if "NA" in texts and defining and self.find("NA") is None:
            _refuse_doubtful_na(column, words)
        slipped = _slips(column).difference(meant)
        for own in column.vocabularies():
            self.add(
                t for t in own if t not in slipped and not column.means_missing(t, surely=surely)
            )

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

    def without(self, names: Collection[Any]) -> "Classes":
        return Classes(value for value in self.values if value not in names)

    def _unknown(self, column: Column) -> dict[Any, str]:
        texts = column.distinct.items()
        return {
            v: text for v, text in texts if not self.has(text) and not column.means_missing(text)
        }


def _slips(column: Column) -> set[str]:
    """Spellings that a column gives far less often than another one of the same word."""
    texts = column.distinct
    if len(set(map(folded, texts.values()))) == len(texts):
        return set()
    counts: Counter[str] = Counter()
    for value, count in column.values.alias("value").value_counts().rows():
        counts[texts.get(value, "")] += count
    return slips(counts)


def _refuse_doubtful_na(column: Column, others: list[str]) -> None:
    """Among codes such as EU and US, NA may well be North America or Namibia."""
    codes = all(word.isupper() for word in others) and set(others) != {"YES", "NO"}
    if column.missing is None and column.source.is_text and codes and 2 in map(len, others):
        raise InputError(
            f"{column.source.path}, column {column.name!r}: NA could be a class or a missing "
            "value; pass --missing '' if it is a class, or --missing NA"
        )
