"""Which rows each member trains on, and which it then predicts."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from consensa.errors import InputError
from consensa.serving.rows import Rows

Fold = tuple[Rows, Rows]


def folds_to_fit(
    cv: Any, X: Any, y: NDArray[Any], groups: Any, classify: bool, random_state: Any
) -> list[Fold]:
    """The (train, test) positions of each fold."""
    if cv is None or isinstance(cv, Integral):
        cv = _shuffled(5 if cv is None else int(cv), y, groups, classify, random_state)
    with warnings.catch_warnings():
        # A class with fewer rows than folds is provided for: it gets probability 0 where unseen.
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = list(check_cv(cv).split(X, y, groups))
    positions = np.arange(len(y))
    folds = [(positions[train], positions[test]) for train, test in pairs if len(test)]
    if not folds:
        raise InputError("cv gave no folds. Pass a number of folds or a scikit-learn splitter.")
    if classify and all(is_one_class(y[train]) for train, _ in folds):
        raise InputError(
            "Every fold of cv trains on one class only. If the rows are sorted by class, pass a "
            "number of folds, which shuffles them."
        )
    for train, test in folds:
        if np.isin(test, train, kind="table").any():
            raise InputError(
                "cv tests on rows that it also trains on, so the blend would favour the member "
                "that overfits most. Keep each fold's test rows out of its training rows."
            )
    return folds


def is_one_class(labels: NDArray[Any]) -> bool:
    return bool((labels == labels[:1]).all())


def _shuffled(folds: int, y: NDArray[Any], groups: Any, classify: bool, random_state: Any) -> Any:
    if folds < 2:
        raise InputError(f"cv={folds} is too few folds. Use 2 or more.")
    units = len(y) if groups is None else len(np.unique(np.asarray(groups)))
    if units < 2:
        given = "1 sample" if groups is None else "1 group"
        raise InputError(f"Folds need at least 2 samples or groups, and there is only {given}.")
    folds = min(folds, units)
    # scikit-learn refuses to stratify when every class has fewer rows than there are folds.
    stratify = classify and np.unique(y, return_counts=True)[1].max() >= folds
    if groups is None:
        splitter = StratifiedKFold if stratify else KFold
    else:
        splitter = StratifiedGroupKFold if stratify else GroupKFold
    return splitter(folds, shuffle=True, random_state=random_state)


def line_up(folds: list[Fold]) -> tuple[Rows, list[Rows]]:
    """The row of `X` behind each row of the blend, and where each fold's predictions go.

    Rows keep the order of `X`, since self-correction learns from it what a healthy stream looks
    like. If folds test a row more than once, the second predictions follow all the first ones.
    """
    tested = np.concatenate([test for _, test in folds])
    seen = np.zeros(tested.max() + 1, dtype=np.intp)
    turns = []
    for _, test in folds:
        turns.append(seen[test])
        seen[test] += 1
    order = np.argsort(np.concatenate(turns) * len(seen) + tested)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return tested[order], np.split(places, np.cumsum([len(test) for _, test in folds])[:-1])
