"""Whether the values are classes or numbers, or too doubtful to say."""

import numpy as np
import polars as pl

from consensa.errors import InputError
from consensa.files.classes import Classes
from consensa.files.column import Column
from consensa.files.notation import resembles_number
from consensa.files.table import Table
from consensa.panel.names import Role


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


def is_classification(columns: list[Column], target: Column | None) -> bool:
    """Judged on samples. Where both readings are plausible, an error asks for --task."""
    if target is not None and not target.sample.dtype.is_float():
        _refuse_amounts(target, "the target")
        return True
    if any(column.suffix for column in columns):
        return True
    for column in columns:
        if column.rows is not None and not column.sample.dtype.is_float():
            _refuse_amounts(column, "column")
    samples = [sample for column in columns for sample in column.samples]
    numeric = [sample for sample in samples if sample.dtype.is_float()]
    if not numeric or (target is None and 2 * len(numeric) <= len(samples)):
        return True
    answers = pl.DataFrame({str(i): sample for i, sample in enumerate(numeric)}).to_numpy()
    fractions = np.array([_has_fractions(column) for column in answers.T])
    chances = fractions & ~((answers < 0) | (answers > 1)).any(axis=0)
    if target is None:
        if 2 * chances.sum() > len(numeric) or (
            chances.any() and _levels(answers[:, ~chances]) < 3
        ):
            raise _doubt("values between 0 and 1 could be probabilities of a class or numbers")
        if 2 * fractions.sum() >= len(numeric):
            return False
        return _whole_numbers_are_classes(*_neighbours(answers[:, ~fractions]), len(answers))

    truth = target.sample.to_numpy()
    if _has_fractions(truth):
        return False
    if _levels(truth) <= 2:
        if 2 * (fractions & ~chances).sum() > len(numeric):
            raise _doubt(
                f"{target.name!r} has at most two values, but the members' are not probabilities"
            )
        return True
    if 2 * fractions.sum() >= len(numeric):
        return False
    whole = answers[:, ~fractions]
    rows, members = np.nonzero(~np.isnan(whole + truth[:, None]))
    return _whole_numbers_are_classes(whole[rows, members], truth[rows], len(truth))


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


def _whole_numbers_are_classes(a: np.ndarray, b: np.ndarray, rows: int) -> bool:
    """From pairs of values for the same row. Counts miss by little, and thin out at the top."""
    counts = np.unique(np.concatenate([a, b]), return_counts=True)[1]
    levels, misses = len(counts), np.abs(a - b)[a != b]
    if levels <= 3:
        return True
    if len(misses) > 0.7 * len(a) and (levels > 20 or levels > rows / 2):
        return False
    by_chance = np.abs(a - np.random.default_rng(0).permutation(b))
    near = len(misses) and np.quantile(misses, 0.9) <= 0.7 * np.quantile(by_chance, 0.9)
    if near or counts[-1] < 0.1 * counts.max():
        raise _doubt("these whole numbers could be classes or quantities")
    return True


def _neighbours(answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each answer, and the next one on its row."""
    rows, members = np.nonzero(~np.isnan(answers))
    values, same_row = answers[rows, members], rows[1:] == rows[:-1]
    if not same_row.any():
        return values, values
    return values[:-1][same_row], values[1:][same_row]


def _has_fractions(values: np.ndarray) -> bool:
    return bool((values % 1 > 0).any())


def _levels(values: np.ndarray) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def _doubt(why: str) -> InputError:
    return InputError(f"{why}; pass --task classification or --task regression")
