"""From `compare`'s arguments to a sample and the methods to try on it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.evaluation.sample import Sample
from consensa.methods import NAMES
from consensa.panel import Panel, Task, check_size
from consensa.panel.inputs import read_fit

_MOST_CODES = 20  # More distinct whole numbers than this may as well be counts as classes.


def read_sample(
    predictions: Any, y: Any, task: str | None, groups: Any
) -> tuple[Sample, np.ndarray | None, int]:
    """The usable rows, their groups coded in order of appearance, and how many were left out."""
    if task not in (None, "classification", "regression"):
        raise InputError(f"task must be 'classification' or 'regression', not {task!r}.")
    if y is None:
        raise InputError("compare needs labels: pass y.")
    classify = _holds_classes(predictions, y) if task is None else task == "classification"
    panel, target = _read(predictions, y, classify)
    rows = np.flatnonzero(np.isfinite(target) & panel.answered().any(axis=1))
    sample = Sample.of(panel.take(rows), target[rows].astype(int if classify else float))
    codes = None if groups is None else _group_codes(groups, len(panel), rows)
    return sample, codes, len(panel) - len(rows)


def _read(predictions: Any, y: Any, classify: bool) -> tuple[Panel, np.ndarray]:
    panel, target, _ = read_fit(
        predictions, y, task=Task.CLASSIFICATION if classify else Task.REGRESSION
    )
    assert target is not None
    check_size(len(panel.members), crowd=False)
    panel.check_spread(500_000_000 // panel.width, "a comparison")
    return panel, target


def _holds_classes(predictions: Any, y: Any) -> bool:
    if isinstance(predictions, Panel):
        return predictions.classes is not None
    try:
        labels = np.unique(np.asarray(y, dtype=float))
    except (TypeError, ValueError):
        return True
    labels = labels[np.isfinite(labels)]
    if len(labels) <= 2:
        return True
    if (labels % 1).any():
        return False
    try:
        panel = _read(predictions, y, classify=False)[0]
    except InputError:
        return True  # Such as a column for each class. Any other fault is met again there.
    if any("__" in name for name in panel.members):
        return True
    values = panel.values()
    if (values[np.isfinite(values)] % 1).any():
        return False
    if len(labels) > _MOST_CODES:
        raise InputError(
            f"y holds {len(labels)} different whole numbers, which could be classes or amounts. "
            "Pass task='classification' or task='regression'."
        )
    return True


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
