"""Labels have the last word on who is broken."""

from dataclasses import dataclass

import numpy as np

from consensa.health.reference import Reference

STRIDE = 16  # labelled rows between two verdicts
FADE = 0.7  # of the sums, in a stride


@dataclass(frozen=True)
class Audit:
    """Each member's recent count of labelled answers, and the sum of their losses and squares."""

    sums: np.ndarray
    rows: int = 0

    def add(self, losses: np.ndarray, answered: np.ndarray) -> "Audit":
        """Take rows up to the end of the present stride."""
        losses = np.minimum(losses, 100) * answered
        sums = self.sums * (FADE if self.rows % STRIDE == 0 else 1)
        sums = sums + np.stack([answered, losses, losses**2]).sum(2)
        return Audit(sums, self.rows + losses.shape[1])

    def verdict(self, reference: Reference, candidates: np.ndarray) -> tuple[int, np.ndarray]:
        """The member with the lowest loss, and those further behind it than healthy ones can be."""
        counts = np.maximum(self.sums[0], 1e-9)
        judged = candidates & (counts >= STRIDE / 2)
        loss = self.sums[1] / counts
        doubt = np.maximum(self.sums[2] / counts - loss**2, 0) / counts
        best = int(np.where(judged, loss, np.inf).argmin())
        allowed = 2 * reference.distances[best] + 2.5 * np.sqrt(doubt + doubt[best])
        return best, judged & (loss - loss[best] > allowed) & (loss > 1.5 * loss[best])
