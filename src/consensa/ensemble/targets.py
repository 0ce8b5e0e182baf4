"""Check `y`, the weights and the groups before any member spends time on them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from consensa.ensemble.answers import Classes
from consensa.ensemble.rows import count, require_rows
from consensa.errors import InputError
from consensa.panel import MAX_CLASSES


def read_targets(
    X: Any, y: Any, sample_weight: Any, groups: Any, *, classify: bool
) -> tuple[NDArray[Any], Classes, NDArray[np.float64] | None]:
    """`y` as an array, its sorted classes, and the weights as an array."""
    length = require_rows(X)
    if y is None:
        raise InputError(
            "An ensemble requires y to be passed, but the target y is None. To combine fitted "
            "models without labels, give their predictions to a BlendClassifier or BlendRegressor."
        )
    for name, given in (("y", y), ("sample_weight", sample_weight), ("groups", groups)):
        if given is not None and count(given) != length:
            raise InputError(f"X has {length} rows, and {name} has {count(given) or 0}.")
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
    classes = np.unique(y) if classify else None
    if classes is not None and len(classes) == 1:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}. It needs two or more.")
    if classes is not None and len(classes) > MAX_CLASSES:
        raise InputError(f"y has {len(classes)} classes, and the limit is {MAX_CLASSES}.")
    if classes is not None and classes.dtype == object:
        classes = np.array(classes.tolist())  # plain text, as a blend keeps and saves it
    return y, classes, weight


def _vector(values: NDArray[Any], name: str, dtype: Any) -> NDArray[Any]:
    return check_array(values, ensure_2d=False, dtype=dtype, input_name=name)
