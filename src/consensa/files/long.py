"""The long layout: a row for each answer. Nothing here is as large as items times members."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files import ids, names, nested
from consensa.files.column import Column, spread
from consensa.files.options import Options, listed
from consensa.files.readers import LINE
from consensa.files.source import Source
from consensa.files.table import ROLES, Sheet, Table
from consensa.panel import check_size

# More members than this share columns, or the calls for each would cost more than their answers.
MOST_APART = 16


def table(source: Source, options: Options) -> Table:
    """Items and members come in the order of their first answers."""
    if len(listed(options.long)) < 3:
        raise InputError(
            "--long takes three column names, ITEM,MEMBER,VALUE; ITEM may be several columns"
        )
    sheet = _an_answer_a_row(Sheet(source, source.read(), options))
    rows_read = sheet.frame.height
    sheet = _without_repeats(sheet)
    *item, member, value = (sheet.claim(name, "--long") for name in listed(options.long))
    *keys, members = ids.unique([*item, member])
    check_size(members.n_unique(), crowd=True)
    items = pl.DataFrame(keys)
    distinct = items.unique(maintain_order=True)
    rows = ids.positions(items, distinct)
    result = Table(distinct.height, distinct.get_columns(), [])
    if repeats := rows_read - sheet.frame.height:
        result.notes.append(f"Answers that stood twice, and were counted once: {repeats:,}")
    members = members.cast(pl.String)
    everyone = members.unique(maintain_order=True).to_list()
    roles = {role: name for role in ROLES if (name := getattr(options, role))}
    apart = {names.find(name, everyone) for name in roles.values()}
    kinds = _kinds(value, members) if len(everyone) > MOST_APART else {}
    pools: dict[object, list[str]] = {}
    for name in everyone:
        if not names.matches(name, listed(options.ignore)):
            alone = name in apart or name not in kinds or names.is_truth(name)
            pools.setdefault(name if alone else kinds[name], []).append(name)
    result.columns = _columns(replace(value, length=result.length), members, rows, pools.values())

    def of_item(name: str, option: str) -> Column | None:
        if options.labels and not sheet.has(name):
            return None
        # A melted table holds the true values as if they were one more member.
        melted = None if sheet.has(name) else names.find(name, (c.member for c in result.columns))
        if melted is None:
            return _agreed(sheet.claim(name, option), rows, result.length)
        column = result.columns.pop([c.member for c in result.columns].index(melted))
        return _agreed(column, pl.Series(column.rows), result.length)

    for role, name in roles.items():
        setattr(result, role, of_item(name, f"--{role}"))
    if options.confidence:
        sureness = replace(sheet.claim(options.confidence, "--confidence"), length=result.length)
        confidences = {c.member: c for c in _columns(sureness, members, rows, pools.values())}
        answers, result.columns = result.columns, []
        for column in answers:
            result.columns += _with_confidence(column, confidences[column.member])
    return result


def _with_confidence(answers: Column, confidences: Column) -> list[Column]:
    if not confidences.filled().count():  # such as people among language models
        return [answers]
    return [replace(answers, suffix="label"), replace(confidences, suffix="confidence")]


def _an_answer_a_row(sheet: Sheet) -> Sheet:
    """Argilla and Label Studio write a row for each item, which lists its members and answers:
    in parallel lists, or as one list of objects whose fields are named `list__field`."""
    *_, member, value = listed(sheet.options.long)
    frame, source = sheet.frame, sheet.source
    lists = [name for name, dtype in frame.schema.items() if dtype in (pl.List, pl.Array)]
    listing = [
        name for name in lists if f"{member}__".casefold().startswith(f"{name}__".casefold())
    ]
    if not listing:
        return sheet
    beside = (names.find(name, lists) for name in (value, sheet.options.confidence) if name)
    parallel = list(dict.fromkeys([*listing, *filter(None, beside)]))
    frame = frame.with_columns(
        frame[name].arr.to_list() for name in parallel if frame.schema[name] == pl.Array
    )
    counts = frame.select(pl.col(parallel).list.len().fill_null(0))
    for name in parallel:
        if (uneven := counts[name] != counts[listing[0]]).any():
            raise InputError(
                f"{source.at(frame[LINE].filter(uneven)[0])}: the lists {listing[0]!r} and "
                f"{name!r} differ in length; each member needs one answer"
            )
    answered = counts[listing[0]] > 0
    if not answered.any():
        raise InputError(f"{source.path}: column {listing[0]!r} is empty")
    if not answered.all():
        source.notes.append(f"Rows that list no answer, and were skipped: {(~answered).sum():,}")
    frame = nested.flattened(frame.filter(answered).explode(parallel))
    return _an_answer_a_row(Sheet(source, frame, sheet.options))


def _without_repeats(sheet: Sheet) -> Sheet:
    """Exports that overlap hold some answers twice. Answers that differ stay, to be refused."""
    options = sheet.options
    wanted = [*listed(options.long), *(getattr(options, role) for role in ROLES)]
    used = {names.find(name, sheet.unclaimed) for name in wanted if name} - {None}
    target = options.target and names.find(options.target, sheet.unclaimed)
    columns = (sheet.plain(name, name == target) for name in sheet.unclaimed if name in used)
    cells = pl.DataFrame([column.values for column in columns])
    if not cells.width or cells.hash_rows().n_unique() == cells.height:
        return sheet
    first = sheet.frame.filter(cells.to_struct().is_first_distinct())
    return Sheet(sheet.source, first, options)


def _kinds(value: Column, members: pl.Series) -> dict[str, tuple[bool, bool]]:
    """Whether most of each member's cells are numbers, and whether any is a fraction."""
    value.require_plain()
    numbers = value.values
    if numbers.dtype.is_numeric():
        filled = numbers.is_not_null()
    else:
        text = value.filled()
        numbers = value.source.notation.parse(text, guess=True)
        filled = text.is_not_null()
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
    cells = cells.sort("rank", "row")
    columns = []
    start = 0
    counts = dict(zip(ranked, np.bincount(cells["rank"]).tolist(), strict=True))
    for pool in pools:
        pooled = {name: counts[name] for name in pool}
        own = cells.slice(start, sum(pooled.values()))
        at = own["row"].to_numpy().astype(np.int64)
        start += own.height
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
