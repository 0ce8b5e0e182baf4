"""Answers that cannot be used: text among numbers, unknown classes, and what is no probability."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

# A message shows so many characters of a reply, which is about one line.
LONGEST_SHOWN = 80
NO_NUMBER = "is no number"
FAR_CONFIDENCE = "is far from the confidences that it gave at fit"
FAR_SCORE = "is far from the scores that it gave at fit"


class Invalid(NamedTuple):
    """The answers in a block that are not valid."""

    mask: np.ndarray  # (members, rows)
    values: np.ndarray  # (members, classes, rows) as they came where `mask` is set; NaN for text

    def select(self, members: np.ndarray) -> "Invalid | None":
        mask = self.mask[members]
        return Invalid(mask, self.values[members]) if mask.any() else None


class Unreadable(NamedTuple):
    """Replies that have no place in an array of floats. Each field has an entry for each reply."""

    rows: np.ndarray
    members: np.ndarray
    replies: np.ndarray
    reasons: np.ndarray  # each completes "gives this reply, which ..."

    @classmethod
    def of(cls, member: int, rows: np.ndarray, replies: np.ndarray, reason: str) -> "Unreadable":
        reasons = np.empty(len(rows), object)
        reasons.fill(reason)
        return cls(rows, np.full(len(rows), member), replies.astype(object), reasons)

    @classmethod
    def join(cls, parts: Sequence["Unreadable"]) -> "Unreadable | None":
        """In the order of the rows, with one entry for each row and member."""
        if not any(len(part.rows) for part in parts):
            return None
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        cells = whole.rows * (whole.members.max() + 1) + whole.members
        return whole.take(np.unique(cells, return_index=True)[1])

    def take(self, entries: np.ndarray) -> "Unreadable":
        return Unreadable(*(field[entries] for field in self))

    def among(self, rows: slice | np.ndarray) -> "Unreadable":
        """The entries on these rows, which are numbered anew from 0."""
        wanted = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        firsts = np.searchsorted(self.rows, wanted)
        counts = np.searchsorted(self.rows, wanted, side="right") - firsts
        entries = np.arange(counts.sum()) + (firsts - (counts.cumsum() - counts)).repeat(counts)
        return self.take(entries)._replace(rows=np.arange(len(wanted)).repeat(counts))

    def problem(self, entry: int) -> str:
        return f"gives {quote(self.replies[entry])}, which {self.reasons[entry]}."


def quote(reply: Any) -> str:
    """A reply as a message shows it: short, and with its control characters escaped."""
    text = repr(reply.item() if isinstance(reply, np.generic) else reply)
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."


def no_probabilities(given: np.ndarray) -> str:
    """What is wrong with one member's output on one row, and the likely remedy."""
    if given.min() < 0:
        advice = "Apply a softmax or a sigmoid, or pass them as a score (`member__score`)"
    elif given.sum() > 1.5 or len(given) == 1:
        advice = (
            "If these are percentages, divide them by 100; if scores, name them `member__score`"
        )
    else:
        advice = "Give one column for each class, adding up to 1"
    values = ", ".join(f"{value:.4g}" for value in given[:6]) + ", ..." * (len(given) > 6)
    return f"gives {values}, which are not probabilities. {advice}."
