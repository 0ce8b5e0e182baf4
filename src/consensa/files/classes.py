"""Class names: kept as typed, and recognised under the other spellings that files give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any
from unicodedata import normalize

import polars as pl

from consensa.errors import InputError
from consensa.files import names
from consensa.files.column import Column
from consensa.files.notation import resembles_number

# 1, 1.0 and 1,0 are one class. 007 and 1.10 are names, and stay as they are.
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})([.,]0+)?")
_UNNAMED = re.compile(r"^label_(?=\d+$)")  # Hugging Face's LABEL_0, for a class without a name


def _spelling(text: str) -> str:
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def _folded(text: str) -> str:
    text = normalize("NFKC", text).strip().removeprefix("+").casefold()
    return _spelling(_UNNAMED.sub("", text))


class Classes:
    """A growing set of classes. A column that uses both `a` and `A` tells them apart."""

    def __init__(self, known: Iterable[Any] = ()) -> None:
        self.values: dict[str, Any] = {}
        self._alike: dict[str, list[str]] = defaultdict(list)
        for value in known:
            self._put(str(value), value)

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        return names.some(sorted(self.values))

    def find(self, text: str) -> Any:
        """The class that the text names, or None."""
        for name in (text, _spelling(text)):
            if name in self.values:
                return self.values[name]
        alike = self._alike.get(_folded(text), ())
        return self.values[alike[0]] if len(alike) == 1 else None

    def has(self, text: str) -> bool:
        return self.find(text) is not None

    def add(self, texts: Iterable[str]) -> None:
        spellings = defaultdict(list)
        for name in dict.fromkeys(map(_spelling, texts)):
            spellings[_folded(name)].append(name)
        for alike in spellings.values():
            if len(alike) > 1 or self.find(alike[0]) is None:
                for name in alike:
                    self._put(name, name)

    def add_labels(self, column: Column, defining: bool, meant: Collection[str] = ()) -> None:
        """A word such as None is a class only among other words, in a `defining` column. A rare
        spelling of a word is a slip of the hand, unless it is `meant`."""
        texts = list(column.distinct.values())
        words = [text for text in texts if not column.means_missing(text)]
        surely = defining and not all(_WHOLE.fullmatch(word) for word in words)
        if "NA" in texts and defining and self.find("NA") is None:
            _refuse_doubtful_na(column, words)
        slips = _slips(column).difference(meant)
        for own in column.vocabularies():
            self.add(
                t for t in own if t not in slips and not column.means_missing(t, surely=surely)
            )

    def typed_like(self, column: Column) -> "Classes":
        """The same classes as the Python values that a model should hold."""
        if column.values.dtype == pl.Boolean and set(self.values) <= {"True", "False"}:
            return Classes(name == "True" for name in self.values)
        untyped = column.suffix or column.source.is_text or column.values.dtype.is_numeric()
        if untyped and all(_WHOLE.fullmatch(name) for name in self.values):
            return Classes(map(int, self.values))
        return self

    def covers(self, column: Column) -> bool:
        """Whether every number in the column names a class."""
        column.require_plain()
        if column.values.head(1000).n_unique() > 4 * len(self) + 20:
            return False
        unknown = [text for text in column.distinct.values() if self._is_unknown(text, column)]
        return not resembles_number(pl.Series(unknown, dtype=pl.String)).any()

    def labels(self, column: Column, strict: bool = False) -> pl.Series:
        """The column as classes, with null for no answer. Other text stays, unless `strict`."""
        found = {value: self.find(text) for value, text in column.distinct.items()}
        unknown = {v: text for v, text in column.distinct.items() if self._is_unknown(text, column)}
        if unknown and strict:
            position = (column.values == next(iter(unknown))).arg_true()[0]
            column.refuse(position, f"is not one of the classes ({self})")
        dtype = pl.Series(list(self.values.values())[:1]).dtype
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
        return Classes(value for value in self.values.values() if value not in names)

    def _is_unknown(self, text: str, column: Column) -> bool:
        return self.find(text) is None and not column.means_missing(text)

    def _put(self, name: str, value: Any) -> None:
        if name not in self.values:
            self.values[name] = value
            self._alike[_folded(name)].append(name)


def _slips(column: Column) -> set[str]:
    """Spellings that a column gives far less often than another one of the same word."""
    texts = column.distinct
    if len(set(map(_folded, texts.values()))) == len(texts):
        return set()
    counts: Counter[str] = Counter()
    for value, count in column.values.alias("value").value_counts().rows():
        counts[texts.get(value, "")] += count
    most = {_folded(text): count for text, count in reversed(counts.most_common())}
    return {text for text, count in counts.items() if 5 * count < most[_folded(text)]}


def _refuse_doubtful_na(column: Column, others: list[str]) -> None:
    """Among codes such as EU and US, NA may well be North America or Namibia."""
    codes = all(word.isupper() for word in others) and set(others) != {"YES", "NO"}
    if column.missing is None and column.source.is_text and codes and 2 in map(len, others):
        raise InputError(
            f"{column.source.path}, column {column.name!r}: NA could be a class or a missing "
            "value; pass --missing '' if it is a class, or --missing NA"
        )
