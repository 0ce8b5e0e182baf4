"""Give each member the labels in a form that it takes: as they are, or as 0, 1, 2, ..."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn import clone

from consensa.ensemble.answers import MemberOutput
from consensa.ensemble.members import parts_of, type_of
from consensa.ensemble.readers import ClassReader, positions
from consensa.errors import InputError

# Another matching of codes to classes must win this many standard errors of accuracy.
MISMATCH_ERRORS = 4

Fit = Callable[[Any, NDArray[Any]], None]


def fit_classes(
    member: Any, y: NDArray[Any], classes: NDArray[Any], fit: Fit
) -> tuple[Any, ClassReader]:
    """A clone of `member` after `fit(clone, labels)`, and how to read it.

    It gets the labels as they are, since its parameters may name them, as `class_weight` does.
    If it refuses those, as XGBoost does text or a gap in the numbers, it gets their codes.
    """
    seen = np.unique(y)
    reader = ClassReader(classes, seen)
    model = clone(member, safe=False)
    if type_of(member) == "regressor":
        fit(model, positions(classes)[np.searchsorted(classes, y)])
        return model, reader
    if len(seen) < len(classes):
        _drop_class_weights(model, np.setdiff1d(classes, seen).tolist())
    try:
        fit(model, y)
        return model, reader
    except MemoryError:
        raise
    except Exception as error:
        if seen.dtype.kind in "iu" and _are_codes(seen):
            raise
        refusal = error
    model = clone(member, safe=False)
    try:
        fit(model, np.searchsorted(seen, y))
    except Exception as error:
        if str(error) != str(refusal):
            error.add_note(f"That was with the classes as 0, 1, 2, ... As they are: {refusal}")
        raise
    return model, replace(reader, coded=True)


def reader_of_fitted(model: Any, classes: NDArray[Any]) -> ClassReader:
    """For a model that was trained elsewhere. One that knows a code for each class, where the
    classes are something else, is taken to have them in sorted order, as `LabelEncoder` does."""
    reader = ClassReader(classes, classes)
    theirs = np.asarray(getattr(model, "classes_", classes))
    foreign = -1 in reader.columns(theirs.tolist())
    return replace(reader, coded=foreign and len(theirs) == len(classes) and _are_codes(theirs))


def codes_match(answer: MemberOutput, y: NDArray[Any], classes: NDArray[Any]) -> bool:
    """Whether the labels bear out the order in which a model's codes were read."""
    confusion = np.zeros((len(classes), len(classes)))
    np.add.at(confusion, (np.searchsorted(classes, y), answer.values.argmax(axis=1)), 1)
    best = confusion[linear_sum_assignment(confusion, maximize=True)].sum()
    standard_error = np.sqrt(len(y)) / 2  # of a count of right answers, at its largest
    return bool(best - np.trace(confusion) <= MISMATCH_ERRORS * standard_error)


def check_classes(name: str, model: Any, reader: ClassReader) -> None:
    """Refuse a fitted member that shares no class with `y`, and warn of one that has more."""
    if not hasattr(model, "classes_"):
        return
    theirs = np.asarray(model.classes_)
    foreign = theirs[reader.columns(theirs.tolist()) < 0].tolist()
    if len(foreign) == len(theirs):
        raise InputError(
            f"Member {name!r} predicts the classes {foreign[:5]}, and y has none of them: it has "
            f"{reader.classes[:5].tolist()}. Give y the labels that the member was trained with.",
            member=name,
        )
    if foreign:
        warnings.warn(
            f"Member {name!r} knows classes that are not in y, such as {foreign[:5]}. "
            "The ensemble never predicts them.",
            stacklevel=5,
        )


def _are_codes(labels: NDArray[Any]) -> bool:
    return labels.tolist() == list(range(len(labels)))


def _drop_class_weights(model: Any, absent: list[Any]) -> None:
    """Models refuse a weight for a class that their fold lacks."""
    for part in parts_of(model):
        weights = getattr(part, "class_weight", None)
        if isinstance(weights, dict):
            kept = {label: weight for label, weight in weights.items() if label not in absent}
            part.set_params(class_weight=kept or None)
