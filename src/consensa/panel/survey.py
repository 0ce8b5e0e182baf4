"""Find the classes, and the kind of each member's output, from what a fit is given."""

from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel.classes import ClassIndex, choose_classes, distinct
from consensa.panel.columns import HEAD_ROWS, Column, has_fractions, holds_floats
from consensa.panel.kinds import Kind
from consensa.panel.outputs import Output, vector
from consensa.panel.strays import Votes, find_strays
from consensa.panel.view import Sparse


def survey(
    outputs: dict[str, Output], labelled: list[Any] | None, known: ClassIndex | None
) -> tuple[np.ndarray, tuple[Kind, ...]]:
    """`labelled` are the classes in `y`, and `known` is their index."""
    headers: list[list[Any]] = []
    votes: list[Votes] = []
    widths: list[int] = []
    kinds: list[Kind] = []
    for name, given in outputs.items():
        output = given.values if isinstance(given, Sparse) else given
        kind = Kind.PROBABILITIES
        if isinstance(output, dict):
            headers.append(_header_classes(output))
        elif isinstance(output, np.ndarray) and output.ndim == 2 and output.shape[1] != 1:
            widths.append(output.shape[1])
        elif output is not None:
            column = vector(output, f"member {name!r}", member=name)
            if has_fractions(column) and not _are_fractional_classes(column, known):
                widths.append(2)
            elif _are_bits(labels := distinct(column), known):
                kind = Kind.PROBABILITIES if holds_floats(column) else Kind.LABEL
            else:
                kind = Kind.LABEL
                votes.append(
                    Votes(given.rows if isinstance(given, Sparse) else None, column, labels)
                )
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


def _whole(label: Any) -> Any:
    return int(label) if type(label) is float and label.is_integer() else label
