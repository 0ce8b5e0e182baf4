"""Whether values are classes or numbers, or too doubtful to say."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from consensa.errors import AmbiguousTaskError, InputError
from consensa.panel import names
from consensa.panel.columns import SAMPLE_ROWS, has_fractions, to_floats
from consensa.panel.containers import target_column
from consensa.panel.inputs import read_fit
from consensa.panel.kinds import Task
from consensa.panel.view import Panel

# So few different whole numbers are classes.
FEW_LEVELS = 3
# More different whole numbers than this are quantities, if members seldom agree on them.
MANY_LEVELS = 20
# Members seldom agree if more than this share of their pairs differ.
SELDOM_AGREE = 0.7
# Ratings miss by less than this share of the distance between unrelated values; classes do not.
NEAR = 0.7
# Among counts, the largest value is rarer than this share of the commonest.
THIN = 0.1


def find_task(predictions: Any, y: Any) -> Task:
    """For predictions in any form, and their labels."""
    if isinstance(predictions, Panel):
        return predictions.task
    truth, text = to_floats(target_column(y))
    if len(text):
        return Task.CLASSIFICATION
    if has_fractions(truth):
        return Task.REGRESSION
    try:
        panel = read_fit(predictions, y, task=Task.REGRESSION)[0]
    except InputError:
        return Task.CLASSIFICATION  # such as a column for each class; other faults are met again
    if names_classes(panel.members):
        return Task.CLASSIFICATION
    labelled = np.flatnonzero(np.isfinite(truth))
    rows = labelled[:: -(-len(labelled) // SAMPLE_ROWS) or 1]
    return guess_task(panel.take(rows).values(), truth[rows]) if len(rows) else Task.CLASSIFICATION


def names_classes(headers: Iterable[str]) -> bool:
    """Whether a column is named as a part of a member's output, as `gbm__cat` is."""
    return any(names.split_header(header)[1] is not None for header in headers)


def guess_task(answers: np.ndarray, truth: np.ndarray | None) -> Task:
    """From a sample of floats, (rows, members) and (rows,), with NaN for what is missing."""
    classes = _without_truth(answers) if truth is None else _with_truth(answers, truth)
    return Task.CLASSIFICATION if classes else Task.REGRESSION


def _without_truth(answers: np.ndarray) -> bool:
    fractions, chances = _by_member(answers)
    if chances.mean() > 1 / 2 or (chances.any() and _levels(answers[:, ~chances]) <= 2):
        raise AmbiguousTaskError(
            "values between 0 and 1 could be probabilities of a class or numbers"
        )
    if fractions.mean() >= 1 / 2:
        return False
    return _are_classes(*_neighbours(answers[:, ~fractions]), len(answers))


def _with_truth(answers: np.ndarray, truth: np.ndarray) -> bool:
    if has_fractions(truth):
        return False
    fractions, chances = _by_member(answers)
    if _levels(truth) <= 2:
        if (fractions & ~chances).mean() > 1 / 2:
            raise AmbiguousTaskError(
                "the target has at most two values, but the members' are not probabilities "
                "(if they are scores, name them `member__score`)"
            )
        return True
    if fractions.mean() >= 1 / 2:
        return False
    whole = answers[:, ~fractions]
    rows, members = np.nonzero(~np.isnan(whole + truth[:, None]))
    return _are_classes(whole[rows, members], truth[rows], len(truth))


def _by_member(answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which members give fractions, and which of those could be probabilities."""
    fractions = np.array([has_fractions(column) for column in answers.T])
    return fractions, fractions & ~((answers < 0) | (answers > 1)).any(axis=0)


def _are_classes(a: np.ndarray, b: np.ndarray, rows: int) -> bool:
    """For whole numbers, from pairs of values for the same row."""
    counts = np.unique(np.concatenate([a, b]), return_counts=True)[1]
    if len(counts) <= FEW_LEVELS:
        return True
    misses = np.abs(a - b)[a != b]
    if len(misses) > SELDOM_AGREE * len(a) and len(counts) > min(MANY_LEVELS, rows / 2):
        return False
    by_chance = np.abs(a - np.random.default_rng(0).permutation(b))
    near = len(misses) and np.quantile(misses, 0.9) <= NEAR * np.quantile(by_chance, 0.9)
    if near or _thin_out(counts):
        raise AmbiguousTaskError("these whole numbers could be classes or quantities")
    return True


def _thin_out(counts: np.ndarray) -> bool:
    """Whether larger values get ever rarer, as counts do. Rare classes may stand anywhere."""
    tail = counts[counts.argmax() :]
    rises = np.diff(tail) > 4 * np.sqrt(tail[1:] + tail[:-1])  # beyond chance
    return bool(counts[-1] < THIN * counts.max() and not rises.any())


def _neighbours(answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each answer, and the next one on its row."""
    rows, members = np.nonzero(~np.isnan(answers))
    values = answers[rows, members]
    same_row = rows[1:] == rows[:-1]
    if not same_row.any():
        return values, values
    return values[:-1][same_row], values[1:][same_row]


def _levels(values: np.ndarray) -> int:
    return len(np.unique(values[~np.isnan(values)]))
