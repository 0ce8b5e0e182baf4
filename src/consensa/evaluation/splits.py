"""Which rows each fold fits on and is scored on."""

from numbers import Integral

import numpy as np
from sklearn.model_selection import TimeSeriesSplit

from consensa.ensemble.folds import folds_to_fit
from consensa.errors import InputError

Split = tuple[np.ndarray, np.ndarray]


def make_splits(
    target: np.ndarray,
    groups: np.ndarray | None,
    *,
    classify: bool,
    cv: int,
    repeats: int,
    forward: bool,
    random_state: int | None,
) -> list[Split]:
    """Distinct (train, test) index pairs. `groups` are codes in order of first appearance."""
    for name, value, least in (("cv", cv, 2), ("repeats", repeats, 1)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    units = np.arange(len(target)) if groups is None else groups
    count = len(np.unique(units))
    if count < cv + forward:
        what = "rows with a label and an answer" if groups is None else "groups"
        raise InputError(
            f"{cv} folds need at least {cv + forward} {what}, and there are {count}. Lower cv."
        )
    if forward:
        return [
            (np.flatnonzero(units < test[0]), np.flatnonzero(np.isin(units, test)))
            for _, test in TimeSeriesSplit(cv).split(np.arange(count))
        ]

    seed = np.random.RandomState(random_state)  # Shared, so that each repeat shuffles anew.
    draws = (folds_to_fit(cv, units, target, groups, classify, seed) for _ in range(repeats))
    splits = [pair for draw in draws for pair in draw]
    # With few groups, repeats draw the same fold again, which is no new evidence.
    return list({test.tobytes(): (train, test) for train, test in splits}.values())
