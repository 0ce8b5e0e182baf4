"""From `compare`'s arguments to a sample and the methods to try on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.evaluation.sample import Sample
from consensa.methods import NAMES
from consensa.panel import Task, check_size
from consensa.panel.inputs import read_fit
from consensa.panel.task import find_task

# A comparison holds a value for each row, member and class, even where a long table has none. This
# many take gigabytes.
MOST_VALUES = 500_000_000


def read_sample(
    predictions: Any, y: Any, task: str | None, groups: Any
) -> tuple[Sample, np.ndarray | None, int]:
    """The usable rows, their groups coded in order of appearance, and how many were left out."""
    if task not in (None, "classification", "regression"):
        raise InputError(f"task must be 'classification' or 'regression', not {task!r}.")
    if y is None:
        raise InputError("compare needs labels: pass y.")
    found = find_task(predictions, y) if task is None else Task(task)
    panel, target, _ = read_fit(predictions, y, task=found)
    assert target is not None
    check_size(len(panel.members), crowd=False)
    panel.check_spread(MOST_VALUES // panel.width, "a comparison")
    rows = np.flatnonzero(np.isfinite(target) & panel.answered().any(axis=1))
    sample = Sample.of(
        panel.take(rows), target[rows].astype(float if found is Task.REGRESSION else int)
    )
    codes = None if groups is None else _group_codes(groups, len(panel), rows)
    return sample, codes, len(panel) - len(rows)


def _group_codes(groups: Any, length: int, rows: np.ndarray) -> np.ndarray:
    values = np.asarray(groups)
    if values.shape != (length,):
        raise InputError(f"groups needs one value for each of {length} rows, not {values.shape}.")
    codes: dict[Any, int] = {}
    keys = values[rows].tolist()
    for row, key in zip(rows, keys, strict=True):
        # NaN and NaT differ from themselves, and pandas' NA will not say.
        if key is None or (key == key) is not True:
            raise InputError(f"groups has no value in row {row}.")
        codes.setdefault(key, len(codes))
    return np.array([codes[key] for key in keys], dtype=int)


def read_methods(methods: Any, *, classify: bool) -> dict[str, Any]:
    """Label -> name or method object."""
    if methods is None:
        return {name: name for name, kind in NAMES.items() if classify or kind.takes_numbers}
    if isinstance(methods, Mapping):
        pairs = list(methods.items())
    else:
        listed = [methods] if isinstance(methods, str) or hasattr(methods, "name") else methods
        pairs = [(getattr(method, "name", method), method) for method in listed]
    if not pairs:
        raise InputError("methods is empty. Leave it out to compare them all.")
    labels = [str(label) for label, _ in pairs]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise InputError(
            f"Method {repeated[0]!r} is listed twice. To compare settings, pass a mapping from "
            "your own labels to the methods."
        )
    return {str(label): method for label, method in pairs}
