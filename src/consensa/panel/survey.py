"""Find the classes, and the kind of each member's output, from what a fit is given."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import UNKNOWN, ClassIndex, distinct
from consensa.panel.columns import (
    HEAD_ROWS,
    Column,
    as_numpy,
    has_fractions,
    holds_floats,
    is_numeric,
)
from consensa.panel.containers import vector
from consensa.panel.kinds import Kind
from consensa.panel.names import named_class
from consensa.panel.outputs import Confident, Output, Scored
from consensa.panel.spelling import ClassNames, folded, is_whole, slips, spelling
from consensa.panel.strays import Votes, find_strays
from consensa.panel.view import MAX_CLASSES, Sparse

FEW_VOTES = 10  # so few may be mistakes, whatever they say


class Labelled(NamedTuple):
    """The rows that have a label, and the classes in `y`."""

    rows: np.ndarray
    classes: ClassIndex


def survey(outputs: dict[str, Output], y: Labelled | None) -> tuple[np.ndarray, tuple[Kind, ...]]:
    labelled = [] if y is None else y.classes.names
    known = None if y is None else y.classes
    headers: list[list[Any]] = []
    votes: list[Votes] = []
    widths: list[int] = []
    kinds: list[Kind] = []
    for name, given in outputs.items():
        rows, output = (given.rows, given.values) if isinstance(given, Sparse) else (None, given)
        kind = Kind.PROBABILITIES
        if isinstance(output, Scored):
            kind = Kind.SCORE
            output = output.scores
        if isinstance(output, Confident):
            kind = Kind.CONFIDENCE
            votes.append(Votes(rows, output.labels, distinct(output.labels)))
        elif isinstance(output, dict):
            headers.append(_header_classes(output))
        elif isinstance(output, np.ndarray) and output.ndim == 2 and output.shape[1] != 1:
            widths.append(output.shape[1])
        elif kind is Kind.SCORE:
            widths.append(2)
        elif output is not None:
            column = vector(output, f"member {name!r}", member=name)
            if has_fractions(column) and not _are_fractional_classes(column, known):
                widths.append(2)
            elif _are_bits(labels := distinct(column), known):
                kind = Kind.PROBABILITIES if holds_floats(column) else Kind.LABEL
            else:
                kind = Kind.LABEL
                votes.append(Votes(rows, column, labels))
                _refuse_scores(name, votes[-1], y)
        kinds.append(kind)
    vouched = [*labelled, *(name for own in headers for name in own)]
    strays = find_strays(votes, vouched)
    voted = [_classes_named(own, strays) for own in votes]
    classes = _choose_classes(labelled, headers + voted, max(widths, default=0))
    for k, name in enumerate(outputs):
        if kinds[k] is Kind.PROBABILITIES and _names_first_class(name, classes):
            kinds[k] = Kind.FIRST_PROBABILITY
    return classes, tuple(kinds)


def _names_first_class(member: str, classes: np.ndarray) -> bool:
    """As `prob_churn` may. But `p0` and `pred_0` could as well be the first of several members."""
    if len(classes) != 2 or (claimed := named_class(member)) is None:
        return False
    return not is_whole(claimed) and ClassNames(classes.tolist()).find(claimed) == 0


def _classes_named(votes: Votes, strays: set[Any]) -> list[Any]:
    labels = [label for label in votes.labels if label not in strays]
    if len(labels) <= MAX_CLASSES and len(set(map(folded, labels))) < len(labels):
        rare = slips(Counter(as_numpy(votes.column).tolist()))
        labels = [label for label in labels if label not in rare]
    return [int(v) if type(v) is float and v.is_integer() else v for v in labels]


def _choose_classes(labelled: list[Any], named: Sequence[list[Any]], width: int) -> np.ndarray:
    """The sorted classes, from the labels, each member's names, and the widest bare array."""
    _check_count(max(map(len, [labelled, *named])))
    found = ClassNames()
    found.add(sorted(labelled, key=str))
    for names in [_never_true(found, named)] if len(labelled) > 1 else named:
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


def _never_true(labelled: ClassNames, named: Sequence[list[Any]]) -> list[Any]:
    """The classes that `y` lacks and most members name. Few would share a wrong spelling."""
    text = isinstance(labelled.names[0], str)
    votes: Counter[str] = Counter()
    others: dict[str, Any] = {}
    for names in named:
        own = {folded(name): name for name in names if not labelled.has(name)}
        if len(names) - len(own) > 1:  # it speaks of y's classes too
            votes.update(own.keys())
            others = own | others
    agreed = [others[word] for word, count in votes.items() if count > max(1, len(named) / 2)]
    return [name for name in agreed if text or not isinstance(name, str) or is_whole(name)]


def _check_count(classes: int) -> None:
    if classes > MAX_CLASSES:
        raise InputError(
            f"there are {classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            "If the values are quantities, use a regressor."
        )


def _header_classes(columns: dict[Any, Column]) -> list[Any]:
    """Headers are text, so whole numbers in them are read back as numbers."""
    whole = all(str(c).removeprefix("-").isdecimal() and str(int(c)) == c for c in columns)
    return [int(c) if whole else c for c in columns]


def _are_fractional_classes(column: Column, known: ClassIndex | None) -> bool:
    if known is None or not has_fractions(column[:HEAD_ROWS]):
        return False
    return all(known.find(value) is not None for value in distinct(column[:HEAD_ROWS]))


def _are_bits(labels: list[Any], known: ClassIndex | None) -> bool:
    """Whether a column holds 0 and 1 where the two classes have other names."""
    if known is None or len(known.classes) != 2 or not set(labels) <= {0, 1}:
        return False
    return any(known.find(value) is None for value in labels)


def _refuse_scores(name: str, votes: Votes, y: Labelled | None) -> None:
    """Ranks or ratings beside a few classes are not hundreds of classes that are never true."""
    if y is None or not is_numeric(votes.column) or len(votes.labels) <= 2 * len(y.classes.names):
        return
    codes = y.classes.look_up(votes.column)
    rows = np.arange(len(codes)) if votes.rows is None else votes.rows
    if len(rows) != len(codes):
        return  # it is refused for that
    codes = codes[np.isin(rows, y.rows)]
    if np.count_nonzero(codes == UNKNOWN) > max(int(np.count_nonzero(codes >= 0)), FEW_VOTES):
        raise InputError(
            f"member {name!r} has {len(votes.labels):,} different whole numbers, and most are "
            f"none of the {len(y.classes.names)} classes in y. If they are ranks or ratings, name "
            f"the column '{name}__score', or pass {{'score': values}}.",
            member=name,
        )
