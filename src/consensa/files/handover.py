"""A table's columns as the core takes them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files import answers, headers, names, screening, stages
from consensa.files.classes import Classes
from consensa.files.column import Column, grouped
from consensa.files.notation import resembles_number
from consensa.files.table import Table
from consensa.panel import Kind, Sparse
from consensa.panel.invalid import quote
from consensa.panel.names import Role
from consensa.panel.schema import are_misspelt

Cells = np.ndarray | pl.Series  # a series only for labels
Output = Cells | dict[Any, "Output"]


def keep_members(table: Table, members: Mapping[str, Kind], classes: Classes | None) -> list[str]:
    """Keep a model's members, under its spelling of their names, and give the other names."""
    if classes is not None:
        headers.interpret(table, classes, members)
    columns = table.columns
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
    table: Table, classes: Classes | None, fitting: bool, open_ended: bool = False
) -> tuple[dict[str, Any], dict[str, int]]:
    """Each member's output, and on how many rows it answered.

    Answers that are not valid are passed on, since the core counts them against the member.
    """
    outputs: dict[str, Any] = {}
    counts: dict[str, int] = {}
    for member, columns in grouped(table.columns).items():
        used = columns if classes is None else _telling(columns, classes)
        unused = [column.name for column in columns if column not in used]
        table.left_out |= dict.fromkeys(unused, "the member's other columns say more")
        output = _answers(used, fitting) if open_ended else _output(used, classes, fitting)
        answered = _answered(output)
        column = columns[0]
        if column.rows is None:
            outputs[member] = output
            counts[member] = int(np.count_nonzero(answered))
            continue
        rows = column.rows[answered]
        output = _take(output, answered)
        owners = column.owners[answered]
        edges = np.searchsorted(owners, np.arange(len(column.members) + 1)).tolist()
        for name, own in zip(column.members, map(slice, edges, edges[1:]), strict=True):
            outputs[name] = Sparse(rows[own], _take(output, own), table.length)
            counts[name] = own.stop - own.start
    return outputs, counts


def _answered(output: Output) -> np.ndarray:
    if isinstance(output, dict):
        parts = [output["label"]] if output.keys() == {"label", "confidence"} else output.values()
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


def truth(table: Table, classes: Classes | None, learning: bool) -> pl.Series | None:
    """When `learning`, a few labels of a new class are skipped with a note, as in the library."""
    target = table.target
    if target is None:
        return None
    if classes is None:
        return target.numbers()
    new = classes.unknown_rows(target)
    if len(new):
        if not learning or are_misspelt(len(new), target.filled().count()):
            target.refuse(new[0], f"is not one of the classes ({classes})")
        place, label = target.source.at(target.lines[new[0]]), quote(target.values[new[0]])
        table.notes.append(f"Skipped labels of no known class: {len(new):,}, as {label} at {place}")
        target = replace(target, values=target.values.clone().scatter(new, None))
    return classes.labels(target)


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


def _telling(columns: list[Column], classes: Classes) -> list[Column]:
    """Of one member's columns, its probabilities, or else its labels with any confidence."""
    by_class = [column for column in columns if column.class_name]
    known = [column for column in by_class if classes.has(column.class_name or "")]
    # Beside a label may stand anything, such as a language model's reasons.
    if not any(column.role is Role.LABEL for column in columns):
        for column in screening.usual(by_class):
            if column not in known:
                raise column.unknown_suffix(classes)
    chances = [column for column in known if column.role is Role.PROBABILITY]
    return chances or known or [column for column in columns if column not in by_class]


def _output(columns: list[Column], classes: Classes | None, fitting: bool) -> Output:
    if classes is None:
        _refuse_twins(columns)
        return _numbers(columns[0], fitting)
    if len(columns) == 1 and columns[0].suffix is None:
        return _plain(columns[0], classes, fitting)
    found: dict[Any, Column] = {}
    for column in columns:
        role = column.role or Role.LABEL
        key = classes.find(column.class_name) if column.class_name else role.value
        _refuse_twins([found.setdefault(key, column), column])
    output: dict[Any, Output] = {
        key: classes.labels(c) if c.role in (None, Role.LABEL) else _numbers(c, fitting)
        for key, c in found.items()
    }
    if columns[0].role is Role.SCORE and columns[0].class_name:
        return {"score": output}
    return output["label"] if len(columns) == 1 and columns[0].role is Role.LABEL else output


def _answers(columns: list[Column], fitting: bool) -> Output:
    stated = [column for column in columns if column.role is Role.CONFIDENCE]
    replies = [column for column in columns if column not in stated]
    _refuse_twins(replies)
    if not stated:
        return answers.texts(replies[0])
    _refuse_twins(stated)
    return {"label": answers.texts(replies[0]), "confidence": _numbers(stated[0], fitting)}


def _plain(column: Column, classes: Classes, fitting: bool) -> Output:
    """Labels, or the probability of one of two classes: the one in its name, or else the second."""
    # Mostly text, yet no class among it, is a member of probabilities that fails on most rows.
    if not column.is_numbers and (fitting or any(map(classes.has, column.distinct.values()))):
        return classes.labels(column)
    name = classes.find(column.claim) if column.claim and len(classes) == 2 else None
    if classes.covers(column) and (name is None or not column.is_chance):
        return classes.labels(column)
    if len(classes) != 2:
        if fitting and column.has_fractions:
            raise InputError(
                f"{column.source.path}: column {column.name!r} holds one number a row, but there "
                f"are {len(classes):,} classes ({classes}); give a column for each class, correct "
                "a misspelt label, or pass --task regression"
            )
        return classes.labels(column)
    numbers = _numbers(column, fitting)
    if name is None:
        return numbers
    if not fitting or numbers.dtype == object:
        return {name: numbers}
    # A fit without labels has no other way to learn of the other class.
    return {each: numbers if each == name else 1 - numbers for each in classes.values}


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
