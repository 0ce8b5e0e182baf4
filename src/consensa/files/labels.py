"""True values that come in a file of their own."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from consensa.errors import InputError
from consensa.files import ids, names
from consensa.files.column import Column
from consensa.files.options import Options
from consensa.files.table import ROLES, Sheet, Table


class Labels:
    """The file of --labels."""

    def __init__(self, path: Path, options: Options) -> None:
        self._sheet = Sheet.read(path, options)
        self._keys: list[pl.Series] = []
        self._columns: dict[str, Column] = {}

    def _attach(self, table: Table) -> int:
        """Give a table its target, and its group and weight if it has none. Counts the matches."""
        if not table.ids:
            raise InputError("--labels needs --id COLUMN, to match each label to its row")
        if not self._keys:
            self._keys = ids.unique([self._sheet.claim(key.name, "--id") for key in table.ids])
            self._columns = _claimed(self._sheet, table)
        rows = ids.positions(*ids.comparable([table.ids, self._keys]))
        for role, column in self._columns.items():
            setattr(table, role, column.take(rows))
        table.notes += self._sheet.source.notes
        return rows.count()

    def attached(self, tables: Iterable[Table]) -> Iterator[Table]:
        """The tables with their labels. It is an error if not one of them has any."""
        matched = 0
        for table in tables:
            matched += self._attach(table)
            yield table
        if not matched:
            raise InputError(
                f"{self._sheet.source.path} shares no id with the predictions: it has "
                f"{_first(self._keys)}, they have {_first(table.ids)}; ids are compared as typed"
            )


def _claimed(sheet: Sheet, table: Table) -> dict[str, Column]:
    columns = {}
    for role in ROLES:
        name = getattr(sheet.options, role)
        if role == "target":
            columns[role] = sheet.claim(name or _only_column(sheet), "--target")
        elif name and getattr(table, role) is None:
            columns[role] = sheet.claim(name, f"--{role}")
    return columns


def _only_column(sheet: Sheet) -> str:
    rest = [column.name for column in sheet.rest() if not names.bookkeeping(column.name)]
    if not rest:
        raise InputError(f"{sheet.source.path} has no column of labels beside the id")
    rest = [name for name in rest if names.is_truth(name)] or rest
    if len(rest) > 1:
        raise InputError(
            f"say with --target which column of {sheet.source.path} holds the labels: "
            + names.some(sheet.unclaimed)
        )
    return rest[0]


def _first(keys: list[pl.Series]) -> str:
    return repr(", ".join(str(values[0]) for values in keys))
