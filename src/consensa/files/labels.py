"""True values that come in a file of their own."""

from collections.abc import Iterator

import polars as pl

from consensa.errors import InputError
from consensa.files import ids, names
from consensa.files.column import Column
from consensa.files.options import Options
from consensa.files.table import ROLES, Sheet, Table


def labelled(tables: Iterator[Table], options: Options) -> Iterator[Table]:
    """The tables with the target of --labels, and its group and weight if they have none."""
    assert options.labels is not None
    sheet = Sheet.read(options.labels, options)
    columns: dict[str, Column] = {}
    matched = 0
    for table in tables:
        if not table.ids:
            raise InputError("--labels needs --id COLUMN, to match each label to its row")
        if not columns:
            keys = ids.unique([sheet.claim(values.name, "--id") for values in table.ids])
            columns = _claimed(sheet, table)
        rows = ids.positions(*ids.comparable([table.ids, keys]))
        matched += rows.count()
        for role, column in columns.items():
            setattr(table, role, column.take(rows))
        table.notes += sheet.source.notes
        yield table
    if not matched:
        raise InputError(
            f"{options.labels} shares no id with the predictions: it has {_first(keys)}, they have "
            f"{_first(table.ids)}; ids are compared as typed"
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
