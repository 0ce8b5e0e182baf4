"""Faults that can be undone: new units, an offset, swapped classes, percentages, a lean."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from consensa.stats import units

SUM_SLACK = 1e-3  # of valid probabilities, which the panel has made to add up to one
ROWS_TO_SWAP = 3  # for each class that a swap moves
ROWS_TO_LEAN = 6  # for each class
STAYING = 0.2  # in rows of full agreement: a class stays where it is unless the rows say otherwise
LEAN_ROUNDS = 15  # of proportional fitting


@dataclass(frozen=True)
class Repair:
    """`output[order] * scale + offset`, with probabilities then made to add up to one."""

    order: np.ndarray
    scale: np.ndarray
    offset: np.ndarray
    reason: str

    def apply(self, output: np.ndarray) -> np.ndarray:
        """`output` is (classes, rows)."""
        with np.errstate(all="ignore"):  # it may hold invalid answers
            fixed = output[self.order] * self.scale[:, None] + self.offset[:, None]
            if len(fixed) == 1:
                return fixed
            return np.where(fixed > -SUM_SLACK, fixed.clip(0), fixed) / np.abs(sum(fixed))

    @property
    def recodes(self) -> bool:
        """Whether it only reads the same probabilities differently. No drift looks like that."""
        return len(self.scale) > 1 and np.ptp(self.scale) == 0

    @property
    def exact(self) -> bool:
        """Whether it undoes a change of format. An offset or a lean could be a real shift."""
        return self.recodes or (len(self.scale) == 1 and self.scale[0] != 1)


def valid(output: np.ndarray) -> np.ndarray:
    """Which answers in (..., classes, rows) are numbers, or probabilities."""
    if output.shape[-2] == 1:
        return np.isfinite(output[..., 0, :])
    with np.errstate(invalid="ignore"):
        return (np.abs(output.sum(-2) - 1) < SUM_SLACK) & (output.min(-2) >= 0)


def is_rounded(probabilities: np.ndarray) -> bool:
    return bool(((probabilities == 0) | (probabilities == 1)).all())


def for_numbers(own: np.ndarray, goal: np.ndarray, weight: np.ndarray) -> Iterator[Repair]:
    """Candidates that bring `own` to `goal`, the simplest first. `weight` is one over a healthy
    member's squared distance on each row."""
    shift_only, scale_only, both = units.candidates(own, goal, weight)
    reasons = {
        shift_only: f"its answers are off by {_plain(-shift_only.shift)}",
        scale_only: f"its answers are {_plain(1 / scale_only.scale)} times their old size",
    }
    reasons.setdefault(
        both,
        f"its units changed, to {_plain(1 / both.scale)} times the old value "
        f"{-both.shift / both.scale:+.3g}",
    )
    for (scale, shift), reason in reasons.items():
        yield Repair(np.zeros(1, int), np.array([scale]), np.array([shift]), reason)


def _plain(number: float) -> str:
    """Three significant digits, and no exponent for the thousands that changes of units bring."""
    return f"{float(f'{number:.3g}'):,g}"


def for_percentages(output: np.ndarray) -> Iterator[Repair]:
    """Where two classes come as one column, the other holds 1 minus the percentage."""
    classes = len(output)
    for offset in [np.zeros(classes), *(0.99 * np.eye(2) if classes == 2 else ())]:
        sums = output.sum(0) / 100 + offset.sum()
        if np.mean(np.abs(sums - 1) < 0.1) > 0.5:
            yield Repair(np.arange(classes), np.full(classes, 0.01), offset, "it gives percentages")


def for_classes(output: np.ndarray, goal: np.ndarray, names: list[str]) -> Iterator[Repair]:
    """Candidates, the simplest first. `goal` holds square roots of probabilities."""
    classes, rows = output.shape
    same = np.arange(classes)
    roots = np.sqrt(output)
    order = _match(goal @ roots.T + STAYING * np.eye(classes))
    moved = np.flatnonzero(order != same)
    if len(moved) and rows >= ROWS_TO_SWAP * len(moved):
        swaps = ", ".join(f"{names[order[c]]} for {names[c]}" for c in moved[:3])
        reason = f"its classes are swapped: it says {swaps}" + ", ..." * (len(moved) > 3)
        yield Repair(order, np.ones(classes), np.zeros(classes), reason)
    if rows < ROWS_TO_LEAN * classes or is_rounded(output):
        return
    scale = np.ones(classes)
    wanted = np.maximum(goal.mean(1), 1e-4)
    for _ in range(LEAN_ROUNDS):
        found = np.sqrt(scale) * (roots @ (1 / np.sqrt(scale @ output))) / rows
        scale *= (wanted / np.maximum(found, 1e-9)).clip(1 / 3, 3) ** 2
        scale /= scale.max()
    reason = f"it leans towards class {names[scale.argmin()]}"
    yield Repair(same, scale, np.zeros(classes), reason)


def _match(scores: np.ndarray) -> np.ndarray:
    """A column for each row with a high total: swap the best pair until no swap gains.

    SciPy's exact solver would take longer to import than a prediction may take.
    """
    order = np.arange(len(scores))
    for _ in range(4 * len(scores)):
        held = scores[:, order]
        gains = held + held.T - held.diagonal() - held.diagonal()[:, None]
        a, b = np.unravel_index(gains.argmax(), gains.shape)
        if gains[a, b] <= 1e-9:
            break
        order[[a, b]] = order[[b, a]]
    return order


def mend(
    raw: np.ndarray, given: np.ndarray, repairs: dict[int, Repair]
) -> tuple[np.ndarray, np.ndarray]:
    """A block with its repairs and without its invalid answers, and who answered validly."""
    block = raw.copy()
    for k, repair in repairs.items():
        block[k] = repair.apply(raw[k])
    answered = given & valid(block)
    np.copyto(block, 0, where=~answered[:, None])
    return block, answered
