"""Get a member's output in the blend's terms."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from consensa.ensemble.rows import Rows, count
from consensa.errors import InputError
from consensa.panel import Kind
from consensa.panel.classes import ClassIndex

Output = NDArray[np.floating]  # (rows,) or (rows, classes), with NaN for no answer
Classes = NDArray[Any] | None


def kind_of(member: Any, classes: Classes) -> Kind:
    if classes is None:
        return Kind.NUMBER
    return Kind.PROBABILITIES if hasattr(member, "predict_proba") else Kind.LABEL


def ask(member: Any, X: Any, classes: Classes) -> Output:
    """Numbers, or a column for each of `classes`. Hard labels become ones and zeros."""
    if classes is None:
        return _shaped(np.asarray(member.predict(X), dtype=np.float64), (count(X),))
    if kind_of(member, classes) is Kind.LABEL:
        labels, inverse = _distinct(_shaped(np.asarray(member.predict(X)), (count(X),)))
        return _align(np.eye(len(labels)), labels, classes)[inverse]
    output, theirs = np.asarray(member.predict_proba(X)), np.asarray(member.classes_)
    output = _shaped(output, (count(X), len(theirs)))
    return output if np.array_equal(theirs, classes) else _align(output, theirs.tolist(), classes)


def check_classes(name: str, member: Any, classes: Classes) -> None:
    """Refuse a fitted member that shares no class with `y`, and warn of one that has more."""
    if classes is None or not hasattr(member, "classes_"):
        return
    theirs = np.asarray(member.classes_)
    foreign = theirs[_columns(theirs.tolist(), classes) < 0].tolist()
    if len(foreign) == len(theirs):
        raise InputError(
            f"Member {name!r} predicts the classes {foreign[:5]}, and y has none of them: it has "
            f"{classes[:5].tolist()}. Give y the labels that the member was trained with."
        )
    if foreign:
        warnings.warn(
            f"Member {name!r} knows classes that are not in y, such as {foreign[:5]}. "
            "The ensemble never predicts them.",
            stacklevel=4,
        )


def _columns(labels: Sequence[Any], classes: NDArray[Any]) -> NDArray[np.intp]:
    """Where each label is among `classes`, or -1."""
    found = map(ClassIndex(classes).find, labels)
    return np.array([-1 if column is None else column for column in found], dtype=np.intp)


def gather(pieces: Sequence[tuple[Rows, Output]], length: int) -> Output:
    """Put outputs for some rows into one for all, with no answer on the other rows."""
    whole = np.full((length, *pieces[0][1].shape[1:]), np.nan)
    for rows, output in pieces:
        whole[rows] = output
    return whole


def _shaped(output: NDArray[Any], shape: tuple[int | None, ...]) -> NDArray[Any]:
    if output.shape not in (shape, (*shape, 1)):
        # Not a ValueError: that would be taken for a complaint about some of the rows.
        raise RuntimeError(f"its output has shape {output.shape}, where {shape} was expected")
    return output if output.shape == shape else output[..., 0]


def _distinct(labels: NDArray[Any]) -> tuple[list[Any], NDArray[np.intp]]:
    if labels.dtype != object:
        names, inverse = np.unique(labels, return_inverse=True)
        return names.tolist(), inverse
    codes: dict[Any, int] = {}  # objects cannot be sorted when None is among them
    inverse = np.array([codes.setdefault(label, len(codes)) for label in labels], dtype=np.intp)
    return list(codes), inverse


def _align(output: Output, labels: Sequence[Any], classes: NDArray[Any]) -> Output:
    columns = _columns(labels, classes)
    known = columns >= 0
    aligned = np.zeros((len(output), len(classes)))
    aligned[:, columns[known]] = output[:, known]
    if not known.all():
        # Condition on the classes that can occur. A row with nothing left is no answer.
        with np.errstate(invalid="ignore", divide="ignore"):
            aligned *= (output.sum(axis=1) / aligned.sum(axis=1))[:, None]
    return aligned
