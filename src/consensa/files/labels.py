"""True values that come in a file of their own."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from consensa.errors import InputError
from consensa.files import ids, names
from consensa.files.options import Options
from consensa.files.source import Source
from consensa.files.table import Sheet, Table


def labelled(tables: Iterator[Table], options: Options) -> Iterator[Table]:
    """The tables with the target of --labels, and its group if the predictions have none."""
    assert options.labels is not None
    source = Source(options.labels, options.decimal, keyed=True)
    frame, sheet, matched = source.read(), None, 0
    for table in tables:
        if not table.ids:
            raise InputError("--labels needs --id COLUMN, to match each label to its row")
        if sheet is None:
            sheet = Sheet(source, frame, options)
            keys = ids.unique([sheet.claim(values.name, "--id") for values in table.ids])
            group = None
            if options.group and table.group is None:
                group = sheet.claim(options.group, "--group")
            target = sheet.claim(options.target or _only_column(sheet), "--target")
        rows = ids.positions(*ids.comparable([table.ids, keys]))
        matched += rows.count()
        yield replace(
            table, target=target.take(rows), group=group.take(rows) if group else table.group
        )
    if not matched:
        raise InputError(
            f"{source.path} shares no id with the predictions: it has {_first(keys)}, they have "
            f"{_first(table.ids)}; ids are compared as typed"
        )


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
