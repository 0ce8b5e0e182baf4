"""Put one member's output into its slot, by the kind of output that it gave at fit."""

from typing import Any

import numpy as np

from consensa.errors import InputError
from consensa.panel import settling
from consensa.panel.columns import Column, as_numpy, has_fractions, is_numeric
from consensa.panel.gather import Labels, Values
from consensa.panel.invalid import FAR_CONFIDENCE, FAR_SCORE, Unreadable
from consensa.panel.kinds import Kind
from consensa.panel.outputs import Confident, Scored
from consensa.panel.slot import Placed, Slot

_ONE_SCORE = "is one score for more than two classes; give one for each, or a label beside it"
_WORDS = {"very low": 0.1, "low": 0.3, "medium": 0.5, "high": 0.7, "very high": 0.9}
_OUTPUTS = {Kind.LABEL: "labels", Kind.CONFIDENCE: "labels with confidences", Kind.SCORE: "scores"}


def place(slot: Slot, output: Any, owners: np.ndarray | None = None) -> Placed:
    """`owners` gives each row's member, where several members' outputs go through one slot."""
    if slot.kind is Kind.NUMBER:
        return slot.column(slot.vector(output), 0)
    output = _without_bare_headers(slot, output)
    if isinstance(output, dict) and not any(map(slot.index.has, output)):
        return slot.named_columns(output)  # no answer, whatever the member's kind
    if slot.kind.is_calibrated:
        limits = slot.layout.limits[[slot.k] if owners is None else owners]
        if slot.kind is Kind.CONFIDENCE:
            return _confident(slot, output, limits)
        pieces, unreadable, _ = _scored(slot, output)
        return Placed(pieces, unreadable + _far_scores(slot, pieces, limits))
    if isinstance(output, Confident) and slot.kind is Kind.LABEL:
        output = output.labels
    if isinstance(output, Confident | Scored):
        raise _other_kind(slot)
    if isinstance(output, dict):
        return slot.named_columns(output)
    if is_matrix(output):
        return slot.matrix(output)
    return _lone_column(slot, slot.vector(output))


def is_matrix(output: Any) -> bool:
    return isinstance(output, np.ndarray) and output.ndim == 2 and output.shape[1] != 1


def _other_kind(slot: Slot) -> InputError:
    return slot.error(
        f"gave {_OUTPUTS.get(slot.kind, 'probabilities')} at fit, and now gives another kind of "
        "output. Give the same kind, or fit again."
    )


def _without_bare_headers(slot: Slot, output: Any) -> Any:
    """A frame whose headers are just pandas' 0, 1, ... and name no classes is an array."""
    numbered = isinstance(output, dict) and list(output) == list(range(slot.width))
    if not numbered or any(map(slot.index.has, output)):
        return output
    return np.column_stack([as_numpy(column) for column in output.values()])


def _lone_column(slot: Slot, column: Column) -> Placed:
    """Labels, or one of two classes' probability."""
    gives_labels = slot.kind is Kind.LABEL
    if slot.width == 2 and (not gives_labels or _turned_to_chances(slot, column)):
        return _chances(slot, column)
    if not gives_labels and has_fractions(column) and slot.index.classes.dtype.kind != "f":
        raise slot.error(
            f"has one column of fractions, but there are {slot.width} classes. "
            "Give a probability for each class, or labels; for quantities use a regressor."
        )
    codes, unreadable = slot.codes(column)
    return Placed([Labels(codes, slot.channels)], unreadable)


def _turned_to_chances(slot: Slot, column: Column) -> bool:
    """Whether a member that gave labels now gives probabilities, and not just an odd value."""
    if not is_numeric(column) or not has_fractions(column):
        return False
    labels = np.count_nonzero(slot.index.look_up(column) >= 0)
    return slot.index.names == [0, 1] or 2 * labels < np.isfinite(column).sum()


def _chances(slot: Slot, column: Column) -> Placed:
    """Among probabilities, a class's name stands for certainty."""
    c = 0 if slot.kind is Kind.FIRST_PROBABILITY else 1

    def chance(value: Any) -> Any:
        found = slot.index.find(value) if isinstance(value, str | bool) else None
        return value if found is None else float(found == c)

    values = as_numpy(column)
    if values.dtype.kind not in "iuf":
        values = np.fromiter(map(chance, values.tolist()), object, len(values))
    return slot.column(values, c)._replace(form=settling.lone_form(c))


def _confident(slot: Slot, output: Any, limits: np.ndarray) -> Placed:
    if isinstance(output, Scored | dict):
        raise _other_kind(slot)
    if not isinstance(output, Confident):
        output = Confident(slot.vector(output), np.full(len(output), np.nan))
    codes, unknown = slot.codes(output.labels)
    labels = Values(np.where(codes < 0, np.nan, codes)[:, None], slot.channels[:1])
    (confidences,), unreadable, _ = slot.column(confidences_as_numbers(output.confidences), 1)
    stated = confidences[0][:, 0]
    if len(codes) != len(stated):
        raise slot.error("needs one confidence for each of its labels.")
    far = _beyond(stated, limits) & (codes >= 0)
    unreadable += slot.set_aside(np.flatnonzero(far), stated, FAR_CONFIDENCE)
    return Placed([labels, confidences], unknown + unreadable)


def confidences_as_numbers(confidences: Column) -> Column:
    """For the words and percentages in which language models state a confidence."""
    if is_numeric(confidences):
        return confidences
    values = as_numpy(confidences).tolist()
    texts = {value: value.strip().lower() for value in values if isinstance(value, str)}
    numbers = {value: _WORDS.get(text, text.removesuffix("%")) for value, text in texts.items()}
    read = (numbers[value] if isinstance(value, str) else value for value in values)
    return np.fromiter(read, object, len(values))


def _scored(slot: Slot, output: Any) -> Placed:
    if isinstance(output, Confident | dict):
        raise _other_kind(slot)
    scores = _without_bare_headers(slot, output.scores if isinstance(output, Scored) else output)
    if is_matrix(scores):
        return slot.matrix(scores)
    if isinstance(scores, dict):
        pieces, unreadable, _ = slot.named_columns(scores)
    else:
        column = slot.vector(scores)
        pieces, unreadable, _ = slot.column(column, 1)
        if slot.width > 2:
            rows = np.flatnonzero(np.isfinite(pieces[0][0]))
            unreadable += slot.set_aside(rows, column, _ONE_SCORE)
    # With two classes a lone score is a margin, so the other's is 0. With more, it is unknown.
    filler = np.full((len(pieces[0][0]), 1), 0.0 if slot.width == 2 else np.nan)
    given = {piece.channels[0] for piece in pieces}
    pieces += [Values(filler, own) for own in slot.channels[:, None] if own[0] not in given]
    return Placed(pieces, unreadable)


def _far_scores(slot: Slot, pieces: list[Values | Labels], limits: np.ndarray) -> list[Unreadable]:
    columns = {c: own for data, channels in pieces for c, own in zip(channels, data.T, strict=True)}
    scores = [columns[c] for c in slot.channels]
    if slot.width == 2:
        with np.errstate(invalid="ignore"):
            scores = [scores[1] - scores[0]]
    rows = [np.flatnonzero(_beyond(own, limits)) for own in scores]
    return [
        u for at, own in zip(rows, scores, strict=True) for u in slot.set_aside(at, own, FAR_SCORE)
    ]


def _beyond(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """`limits` has a line for each value, or one for all."""
    if len(limits) not in (1, len(values)):
        return np.zeros(len(values), bool)  # the member is refused for its row numbers
    return ((values < limits[:, 0]) | (values > limits[:, 1])) & np.isfinite(values)
