"""A table's columns as the core takes them."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files import names, stages
from consensa.files.classes import Classes
from consensa.files.column import Column, grouped
from consensa.files.notation import resembles_number
from consensa.files.table import Table
from consensa.panel import Sparse

Cells = np.ndarray | pl.Series  # a series only for labels
Output = Cells | dict[Any, "Output"]


def keep_members(table: Table, members: Collection[str]) -> list[str]:
    """Keep a model's members, under its spelling of their names, and give the other names."""
    columns = [
        replace(column, member=column.name, suffix=None)
        if column.suffix and column.member not in members and column.name in members
        else column
        for column in table.columns
    ]
    present = dict.fromkeys(name for column in columns for name in column.members)
    found = stages.members_of(present, members)
    spellings: dict[str, str] = {}
    table.columns = []
    for column in columns:
        known = {name: found[name] for name in column.members if name in found}
        for name, member in known.items() if column.rows is not None else ():
            if spellings.setdefault(member, name) != name:
                raise InputError(
                    f"{column.source.path}: {spellings[member]!r} and {name!r} would both be "
                    f"the model's member {member!r}; spell it one way"
                )
        if known:
            table.columns.append(column.renamed(known))
    if others := [f"{name} as {m}" for name, m in found.items() if name.casefold() != m.casefold()]:
        table.notes.append(f"Read {names.some(others)}")
    unknown = [name for name in present if name not in found]
    table.left_out |= dict.fromkeys(unknown, "not in the model")
    return unknown


def predictions(
    table: Table, classes: Classes | None, fitting: bool
) -> tuple[dict[str, Any], dict[str, int]]:
    """Each member's output, and on how many rows it answered.

    Answers that are not valid are passed on, since the core counts them against the member.
    """
    outputs: dict[str, Any] = {}
    counts: dict[str, int] = {}
    for member, columns in grouped(table.columns).items():
        output = _output(columns, classes, fitting)
        answered = _answered(output)
        column = columns[0]
        if column.rows is None:
            outputs[member] = output
            counts[member] = int(np.count_nonzero(answered))
            continue
        rows = column.rows[answered]
        output = _take(output, answered)
        edges = np.searchsorted(
            column.owners[answered], np.arange(len(column.members) + 1)
        ).tolist()
        for name, own in zip(column.members, map(slice, edges, edges[1:]), strict=True):
            outputs[name] = Sparse(rows[own], _take(output, own), table.length)
            counts[name] = own.stop - own.start
    return outputs, counts


def _answered(output: Output) -> np.ndarray:
    if isinstance(output, dict):
        parts = [output["label"]] if "confidence" in output else output.values()
        return reduce(and_, map(_answered, parts))
    if isinstance(output, pl.Series):
        return output.is_not_null().to_numpy()
    return output == output if output.dtype == object else np.isfinite(output)


def _take(output: Output, cells: np.ndarray | slice) -> Any:
    if isinstance(output, dict):
        return {name: _take(part, cells) for name, part in output.items()}
    if isinstance(output, pl.Series):
        assert isinstance(cells, np.ndarray)
        return output.filter(cells).to_numpy()
    return output[cells]


def truth(table: Table, classes: Classes | None) -> pl.Series | None:
    if table.target is None:
        return None
    return table.target.numbers() if classes is None else classes.labels(table.target, strict=True)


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


def _output(columns: list[Column], classes: Classes | None, fitting: bool) -> Output:
    chances: dict[Any, Column] = {}
    for column in columns:
        if column.suffix and column.role != "label":
            name = None if classes is None else classes.find(column.suffix or "")
            if name is None:
                raise column.unknown_suffix(classes)
            _refuse_twins([chances.setdefault(name, column), column])
    if chances:  # they say more than hard labels from the same member
        return {name: _numbers(column, fitting) for name, column in chances.items()}
    _refuse_twins(columns)
    (column,) = columns
    if classes is None:
        return _numbers(column, fitting)
    if len(classes) != 2 or column.suffix or not column.is_numbers or classes.covers(column):
        return classes.labels(column)
    name = classes.find(names.named_class(column.name) or "")
    return _numbers(column, fitting) if name is None else {name: _numbers(column, fitting)}


def _numbers(column: Column, fitting: bool) -> np.ndarray:
    """Floats or, if some cells hold text, objects."""
    numbers, unread = column.numbers_and_text()
    if unread.is_empty():
        return numbers.to_numpy()
    if fitting or column.source.notation.mark is None:
        column.refuse_ambiguous(unread)
    text = column.values.gather(unread).cast(pl.String)
    # The core would read 1.5 among decimal commas as a number, though 1.500 there is 1,500.
    text = text.set(resembles_number(text), "a number with another decimal mark")
    cells = numbers.to_numpy().astype(object)
    cells[unread.to_numpy()] = text.to_numpy()
    return cells


def _refuse_twins(columns: list[Column]) -> None:
    if columns[0] is not columns[-1]:
        raise InputError(
            f"{columns[0].source.path}: columns {columns[0].name!r} and {columns[-1].name!r} "
            "hold the same thing; leave one out with --ignore"
        )
