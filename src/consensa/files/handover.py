"""A table's columns as the core takes them, and the core's output as a table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files import names
from consensa.files.classes import Classes
from consensa.files.column import Column, grouped
from consensa.files.table import Table
from consensa.panel import Sparse

Output = pl.Series | dict[Any, pl.Series]


def keep_members(table: Table, members: Sequence[str]) -> list[str]:
    """Keep a model's members, under its spelling of their names, and give the other names."""
    exact, kept, unknown = set(members), [], {}
    for column in table.columns:
        if column.suffix and column.member not in exact and column.name in exact:
            column = replace(column, member=column.name, suffix=None)
        member = column.member if column.member in exact else names.find(column.member, members)
        if member is None:
            unknown[column.member] = "not in the model"
        else:
            kept.append(replace(column, member=member))
    table.columns = kept
    table.left_out |= unknown
    return list(unknown)


def outputs(table: Table, classes: Classes | None) -> dict[str, Output]:
    """Each member's numbers, labels or probabilities by class."""
    by_member = grouped(table.columns)
    return {member: _output(columns, classes) for member, columns in by_member.items()}


def predictions(table: Table, outputs: dict[str, Output]) -> dict[str, Any]:
    """The outputs, with those of a long table placed on their rows."""
    rows = {column.member: column.rows for column in table.columns}
    return {
        member: output if rows[member] is None else Sparse(rows[member], output, table.length)
        for member, output in outputs.items()
    }


def answers(output: Output) -> int:
    """On how many rows the member answered."""
    parts = list(output.values()) if isinstance(output, dict) else [output]
    if not parts[0].dtype.is_float():
        return parts[0].count()
    return int(reduce(and_, (part.is_finite() for part in parts)).sum())


def truth(table: Table, classes: Classes | None) -> pl.Series | None:
    if table.target is None:
        return None
    return table.target.numbers() if classes is None else classes.labels(table.target)


def _output(columns: list[Column], classes: Classes | None) -> Output:
    chances: dict[Any, Column] = {}
    for column in columns:
        if column.names_class:
            name = None if classes is None else classes.find(column.suffix or "")
            if name is None:
                raise column.unknown_suffix(classes)
            _refuse_twins([chances.setdefault(name, column), column])
    if classes is None:
        _refuse_twins(columns)
        return columns[0].numbers()
    if chances:  # they say more than hard labels from the same member
        return {name: column.numbers() for name, column in chances.items()}
    _refuse_twins(columns)
    (column,) = columns
    maybe_chances = len(classes) == 2 and column.suffix is None and not classes.covers(column)
    if maybe_chances and column.sample.dtype.is_float():
        return column.numbers()
    return classes.labels(column)


def _refuse_twins(columns: list[Column]) -> None:
    if columns[0] is not columns[-1]:
        raise InputError(
            f"{columns[0].source.path}: columns {columns[0].name!r} and {columns[-1].name!r} "
            "hold the same thing; leave one out with --ignore"
        )


def result(ids: list[pl.Series], output: np.ndarray, classes: np.ndarray | None) -> pl.DataFrame:
    """The ids, `prediction` and `proba__CLASS`, with nulls where nobody answered."""
    if any(values.name == "prediction" or values.name.startswith("proba__") for values in ids):
        raise InputError("the id column has the name of an output column; rename it")
    if classes is None:
        return pl.DataFrame([*ids, pl.Series("prediction", output, nan_to_null=True)])
    chances = pl.DataFrame(output, [f"proba__{name}" for name in classes], orient="row")
    likeliest = pl.Series(output.argmax(axis=1))
    unanswered = chances.to_series().is_nan()
    if unanswered.any():
        likeliest, chances = likeliest.set(unanswered, None), chances.fill_nan(None)
    return pl.DataFrame(
        [*ids, pl.Series("prediction", classes.tolist()).gather(likeliest), *chances]
    )
