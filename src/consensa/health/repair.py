"""Faults that can be undone: new units, an offset, swapped classes, a lean towards some classes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Repair:
    """`output[order] * scale + offset`, with probabilities then made to add up to one."""

    order: np.ndarray
    scale: np.ndarray
    offset: float
    reason: str

    def apply(self, output: np.ndarray) -> np.ndarray:
        """`output` is (classes, rows)."""
        fixed = output[self.order] * self.scale[:, None] + self.offset
        return fixed / (sum(fixed) + 1e-300) if len(fixed) > 1 else fixed


def for_numbers(output: np.ndarray, expected: np.ndarray, usual: float) -> Iterator[Repair]:
    """Candidates, the simplest first. `usual` is a healthy member's squared distance."""
    (own,), (goal,), keep = output, expected, np.zeros(1, int)
    offset = float(np.mean(goal - own))
    yield Repair(keep, np.ones(1), offset, f"its answers are off by {-offset:.3g}")
    if not own.std() > 0 or not goal.std() > 0:
        return
    correlation = np.corrcoef(own, goal)[0, 1]
    if not _follows(np.sign(correlation) * output, expected, usual):
        return
    scale = np.sign(correlation) * np.sqrt((np.mean(goal**2) + usual) / np.mean(own**2))
    yield Repair(
        keep, np.array([scale]), 0.0, f"its answers are {1 / scale:.3g} times their old size"
    )
    scale = correlation * goal.std() / own.std() / correlation**2
    offset = float(goal.mean() - scale * own.mean())
    reason = f"its units changed, to {1 / scale:.3g} times the old value {-offset / scale:+.3g}"
    yield Repair(keep, np.array([scale]), offset, reason)


def for_classes(
    output: np.ndarray, expected: np.ndarray, usual: float, names: list[str]
) -> Iterator[Repair]:
    """Candidates, the simplest first. `expected` holds square roots of probabilities."""
    (width, rows), same = output.shape, np.arange(len(output))
    roots = np.sqrt(output)
    # A class stays where it is unless the rows say otherwise.
    order = _match(expected @ roots.T + 0.2 * np.eye(width))
    moved = np.flatnonzero(order != same)
    if len(moved) and rows >= 4 * len(moved):
        swaps = ", ".join(f"{names[order[c]]} for {names[c]}" for c in moved[:3])
        reason = f"its classes are swapped: it says {swaps}" + ", ..." * (len(moved) > 3)
        yield Repair(order, np.ones(width), 0.0, reason)
    if rows < 8 * width or ((output == 0) | (output == 1)).all():
        return
    scale, goal = np.ones(width), np.maximum(expected.mean(1), 1e-4)
    for _ in range(15):
        tried, lengths = np.sqrt(scale), np.sqrt(scale @ output)
        scale *= (goal / np.maximum(tried * (roots @ (1 / lengths)) / rows, 1e-9)).clip(0.3, 3) ** 2
        scale /= scale.max()
    leaning = roots * tried[:, None] / lengths
    if expected.var(1).sum() > 2 * usual and _follows(leaning, expected, usual):
        yield Repair(same, scale, 0.0, f"it leans towards class {names[scale.argmin()]}")


def _follows(output: np.ndarray, expected: np.ndarray, usual: float) -> bool:
    """Whether an output moves with the others about as a healthy one does. Without this check,
    rescaling would squeeze an unrelated member to a harmless constant and call it repaired."""
    own, goal = (values - values.mean(1, keepdims=True) for values in (output, expected))
    correlation = (own * goal).sum() / (np.linalg.norm(own) * np.linalg.norm(goal) + 1e-300)
    healthy = 1 / np.sqrt(1 + usual / (goal.var(1).sum() + 1e-300))
    return bool(correlation > max(0.75 * healthy, 3 / np.sqrt(own.shape[1] + 9)))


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
