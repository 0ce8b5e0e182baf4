"""A table's columns as the core takes them."""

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
    exact, find, kept = set(members), names.finder(members), []
    unknown: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for column in table.columns:
        if column.suffix and column.member not in exact and column.name in exact:
            column = replace(column, member=column.name, suffix=None)
        found = {name: name if name in exact else find(name) for name in column.members}
        unknown |= {name: "not in the model" for name, member in found.items() if member is None}
        if known := {name: member for name, member in found.items() if member is not None}:
            for name, member in known.items() if column.rows is not None else ():
                if spellings.setdefault(member, name) != name:
                    raise InputError(
                        f"{column.source.path}: {spellings[member]!r} and {name!r} would both be "
                        f"the model's member {member!r}; spell it one way"
                    )
            kept.append(column.renamed(known))
    table.columns = kept
    table.left_out |= unknown
    return list(unknown)


def predictions(table: Table, classes: Classes | None) -> tuple[dict[str, Any], dict[str, int]]:
    """Each member's numbers, labels or probabilities by class, and on how many rows it answered."""
    outputs: dict[str, Any] = {}
    counts: dict[str, int] = {}
    for member, columns in grouped(table.columns).items():
        output, column = _output(columns, classes), columns[0]
        if isinstance(output, dict):
            arrays = {name: part.to_numpy() for name, part in output.items()}
            outputs[member], given = arrays, reduce(and_, map(np.isfinite, arrays.values()))
            counts[member] = int(np.count_nonzero(given))
            continue
        floats = output.to_numpy() if output.dtype.is_float() else None
        kept = output.is_not_null().to_numpy() if floats is None else np.isfinite(floats)
        if column.rows is None:
            outputs[member] = output if floats is None else floats
            counts[member] = int(np.count_nonzero(kept))
            continue
        rows, values = column.rows[kept], output.filter(kept).to_numpy()
        edges = np.searchsorted(column.owners[kept], np.arange(len(column.members) + 1)).tolist()
        for name, own in zip(column.members, map(slice, edges, edges[1:]), strict=True):
            outputs[name] = Sparse(rows[own], values[own], table.length)
            counts[name] = own.stop - own.start
    return outputs, counts


def truth(table: Table, classes: Classes | None) -> pl.Series | None:
    if table.target is None:
        return None
    return table.target.numbers() if classes is None else classes.labels(table.target)


def weight(table: Table, truth: pl.Series | None) -> pl.Series | None:
    """A row without a label needs no weight."""
    if table.weight is None:
        return None
    weights = table.weight.numbers().fill_nan(None)
    if truth is not None:
        unlabelled = truth.is_null() | truth.is_nan() if truth.dtype.is_float() else truth.is_null()
        weights = weights.set(weights.is_null() & unlabelled, 1.0)
    bad = ~(weights.is_finite() & (weights >= 0)).fill_null(False)
    if bad.any():
        table.weight.refuse(bad.arg_true()[0], "is no weight; it must be a number, 0 or more")
    return weights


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
