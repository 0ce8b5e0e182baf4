"""Find the classes, and the kind of each member's output, from what a fit is given."""

from typing import Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.panel.choosing import Named, choose_classes
from consensa.panel.classes import MISSING, UNKNOWN, ClassIndex, distinct
from consensa.panel.columns import (
    HEAD_ROWS,
    Column,
    has_fractions,
    holds_floats,
    is_numeric,
    to_floats,
)
from consensa.panel.containers import vector
from consensa.panel.kinds import Kind
from consensa.panel.names import named_class
from consensa.panel.outputs import Confident, Output, Scored
from consensa.panel.placing import is_matrix
from consensa.panel.spelling import ClassNames, is_whole
from consensa.panel.strays import question_refusals
from consensa.panel.view import Sparse
from consensa.panel.votes import Votes, classes_named

# With fewer labels than this for each class in `y`, a rarer class may well have been missed.
FEW_LABELS_A_CLASS = 25
# Labels on only some of the rows may miss any number of classes up to this.
MOST_MISSED_CLASSES = 100
# So few votes may be mistakes, whatever they say.
FEW_VOTES = 10


class Labelled(NamedTuple):
    """The rows that have a label, and the classes in `y`."""

    rows: np.ndarray
    classes: ClassIndex
    complete: bool  # whether every row has one


class _Found(NamedTuple):
    """What one member's output shows."""

    kind: Kind
    headers: list[Any] | None = None  # the classes that its columns name
    votes: Votes | None = None
    width: int = 0  # the classes that its bare columns need


def survey(
    outputs: dict[str, Output], rows: int, y: Labelled | None
) -> tuple[np.ndarray, tuple[Kind, ...]]:
    labelled = [] if y is None else y.classes.names
    members = {name: _look_at(name, output, y) for name, output in outputs.items()}
    in_headers = [c for own in members.values() for c in own.headers or ()]
    votes = [own.votes for own in members.values() if own.votes is not None]
    named = [Named(own.headers) for own in members.values() if own.headers is not None]
    tested = y.rows if y is not None and len(labelled) > 1 else None
    voted = classes_named(votes, labelled + in_headers, rows, tested)
    for own, names in zip(votes, voted, strict=True):
        names = [int(v) if type(v) is float and v.is_integer() else v for v in names]
        named.append(Named(names, y is not None and _is_believed(own, names, rows, y)))
    classes = choose_classes(labelled, named, max(own.width for own in members.values()))
    question_refusals(sorted(set(classes.tolist()) - {*labelled, *in_headers}))
    kinds = [
        Kind.FIRST_PROBABILITY
        if own.kind is Kind.PROBABILITIES and _names_first_class(name, classes)
        else own.kind
        for name, own in members.items()
    ]
    return classes, tuple(kinds)


def _look_at(name: str, given: Output, y: Labelled | None) -> _Found:
    rows, output = (given.rows, given.values) if isinstance(given, Sparse) else (None, given)
    if isinstance(output, Confident):
        votes = Votes(rows, output.labels, distinct(output.labels), confident=True)
        return _Found(Kind.CONFIDENCE, votes=votes)
    kind = Kind.SCORE if isinstance(output, Scored) else Kind.PROBABILITIES
    output = output.scores if isinstance(output, Scored) else output
    if output is None:
        return _Found(kind)
    if isinstance(output, dict):
        return _Found(kind, headers=_header_classes(output))
    if isinstance(output, np.ndarray) and is_matrix(output):
        return _Found(kind, width=output.shape[1])
    known = None if y is None else y.classes
    column = vector(output, f"member {name!r}", member=name)
    if kind is Kind.SCORE or _are_chances(column, known):
        return _Found(kind, width=2)
    votes = Votes(rows, column, distinct(column))
    if _are_bits(votes.labels, known):
        return _Found(Kind.PROBABILITIES if holds_floats(column) else Kind.LABEL)
    _refuse_scores(name, votes, y)
    return _Found(Kind.LABEL, votes=votes)


def _names_first_class(member: str, classes: np.ndarray) -> bool:
    """As `prob_churn` may. But `p0` and `pred_0` could as well be the first of several members."""
    if len(classes) != 2 or (claimed := named_class(member)) is None:
        return False
    return not is_whole(claimed) and ClassNames(classes.tolist()).find(claimed) == 0


def _is_believed(votes: Votes, names: list[Any], rows: int, y: Labelled) -> bool:
    """Whether this member's word alone makes a class that `y` lacks."""
    if all(map(y.classes.has, names)):
        return False
    if votes.confident and sum(map(y.classes.has, names)) > 1:
        return True
    # A rule or a worker can abstain, so what it does say is a class, if y may have missed that.
    codes = y.classes.look_up(votes.column)
    abstains = 2 * np.count_nonzero(codes != MISSING) < rows
    untested = np.count_nonzero(_on_labelled_rows(codes, votes, y) == UNKNOWN) <= FEW_VOTES
    few_labels = len(y.rows) < FEW_LABELS_A_CLASS * len(y.classes.names)
    return bool(abstains and (untested or few_labels))


def _on_labelled_rows(codes: np.ndarray, votes: Votes, y: Labelled) -> np.ndarray:
    rows = np.arange(len(codes)) if votes.rows is None else votes.rows
    if len(rows) != len(codes):
        return codes[:0]  # the member is refused for that
    return codes[y.rows[np.searchsorted(y.rows[:-1], rows)] == rows]


def _header_classes(columns: dict[Any, Column]) -> list[Any]:
    """Headers are text, so whole numbers in them are read back as numbers."""
    whole = all(str(c).removeprefix("-").isdecimal() and str(int(c)) == c for c in columns)
    return [int(c) if whole else c for c in columns]


def _are_chances(column: Column, known: ClassIndex | None) -> bool:
    """Whether a column holds fractions that are not the names of classes."""
    if is_numeric(column) and not has_fractions(column):
        return False
    head = column[:HEAD_ROWS]
    unknown = (value for value in distinct(head) if known is None or not known.has(value))
    if has_fractions(column):
        return next(unknown, None) is not None or not has_fractions(head)
    others = list(unknown)
    if len(others) <= FEW_VOTES:
        return False
    # One word among numbers makes a file's reader take them all for text.
    spelt = to_floats(np.array(others, object))[0]
    return bool(np.count_nonzero((spelt > 0) & (spelt < 1)) > FEW_VOTES)


def _are_bits(labels: list[Any], known: ClassIndex | None) -> bool:
    """Whether a column holds 0 and 1 where the two classes have other names."""
    if known is None or len(known.classes) != 2 or not set(labels) <= {0, 1}:
        return False
    return any(known.find(value) is None for value in labels)


def _refuse_scores(name: str, votes: Votes, y: Labelled | None) -> None:
    """Ranks or ratings beside a few classes are not hundreds of classes that are never true."""
    if y is None or not is_numeric(votes.column):
        return
    if len(votes.labels) <= max(2 * len(y.classes.names), 0 if y.complete else MOST_MISSED_CLASSES):
        return
    codes = _on_labelled_rows(y.classes.look_up(votes.column), votes, y)
    if np.count_nonzero(codes == UNKNOWN) > max(int(np.count_nonzero(codes >= 0)), FEW_VOTES):
        raise InputError(
            f"member {name!r} has {len(votes.labels):,} different whole numbers, and most are "
            f"none of the {len(y.classes.names)} classes in y. If they are ranks or ratings, name "
            f"the column '{name}__score', or pass {{'score': values}}.",
            member=name,
        )
