"""Labels have the last word on who is broken."""

from dataclasses import dataclass

import numpy as np

from consensa.health.baseline import Baseline

STRIDE = 16  # labelled rows between two verdicts
FADES = np.array([0.7, 0.97])  # in a stride: a short memory for gross faults, a long one for mild


@dataclass(frozen=True)
class Audit:
    sums: np.ndarray  # (memories, 4, members): answers, their losses, the squares, their distances
    truths: np.ndarray  # the recent mean label
    rows: int = 0

    @classmethod
    def empty(cls, reference: Baseline) -> "Audit":
        members, width, _ = reference.z.shape
        return cls(np.zeros((len(FADES), 4, members)), np.zeros(width))

    def add(
        self, z: np.ndarray, answered: np.ndarray, truth: np.ndarray, expected: np.ndarray
    ) -> "Audit":
        """Take rows up to the end of the present stride."""
        fades = FADES ** (self.rows % STRIDE == 0)
        losses, distances = (
            np.minimum(((z - goal) ** 2).sum(1), 100) * answered for goal in (truth, expected)
        )
        sums = fades[:, None, None] * self.sums + np.stack(
            [answered, losses, losses**2, distances]
        ).sum(2)
        truths = fades[0] * self.truths + truth.clip(-10, 10).sum(1) * (1 - FADES[0]) / STRIDE
        return Audit(sums, truths, self.rows + losses.shape[1])

    @property
    def losses(self) -> np.ndarray:
        """Each member's, lately."""
        return self.sums[0, 1] / np.maximum(self.sums[0, 0], 1e-9)

    def bears_out(self, usual: np.ndarray, trusted: np.ndarray) -> np.ndarray:
        """Who strayed from its witnesses on the labelled rows, and was none the worse for it."""
        counts, distances = self.sums[0, 0], self.sums[0, 3]
        judged = counts >= STRIDE
        if not (judged & trusted).any():
            return judged & trusted
        level = np.median(self.losses[judged & trusted])
        return judged & (distances > 2.5 * usual * counts) & (self.losses < 0.9 * level)

    def is_typical(self, reference: Baseline) -> bool:
        """Whether the recent labels are a mix like that at fitting. In a run of one class, say,
        whoever favours that class would put the rest to shame."""
        middle = reference.middle
        shift = ((self.truths - middle.mean(1)) ** 2).sum()
        return self.rows >= 4 * STRIDE and shift < 0.15 * max(middle.var(1).sum(), 0.1)

    def verdict(
        self, reference: Baseline, candidates: np.ndarray, sureness: float
    ) -> tuple[int, np.ndarray]:
        """The member with the lowest loss lately, and those further behind it than a healthy
        member can be, by `sureness` standard errors."""
        counts = np.maximum(self.sums[:, 0], 1e-9)
        judged, loss = candidates & (counts[0] >= STRIDE / 2), self.sums[:, 1] / counts
        doubt = np.maximum(self.sums[:, 2] / counts - loss**2, 0) / counts
        best = int(np.where(judged, loss[0], np.inf).argmin())
        excess = loss - loss[:, [best]] - 1.25 * reference.distances[best]
        proven = (excess > sureness * np.sqrt(doubt + doubt[:, [best]])).any(0)
        return best, judged & proven & (excess[0] > 0) & (loss[0] > 1.5 * loss[0, best])
