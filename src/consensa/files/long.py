"""The long layout: a row for each answer. Nothing here is as large as items times members."""

from dataclasses import replace

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files import ids, names
from consensa.files.column import Column, spread
from consensa.files.options import Options, listed
from consensa.files.source import Source
from consensa.files.table import Sheet, Table
from consensa.panel import check_size


def table(source: Source, options: Options) -> Table:
    """Items and members come in the order of their first answers."""
    parts = listed(options.long)
    if len(parts) != 3:
        raise InputError("--long takes three column names: ITEM,MEMBER,VALUE")
    sheet = Sheet(source, source.read(), options)
    item, member, value = (sheet.claim(name, "--long") for name in parts)
    items, members = ids.unique([item, member])
    check_size(members.n_unique(), crowd=True)
    distinct = items.unique(maintain_order=True)
    rows = ids.positions(items.to_frame(), distinct.to_frame())
    result = Table(len(distinct), [distinct], [])
    for name, answers in _by_member(members.cast(pl.String), rows).items():
        if not names.matches(name, listed(options.ignore)):
            column = value.take(answers)
            at = rows.gather(answers).to_numpy().astype(np.int64)
            column = replace(column, member=name, suffix=None, rows=at, length=result.length)
            result.columns.append(column)

    def of_item(name: str | None, option: str) -> Column | None:
        if name is None or (options.labels and not sheet.has(name)):
            return None
        # A melted table holds the true values as if they were one more member.
        melted = None if sheet.has(name) else names.find(name, (c.member for c in result.columns))
        if melted is None:
            return _agreed(sheet.claim(name, option), rows, result.length)
        column = result.columns.pop([c.member for c in result.columns].index(melted))
        return _agreed(column, pl.Series(column.rows), result.length)

    result.target = of_item(options.target, "--target")
    result.group = of_item(options.group, "--group")
    return result


def _by_member(members: pl.Series, rows: pl.Series) -> dict[str, pl.Series]:
    """Where each member's answers are in the file, in the order of the items."""
    answers = pl.DataFrame({"member": members, "row": rows}).with_row_index()
    grouped = answers.group_by("member", maintain_order=True).agg(pl.col("index").sort_by("row"))
    return dict(zip(grouped["member"], grouped["index"], strict=True))


def _agreed(column: Column, rows: pl.Series, length: int) -> Column:
    """One value an item, from the cells that repeat it; `rows` gives each cell's item."""
    text = column.filled().str.replace(r"[.,]0+$", "")
    cells = pl.DataFrame({"row": rows, "text": text}).with_row_index()
    known = cells.drop_nulls("text")
    clash = known.filter(pl.col("text") != pl.col("text").first().over("row"))
    if clash.height:
        column.refuse(clash["index"][0], "differs from an earlier value for the same item")
    first = pl.concat([known, cells]).unique("row", keep="first")
    places = spread(first["index"].to_numpy(), first["row"].to_numpy(), length)
    return replace(column.take(places), rows=None)
