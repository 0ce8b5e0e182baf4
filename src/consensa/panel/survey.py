"""Find the classes, and the kind of each member's output, from what a fit is given."""

from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex, choose_classes, distinct
from consensa.panel.columns import HEAD_ROWS, Column, has_fractions, holds_floats
from consensa.panel.containers import vector
from consensa.panel.kinds import Kind
from consensa.panel.outputs import Confident, Output, Scored
from consensa.panel.strays import Votes, find_strays
from consensa.panel.view import Sparse

MOST_NEVER_TRUE = 2  # numbers beside two classes, such as codes for "neutral" and "unsure"


def survey(
    outputs: dict[str, Output], labelled: list[Any] | None, known: ClassIndex | None
) -> tuple[np.ndarray, tuple[Kind, ...]]:
    """`labelled` are the classes in `y`, and `known` is their index."""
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
                _refuse_scores(name, labels, known)
                votes.append(Votes(rows, column, labels))
        kinds.append(kind)
    strays = find_strays(votes, vouched=[*(labelled or ()), *(c for own in headers for c in own)])
    voted = [[_whole(v) for v in own.labels if v not in strays] for own in votes]
    classes = choose_classes(labelled, headers + voted, widths)
    if len(classes) < 2:
        raise InputError(
            f"the members give one class only, {classes.tolist()}; a classifier needs two. "
            "In a column's name, what follows `__` is read as a class."
        )
    return classes, tuple(kinds)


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


def _refuse_scores(name: str, labels: list[Any], known: ClassIndex | None) -> None:
    """Ranks or ratings beside a few classes are not hundreds of classes that are never true."""
    if known is None:
        return
    foreign = [v for v in labels if isinstance(v, int | float) and not known.has(v)]
    if len(known.classes) == 2 and len(foreign) > MOST_NEVER_TRUE:
        raise InputError(
            f"member {name!r} has {len(labels):,} different whole numbers, such as {foreign[0]}, "
            f"but y has two classes. If they are ranks or ratings, name the column "
            f"'{name}__score', or pass {{'score': values}}.",
            member=name,
        )


def _whole(label: Any) -> Any:
    return int(label) if type(label) is float and label.is_integer() else label
