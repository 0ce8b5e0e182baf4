"""The rows of the user's files, lined up, whatever their layout."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from consensa.errors import InputError
from consensa.files import names
from consensa.files.column import Column
from consensa.files.options import ANSWERS, Options, listed
from consensa.files.readers import LINE
from consensa.files.source import Source

# Options that name a column about the row itself. Each is a field of `Options` and of `Table`.
ROLES = ("group", "weight", "target")
_IDS = (".row", "id")  # where tidymodels writes .row, its id is the fold


@dataclass
class Table:
    """`columns` may be members. `left_out` gives the reason for each column that is not."""

    length: int
    ids: list[pl.Series]
    columns: list[Column]
    target: Column | None = None
    group: Column | None = None
    weight: Column | None = None
    is_wide: bool = False  # whether the columns' names say whose they are
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Sheet:
    """Rows of one file, from which columns are claimed by name until only members are left."""

    def __init__(self, source: Source, frame: pl.DataFrame, options: Options) -> None:
        self.source = source
        self.frame = frame
        self.options = options
        self.unclaimed = [name for name in frame.columns if name != LINE]
        self._lines = frame[LINE]
        self._missing = None if options.missing is None else frozenset(listed(options.missing))

    @classmethod
    def read(cls, path: Path, options: Options) -> "Sheet":
        """All the rows of a file in which rows have ids."""
        source = Source(path, options, keyed=True)
        return cls(source, source.read(), options)

    def has(self, name: str | None) -> bool:
        return name is not None and names.find(name, self.unclaimed) is not None

    def claim(self, name: str, option: str) -> Column:
        found = names.find(name, self.unclaimed)
        if found is None and names.find(name, self.frame.columns):
            raise InputError(f"{option} names column {name!r}, which another option has taken")
        if found is None:
            raise InputError(
                f"{self.source.path} has no column {name!r} for {option}; its columns are "
                + names.some((name for name in self.frame.columns if name != LINE), 12)
            )
        self.unclaimed.remove(found)
        return self.plain(found, target=option == "--target")

    def plain(self, name: str, target: bool = False) -> Column:
        """A column that must hold one value a row, unless it lists right answers."""
        if target and self.options.task == ANSWERS:
            return self._column(name).with_lists_joined()
        return self._column(name).without_lists()

    def claim_ids(self) -> list[Column]:
        """The columns of --id, or else the one called id."""
        given = self.options.id
        if given is None:
            ignored = listed(self.options.ignore)
            found = [name for name in _IDS if self.has(name) and not names.matches(name, ignored)]
            return [self.claim(name, "--id") for name in found[:1]]
        return [
            self.claim(name, "--id") for name in ([given] if self.has(given) else listed(given))
        ]

    def rest(self) -> list[Column]:
        ignored = listed(self.options.ignore)
        return [self._column(name) for name in self.unclaimed if not names.matches(name, ignored)]

    def _column(self, name: str) -> Column:
        return Column(self.source, name, self.frame[name], self._lines, name, missing=self._missing)
