"""One file for each member, joined on the id."""

from dataclasses import replace

import polars as pl

from consensa.errors import InputError
from consensa.files import exports, ids, names
from consensa.files.column import Column
from consensa.files.labels import Labels
from consensa.files.options import Fitted, Options
from consensa.files.source import Source
from consensa.files.table import Sheet, Table
from consensa.panel import Kind, Task


def table(
    sources: dict[str, Source], options: Options, labels: Labels | None, fitted: Fitted
) -> Table:
    """Rows come in the first file's order, then those that only later files have."""
    sheets = {member: Sheet(source, source.read(), options) for member, source in sources.items()}
    keys = ids.comparable([_ids(sheet) for sheet in sheets.values()])
    everyone = pl.concat(keys).unique(maintain_order=True)
    rows = {member: ids.positions(everyone, key) for member, key in zip(sheets, keys, strict=True)}
    joined = Table(everyone.height, everyone.get_columns(), [])
    _check_overlap(joined, sheets, rows)

    def shared(name: str | None, option: str) -> Column | None:
        holders = [member for member, sheet in sheets.items() if sheet.has(name)]
        if name is None or (labels and not holders):
            return None
        claimed = [sheets[m].claim(name, option).take(rows[m]) for m in holders or sheets]
        return _merged(claimed)

    joined.group = shared(options.group, "--group")
    joined.weight = shared(options.weight, "--weight")
    if labels:  # a column named like the target may then be a prediction, as in Kaggle's files
        (joined,) = labels.attached([joined])
    else:
        joined.target = shared(options.target, "--target")

    files = {
        member: [column.take(rows[member]) for column in _candidates(sheet, joined.left_out)]
        for member, sheet in sheets.items()
    }
    fractions = joined.target is not None and joined.target.has_fractions
    numbers = options.task == Task.REGRESSION or (fractions and not options.task)
    for member, columns in files.items():
        if columns:
            others = [theirs for other, theirs in files.items() if other != member]
            kind = fitted.kinds.get(member, Kind.NUMBER if numbers else None)
            context = exports.Context(joined.target, others, kind, fitted.names_count)
            chosen = exports.output(columns, context)
            joined.columns += [replace(column, member=member) for column in chosen]
            unused = [c for c in columns if c.name not in {kept.name for kept in chosen}]
            joined.left_out |= {_called(column): "not the file's prediction" for column in unused}
    return joined


def _ids(sheet: Sheet) -> list[pl.Series]:
    columns = sheet.claim_ids()
    if not columns:
        raise InputError(
            f"several files are joined on an id: pass --id with a column of {sheet.source.path} "
            f"({names.some(sheet.unclaimed)})"
        )
    return ids.unique(columns)


def _check_overlap(joined: Table, sheets: dict[str, Sheet], rows: dict[str, pl.Series]) -> None:
    holders = pl.DataFrame([r.is_not_null().alias(m) for m, r in rows.items()]).sum_horizontal()
    for member, positions in rows.items():
        alone = positions.is_not_null() & (holders == 1)
        if len(rows) == 1 or not alone.any():
            continue
        path, example = sheets[member].source.path, str(joined.ids[0].filter(alone)[0])
        if alone.sum() == positions.count():
            raise InputError(
                f"{path} shares no id with the other files: it has {example!r}; ids are compared "
                "as typed, so 007 is not 7"
            )
        joined.notes.append(
            f"{path} has ids that no other file has: {alone.sum():,}, as {example!r}"
        )


def _merged(columns: list[Column]) -> Column:
    """One column from the copies that several files hold, which must agree."""
    merged = columns[0]
    for other in columns[1:]:
        if merged.values.dtype != other.values.dtype:
            merged, other = (replace(c, values=c.values.cast(pl.String)) for c in (merged, other))
        ours, theirs = merged.filled(), other.filled()
        clash = (ours != theirs).fill_null(False)
        if clash.any():
            # Files round differently, and one writes 1.0 where another writes 1.
            a, b = (c.source.notation.parse(c.filled(), guess=True) for c in (merged, other))
            clash &= ~((a - b).abs() <= 1e-6 * a.abs()).fill_null(False)
        if clash.any():
            other.refuse(
                clash.arg_true()[0],
                f"differs from {merged.source.path} for the same id; if this column is the "
                "prediction, give the true values with --labels FILE",
            )
        merged = replace(
            merged,
            values=merged.values.zip_with(ours.is_not_null(), other.values),
            lines=merged.lines.fill_null(other.lines),
        )
    return merged


def _candidates(sheet: Sheet, left_out: dict[str, str]) -> list[Column]:
    """The columns that could hold the member's output."""
    kept = []
    for column in sheet.rest():
        kind = None if column.name == sheet.options.target else names.bookkeeping(column.name)
        if not column.is_plain:
            left_out[_called(column)] = f"holds {column.values.dtype}"
        elif kind and not _is_probability(column):
            left_out[_called(column)] = f"named like {kind}"
        else:
            kept.append(column)
    if not kept:
        left_out[str(sheet.source.path)] = "no predictions in it"
    return kept


def _is_probability(column: Column) -> bool:
    """Of a class that is called `no`, `day` or `user`, whose name alone would have it left out."""
    return not names.may_be_fractions(column.name) and column.is_chance and column.has_fractions


def _called(column: Column) -> str:
    return f"{column.name} in {column.source.path}"
