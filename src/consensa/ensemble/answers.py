"""A member's answers, lined up with the ensemble's classes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from consensa.panel import Kind
from consensa.serving.rows import Rows

# This keeps the logarithm of a zero finite, where probabilities must stand beside scores.
LEAST_PROBABILITY = 1e-6
_RICHEST_FIRST = (Kind.NUMBER, Kind.SCORE, Kind.PROBABILITIES, Kind.CONFIDENCE, Kind.LABEL)


class MemberOutput(NamedTuple):
    """`values` is (rows,) for numbers and else (rows, classes), with NaN for no answer. A label is
    a one among zeros, and may come with the member's `confidence` in it."""

    kind: Kind
    values: NDArray[Any]
    confidence: NDArray[Any] | None = None

    def take(self, rows: Rows) -> "MemberOutput":
        confidence = None if self.confidence is None else self.confidence[rows]
        return MemberOutput(self.kind, self.values[rows], confidence)

    def as_kind(self, kind: Kind) -> "MemberOutput":
        """For a member that changes its kind, as when a search or a swap brings another model."""
        values = self.values
        if kind is Kind.SCORE and self.kind is not Kind.SCORE:
            values = np.log(np.maximum(values, LEAST_PROBABILITY))
        elif self.kind is Kind.SCORE and kind is not Kind.SCORE:
            values = softmax(values, axis=1)
        confidence = self.confidence
        if kind is Kind.CONFIDENCE and confidence is None:
            confidence = np.full(len(values), np.nan)
        return MemberOutput(kind, values, confidence if kind is Kind.CONFIDENCE else None)


def join(answers: Sequence[MemberOutput], places: Sequence[Rows], length: int) -> MemberOutput:
    """The folds' answers as one, with no answer on the rows that are in no place."""
    kind = min((answer.kind for answer in answers), key=_RICHEST_FIRST.index)
    alike = [answer.as_kind(kind) for answer in answers]
    values = _scatter([answer.values for answer in alike], places, length)
    if kind is not Kind.CONFIDENCE:
        return MemberOutput(kind, values)
    return MemberOutput(kind, values, _scatter([each.confidence for each in alike], places, length))


def _scatter(parts: Sequence[Any], places: Sequence[Rows], length: int) -> NDArray[Any]:
    given = np.concatenate(parts)
    dtype = np.float64 if given.dtype.kind in "biuf" else object
    whole = np.full((length, *given.shape[1:]), np.nan, dtype)
    whole[np.concatenate(places)] = given
    return whole
