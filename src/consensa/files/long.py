"""The long layout: a row for each answer. Nothing here is as large as items times members."""

from collections.abc import Collection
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

MOST_APART = 16  # members; more are pooled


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
    members = members.cast(pl.String)
    everyone = members.unique(maintain_order=True).to_list()
    apart = {names.find(name, everyone) for name in (options.target, options.group) if name}
    kinds = _kinds(value, members) if len(everyone) > MOST_APART else {}
    pools: dict[object, list[str]] = {}
    for name in everyone:
        if not names.matches(name, listed(options.ignore)):
            alone = name in apart or name not in kinds or names.is_truth(name)
            pools.setdefault(name if alone else kinds[name], []).append(name)
    result.columns = _columns(replace(value, length=result.length), members, rows, pools.values())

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


def _kinds(value: Column, members: pl.Series) -> dict[str, tuple[bool, bool]]:
    """Whether most of each member's cells are numbers, and whether any is a fraction."""
    value.require_plain()
    numbers = value.values
    if numbers.dtype.is_numeric():
        filled = numbers.is_not_null()
    else:
        text = value.filled()
        numbers, filled = value.source.notation.parse(text, guess=True), text.is_not_null()
    cells = pl.DataFrame({"member": members, "number": numbers.cast(float), "filled": filled})
    number = pl.col("number").fill_nan(None)
    found = cells.group_by("member").agg(
        numeric=2 * number.count() > pl.col("filled").sum(), fractions=(number % 1 != 0).any()
    )
    return {member: (numeric, fractions) for member, numeric, fractions in found.rows()}


def _columns(
    value: Column, members: pl.Series, rows: pl.Series, pools: Collection[list[str]]
) -> list[Column]:
    """A column for each pool of members, ordered by member and then by item."""
    ranked = [name for pool in pools for name in pool]
    ranks = members.replace_strict(ranked, range(len(ranked)), default=None, return_dtype=pl.Int32)
    cells = pl.DataFrame({"rank": ranks, "row": rows}).with_row_index().drop_nulls("rank")
    cells, columns, start = cells.sort("rank", "row"), [], 0
    counts = dict(zip(ranked, np.bincount(cells["rank"]).tolist(), strict=True))
    for pool in pools:
        pooled = {name: counts[name] for name in pool}
        own = cells.slice(start, sum(pooled.values()))
        at, start = own["row"].to_numpy().astype(np.int64), start + own.height
        column = replace(value.take(own["index"]), member=pool[0], suffix=None, rows=at)
        columns.append(replace(column, pooled=pooled) if len(pool) > 1 else column)
    return columns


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
