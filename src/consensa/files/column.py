"""A column as the file has it, and its cells as numbers or as labels."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files.notation import resembles_number
from consensa.files.source import Source
from consensa.panel.columns import SAMPLE_ROWS
from consensa.panel.names import Meaning, Role

# What R, pandas and spreadsheets write for a missing value.
MISSING = frozenset(
    "NA N/A n/a NaN nan <NA> #N/A #NV #DIV/0! #VALUE! #NUM! #REF! #NAME? #NULL!".split()  # noqa: SIM905
)
# Missing among numbers, but a plausible name for a class.
NOTHING = frozenset({"None", "none", "NULL", "null"})
# It stands between the answers that count as right for one row, so that they fit in one cell.
SEPARATOR = "\0"
_PLAIN = (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Null)


@dataclass(frozen=True, eq=False)
class Column:
    """`rows` places the values in the table; None means that there is one value a row.

    A long table with many members keeps those whose cells are alike in one column, or the calls
    for each would cost more than their answers. `pooled` then gives each one's number of cells.
    """

    source: Source
    name: str
    values: pl.Series
    lines: pl.Series
    member: str
    suffix: str | None = None
    rows: np.ndarray | None = None
    missing: frozenset[str] | None = None  # from --missing, in place of the usual spellings
    length: int = 0  # the table's, where there are `rows`
    pooled: dict[str, int] | None = None
    meaning: Meaning | None = None  # of the suffix
    claim: str | None = None  # of a file's lone column: the class that its name may stand for

    @property
    def members(self) -> list[str]:
        return [self.member] if self.pooled is None else list(self.pooled)

    @property
    def owners(self) -> np.ndarray:
        """For each cell, the place of its member in `members`."""
        counts = [len(self.values)] if self.pooled is None else list(self.pooled.values())
        return np.arange(len(counts)).repeat(counts)

    def renamed(self, names: Mapping[str, str]) -> "Column":
        """The cells of these members, under their new names."""
        if self.pooled is None or self.rows is None:
            return replace(self, member=names[self.member])
        kept = np.flatnonzero(np.array([name in names for name in self.pooled])[self.owners])
        pooled = {names[name]: count for name, count in self.pooled.items() if name in names}
        column = self if len(kept) == len(self.rows) else self.take(kept)
        return replace(column, member=next(iter(pooled)), rows=self.rows[kept], pooled=pooled)

    def take(self, positions: pl.Series | np.ndarray) -> "Column":
        """The cells at these positions; a null position gives an empty cell."""
        return replace(
            self, values=self.values.gather(positions), lines=self.lines.gather(positions)
        )

    @property
    def is_plain(self) -> bool:
        """Whether the cells are numbers, text or truth values, as opposed to dates or lists."""
        dtype = self.values.dtype
        return dtype.is_numeric() or dtype in _PLAIN

    def without_lists(self) -> "Column":
        """A list of one choice, as labelling tools write it, is that choice."""
        values = self.values
        while values.dtype in (pl.List, pl.Array):
            lists = values.arr.to_list() if values.dtype == pl.Array else values
            several = (lists.list.len() > 1).arg_true()
            if len(several):
                raise InputError(
                    f"{self.source.at(self.lines[several[0]])}, column {self.name!r}: it lists "
                    f"{len(lists[several[0]])} values, where one is needed; for a target that "
                    "lists right answers, pass --task answers"
                )
            values = lists.list.first()
        column = replace(self, values=values)
        if values.dtype.is_nested():
            column.require_plain()
        return column

    def with_lists_joined(self) -> "Column":
        """A list of the answers that count as right becomes one text."""
        values = self.values.arr.to_list() if self.values.dtype == pl.Array else self.values
        if values.dtype != pl.List or values.head(0).explode().dtype.is_nested():
            return self.without_lists()
        return replace(self, values=values.cast(pl.List(pl.String)).list.join(SEPARATOR))

    def require_plain(self) -> None:
        if not self.is_plain:
            raise InputError(
                f"{self.source.path}: column {self.name!r} holds {self.values.dtype}, where "
                "numbers or labels are needed"
            )

    @property
    def is_numbers(self) -> bool:
        """Whether most cells are numbers."""
        return self.sample.dtype.is_float()

    @property
    def has_fractions(self) -> bool:
        return self.is_numbers and (self.sample % 1 != 0).any()

    @property
    def levels(self) -> int:
        """How many different values the sample has."""
        return self.sample.drop_nulls().n_unique()

    @property
    def is_chance(self) -> bool:
        """Whether most cells could be probabilities."""
        return self.is_numbers and 2 * self.sample.is_between(0, 1).sum() > self.sample.count()

    @property
    def role(self) -> Role | None:
        """What the suffix says that the column holds."""
        return self.meaning.role if self.meaning else None

    @property
    def class_name(self) -> str | None:
        """The class whose probability or score the suffix names."""
        return self.meaning.of_class if self.meaning else None

    @cached_property
    def cells(self) -> pl.Series:
        """The values, with null for the numbers that --missing lists, however they are written."""
        listed = pl.Series(list(self.missing or ()), dtype=pl.String)
        codes = listed.cast(pl.Float64, strict=False).drop_nulls()
        if codes.is_empty() or not self.is_plain or self.values.dtype in (pl.Boolean, pl.Null):
            return self.values
        if self.values.dtype.is_numeric():
            numbers = self.values.cast(pl.Float64)
            if self.values.dtype == pl.Float32:
                codes = codes.cast(pl.Float32).cast(pl.Float64)
        else:
            numbers = self.source.notation.parse(self.values.cast(pl.String))
        coded = numbers.is_in(codes.implode())
        return (
            pl.select(pl.when(coded).then(None).otherwise(self.values)).to_series().alias(self.name)
        )

    def numbers(self) -> pl.Series:
        """Floats, with null for no answer. Text is refused."""
        numbers, unread = self.numbers_and_text()
        if len(unread):
            self.refuse_ambiguous(unread)
            self.refuse(unread[0], "is not a number; correct it or leave the cell empty")
        return numbers

    def numbers_and_text(self) -> tuple[pl.Series, pl.Series]:
        """Floats, and the positions of the cells that hold text. Floats are not copied."""
        nowhere = pl.Series(dtype=pl.UInt32)
        if self.cells.dtype.is_float():
            return self.cells, nowhere
        self.require_plain()
        if self.cells.dtype.is_numeric() or self.cells.dtype in (pl.Boolean, pl.Null):
            return self.cells.cast(pl.Float64), nowhere
        text = self.cells.cast(pl.String)
        numbers = self.source.notation.parse(text)
        if numbers.null_count() == text.null_count():
            return numbers, nowhere
        return numbers, (numbers.is_null() & ~self._is_missing(text)).arg_true()

    def refuse_ambiguous(self, unread: pl.Series) -> None:
        """Refuse text that would be a number under another decimal mark."""
        doubtful = unread.filter(resembles_number(self.values.gather(unread).cast(pl.String)))
        if len(doubtful):
            self.refuse(doubtful[0], "is ambiguous here; pass --decimal point or --decimal comma")

    def filled(self) -> pl.Series:
        """The cells as text, with null for the missing ones."""
        text = self.cells.cast(pl.String).str.strip_chars()
        return text.set(self._is_missing(text), None)

    @cached_property
    def distinct(self) -> dict[Any, str]:
        """Each value in the column, with its text."""
        self.require_plain()
        values = self.cells.drop_nulls().unique(maintain_order=True)
        if values.dtype.is_float():
            values = values.filter(values.is_finite())
        if self.source.is_text:
            return {value: text for value in values if (text := value.strip().strip('"'))}
        return {value: str(value) for value in values if value != ""}

    def means_missing(self, text: str, *, surely: bool = False) -> bool:
        """Parquet and JSON have a null of their own, so only CSV needs words for it."""
        if self.missing is not None:
            return text in self.missing
        return self.source.is_text and (text in MISSING or (text in NOTHING and not surely))

    @property
    def sample(self) -> pl.Series:
        """Cells from the same rows in every column: floats if most are numbers, else text."""
        return self.samples[0]

    @cached_property
    def samples(self) -> list[pl.Series]:
        """Of a pool, the first few answers of each row, as if they were so many members'."""
        step = (len(self.values) if self.rows is None else self.length) // SAMPLE_ROWS + 1
        if self.rows is None:
            return [self._typed(self.values.gather_every(step))]
        samples: list[pl.Series] = []
        left = np.flatnonzero(self.rows % step == 0)
        while not samples or (len(left) and len(samples) < 4):
            rows, first = np.unique(self.rows[left], return_index=True)
            places = spread(left[first], rows // step, -(-self.length // step))
            samples.append(self._typed(self.values.gather(places)))
            left = np.delete(left, first)
        return samples

    def _typed(self, cells: pl.Series) -> pl.Series:
        few = replace(self, values=cells)
        if cells.dtype.is_numeric():
            cells = few.cells.cast(pl.Float64)
        else:
            text = few.filled()
            if 2 * resembles_number(text).sum() <= text.count():
                return text
            cells = self.source.notation.parse(text, guess=True)
        return cells.set(~cells.is_finite().fill_null(True), None)

    def place(self, row: int) -> str:
        """Where in the file the cell for this row of the table is."""
        position = row if self.rows is None else int(np.searchsorted(self.rows, row))
        return self.source.at(self.lines[position])

    def refuse(self, position: int, why: str) -> NoReturn:
        place = self.source.at(self.lines[position])
        value = str(self.values[position] if self.values[position] is not None else "")[:60]
        raise InputError(f"{place}, column {self.name!r}: {value!r} {why}")

    def unknown_suffix(self, classes: Sized) -> InputError:
        known = str(classes) or "none is known"
        glob = f"*__{self.suffix}" if "__" in self.name else self.name
        return InputError(
            f"{self.source.path}, column {self.name!r}: {self.class_name!r} is not a class "
            f"({known}); rename the column, or leave it out with --ignore '{glob}'"
        )

    def _is_missing(self, text: pl.Series) -> pl.Series:
        words = MISSING | NOTHING if self.missing is None else self.missing
        return text.str.strip_chars().fill_null("").is_in(["", *words])


def spread(positions: np.ndarray, rows: np.ndarray, length: int) -> pl.Series:
    """What `Column.take` needs to put the cells at `positions` on `rows`, and none elsewhere."""
    return pl.Series(dtype=pl.UInt32).extend_constant(None, length).scatter(rows, positions)


def grouped(columns: list[Column]) -> dict[str, list[Column]]:
    by_member: dict[str, list[Column]] = {}
    for column in columns:
        by_member.setdefault(column.member, []).append(column)
    return by_member
