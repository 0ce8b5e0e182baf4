"""Check `y`, the weights and the groups before any member spends time on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from consensa.ensemble.folds import is_one_class
from consensa.errors import InputError
from consensa.panel import MAX_CLASSES, Task
from consensa.serving.rows import Rows, count, require_rows


@dataclass(frozen=True)
class Target:
    task: Task
    y: NDArray[Any]
    classes: NDArray[Any]  # sorted, and empty for numbers
    weight: NDArray[np.float64] | None

    def weight_of(self, rows: Rows) -> NDArray[np.float64] | None:
        """A row that several folds tested is still one row's worth of evidence."""
        repeats = np.bincount(rows)[rows]
        if self.weight is None:
            return None if repeats.max() == 1 else 1 / repeats
        return self.weight[rows] / repeats


def read_target(task: Task, X: Any, y: Any, sample_weight: Any, groups: Any) -> Target:
    classify = task is Task.CLASSIFICATION
    length = require_rows(X)
    if y is None:
        raise InputError(
            "An ensemble requires y to be passed, but the target y is None. To combine fitted "
            "models without labels, give their predictions to a BlendClassifier or BlendRegressor."
        )
    for name, given in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
        if given is not None and count(given) != length:
            raise InputError(f"X has {length} rows, and {name} has {count(given) or 0}.")
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    if len(shape) == 2 and shape[1] > 1:
        raise InputError(
            f"y should be a 1d array, but its shape is {shape}. If it is one-hot, pass "
            "y.argmax(axis=1). For several targets, wrap the ensemble in scikit-learn's "
            "MultiOutputRegressor or MultiOutputClassifier."
        )
    try:
        y = _vector(column_or_1d(y, warn=True), "y", None if classify else np.float64)
        if classify:
            check_classification_targets(y)
        weight = sample_weight
        if weight is not None:
            weight = _vector(column_or_1d(weight), "sample_weight", np.float64)
    except ValueError as error:
        raise InputError(str(error)) from None
    except TypeError:
        raise InputError("y has missing labels or mixes types. Label every row alike.") from None
    if weight is not None and (weight.min() < 0 or not weight.any()):
        raise InputError("sample_weight must not be negative, nor all zero.")
    classes = _classes(y) if classify else np.empty(0)
    if classify and weight is not None and is_one_class(y[weight > 0]):
        raise InputError("sample_weight is zero for all but one class. It needs two or more.")
    return Target(task, y, classes, weight)


def _classes(y: NDArray[Any]) -> NDArray[Any]:
    classes = np.unique(y)
    if len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}. It needs two or more.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes)} classes, and the limit is {MAX_CLASSES}.")
    # Plain text in place of objects, as a blend keeps and saves it.
    return np.array(classes.tolist()) if classes.dtype == object else classes


def _vector(values: NDArray[Any], name: str, dtype: Any) -> NDArray[Any]:
    return check_array(values, ensure_2d=False, dtype=dtype, input_name=name)
