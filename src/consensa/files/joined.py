"""One file for each member, joined on the id."""

import re
from dataclasses import replace

import polars as pl

from consensa.errors import InputError
from consensa.files import ids, names
from consensa.files.column import Column
from consensa.files.options import Options
from consensa.files.screening import are_probabilities
from consensa.files.source import Source
from consensa.files.table import Sheet, Table

_CLASS_PREFIX = re.compile(r"(?i)^(p|prob|proba|probability|pred|\.pred)[_. ]")
_PREDICTION = re.compile(r"(?i)\.?pred(iction|icted|_class|_label)?|y_?(pred|hat)|forecast")


def table(sources: dict[str, Source], options: Options) -> Table:
    """Rows come in the first file's order, then those that only later files have."""
    sheets = {member: Sheet(source, source.read(), options) for member, source in sources.items()}
    keys = ids.comparable([_ids(sheet) for sheet in sheets.values()])
    everyone = pl.concat(keys).unique(maintain_order=True)
    rows = {member: ids.positions(everyone, key) for member, key in zip(sheets, keys, strict=True)}
    joined = Table(everyone.height, everyone.get_columns(), [])
    _check_overlap(joined, sheets, rows)

    def shared(name: str | None, option: str) -> Column | None:
        holders = [member for member, sheet in sheets.items() if sheet.has(name)]
        if name is None or (options.labels and not holders):
            return None
        claimed = [sheets[m].claim(name, option).take(rows[m]) for m in holders or sheets]
        return _merged(claimed)

    joined.group = shared(options.group, "--group")
    joined.weight = shared(options.weight, "--weight")
    # Beside --labels, a column named like the target may be a prediction, as in Kaggle's files.
    joined.target = None if options.labels else shared(options.target, "--target")
    for member, sheet in sheets.items():
        for column in _output(member, sheet, joined.left_out):
            joined.columns.append(column.take(rows[member]))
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


def _output(member: str, sheet: Sheet, left_out: dict[str, str]) -> list[Column]:
    """The file's one column of predictions, or its columns of class probabilities."""
    columns = sheet.rest()
    reasons = {c.name: why for c in columns if (why := _no_output(c, sheet.options))}
    columns = [column for column in columns if column.name not in reasons]
    if not columns:
        left_out[str(sheet.source.path)] = "no predictions in it"
        return []
    chosen = [replace(columns[0], suffix=None)] if len(columns) == 1 else _choose(columns, sheet)
    for column in columns:
        if column.name not in {kept.name for kept in chosen}:
            reasons[column.name] = "not the file's prediction"
    left_out.update({f"{name} in {sheet.source.path}": why for name, why in reasons.items()})
    return [replace(column, member=member) for column in chosen]


def _no_output(column: Column, options: Options) -> str | None:
    if not column.is_plain:
        return f"holds {column.values.dtype}"
    kind = names.bookkeeping(column.name)
    return f"named like {kind}" if kind and column.name != options.target else None


def _choose(columns: list[Column], sheet: Sheet) -> list[Column]:
    columns = [column for column in columns if column.sample.count()] or columns[:1]
    if are_probabilities(columns):
        return [replace(c, suffix=c.suffix or _CLASS_PREFIX.sub("", c.name)) for c in columns]
    target = [sheet.options.target] if sheet.options.target else []
    rest = [c for c in columns if not names.is_truth(c.name) and not names.find(c.name, target)]
    named = [column for column in rest if _PREDICTION.fullmatch(column.name)]
    others = [column for column in rest if column not in named and column.sample.dtype.is_float()]
    if are_probabilities(others):
        return _choose(others, sheet)
    for choice in (columns, rest, named):
        if len(choice) == 1:
            return [replace(choice[0], suffix=None)]
    raise InputError(
        f"{sheet.source.path}: with several files each is one member, but this one has columns "
        f"{names.some(c.name for c in columns)}, which are not probabilities that sum to 1; "
        "leave out all but the prediction with --ignore"
    )
