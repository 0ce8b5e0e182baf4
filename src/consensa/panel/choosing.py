"""Choose a blend's classes from the names in `y` and those that its members give."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.panel.spelling import ClassNames, folded, is_whole, spelling
from consensa.panel.view import MAX_CLASSES
from consensa.panel.votes import OPEN_ENDED


class Named(NamedTuple):
    """The classes that one member names."""

    names: list[Any]
    believed: bool = False  # whether its word alone makes a class that `y` lacks


def choose_classes(labelled: list[Any], named: Sequence[Named], width: int) -> np.ndarray:
    """The sorted classes, from the labels, each member's names, and the widest bare array."""
    _check_count(max([len(labelled), *(len(own.names) for own in named)]))
    found = ClassNames()
    found.add(sorted(labelled, key=str))
    columns = [_never_true(found, named)] if len(labelled) > 1 else [own.names for own in named]
    for names in columns:
        found.add(sorted(names, key=str))
    classes = found.names
    if labelled and isinstance(labelled[0], str):
        classes = list(map(str, classes))
    elif labelled:
        classes = [int(spelling(c)) if isinstance(c, str) and is_whole(c) else c for c in classes]
    if len(classes) < width and set(classes) <= set(range(width)):
        classes = list(range(width))
    _check_count(len(classes))
    if len(classes) < 2:
        raise InputError(
            f"there is one class only, {classes}; a classifier needs two. "
            "In a column's name, what follows `__` is read as a class."
        )
    if len({isinstance(name, str) for name in classes}) > 1:
        classes = list(map(str, classes))
    for name in classes:
        if np.array(name).dtype.kind not in "biufU":
            raise InputError(
                f"the class {name!r} is neither text nor a number; convert the labels to text."
            )
    return np.array(sorted(classes))


def _never_true(labelled: ClassNames, named: Sequence[Named]) -> list[Any]:
    """The classes that `y` lacks and most members name, since few would share a wrong spelling."""
    votes: Counter[str] = Counter()
    spellings: dict[str, Any] = {}
    for names, believed in named:
        own = {folded(name): name for name in names if not labelled.has(name)}
        speaks_of_y = len(names) - len(own) > 1
        for word, name in own.items():
            votes[word] += len(named) + 1 if believed or _fills_gap(name, labelled) else speaks_of_y
            spellings.setdefault(word, name)
    agreed = [spellings[word] for word, count in votes.items() if count > max(1, len(named) / 2)]
    text = isinstance(labelled.names[0], str)
    return [name for name in agreed if text or not isinstance(name, str) or is_whole(name)]


def _fills_gap(name: Any, labelled: ClassNames) -> bool:
    """Whether it is a number between two of y's, as a rare class's would be."""
    known = labelled.names
    if type(name) is not int or len(known) <= 2 or any(isinstance(c, str) for c in known):
        return False
    return bool(min(known) < name < max(known))


def _check_count(classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"there are {classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            f"If the values are quantities, use a regressor. {OPEN_ENDED}"
        )
