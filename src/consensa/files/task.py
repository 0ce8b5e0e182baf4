"""Whether a table holds classes or numbers. Its text and headers are judged here, and its numbers
by the library's rule."""

import polars as pl

from consensa.errors import AmbiguousTaskError, InputError
from consensa.files.classes import Classes
from consensa.files.column import Column
from consensa.files.notation import resembles_number
from consensa.files.table import Table
from consensa.panel import Task
from consensa.panel.names import Role
from consensa.panel.task import guess_task


def names_classes(table: Table, labels: Classes) -> bool:
    """Whether suffixes speak of classes, unlike that of `gbm__v2`. `labels` are the target's."""
    target = table.target
    if target is not None and (target.has_fractions or not target.is_numbers):
        return not target.is_numbers
    for column in table.columns:
        if column.suffix is None or not column.is_plain:
            continue
        if column.role is Role.LABEL:
            found = not column.has_fractions
        elif column.role is Role.PROBABILITY:
            found = labels.has(column.class_name or "") or column.is_chance
        else:
            found = True
        if found:
            return True
    return False


def of(columns: list[Column], target: Column | None) -> Task:
    """Judged on samples. Where both readings are plausible, an error asks for --task."""
    if target is not None and not target.is_numbers:
        _refuse_amounts(target, "the target")
        return Task.CLASSIFICATION
    if any(column.suffix for column in columns):
        return Task.CLASSIFICATION
    for column in columns:
        if column.rows is not None and not column.sample.dtype.is_float():
            _refuse_amounts(column, "column")
    samples = [sample for column in columns for sample in column.samples]
    numeric = [sample for sample in samples if sample.dtype.is_float()]
    if not numeric or (target is None and 2 * len(numeric) <= len(samples)):
        return Task.CLASSIFICATION
    answers = pl.DataFrame({str(i): sample for i, sample in enumerate(numeric)}).to_numpy()
    try:
        return guess_task(answers, None if target is None else target.sample.to_numpy())
    except AmbiguousTaskError as doubt:
        raise InputError(f"{doubt.why}; pass --task classification or --task regression") from None


def _refuse_amounts(column: Column, role: str) -> None:
    """Text that is nearly all different, and nearly numbers."""
    words = column.sample.drop_nulls()
    amounts = words.filter(words.str.contains(r"\d[.,]\d"))
    if len(amounts) > len(words) / 2 and words.n_unique() > max(20, len(words) / 2):
        odd = amounts.filter(~resembles_number(amounts))
        raise InputError(
            f"{role} {column.name!r} has values such as {(odd if len(odd) else words)[0]!r}; write "
            "them as plain numbers, or pass --task classification if they are classes"
        )
