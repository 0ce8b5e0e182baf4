"""Is a gain on held-out rows real?

A gain is one loss less another on the same row, so that the row's difficulty cancels. Rows of one
cluster (a fold, a series, a forecast's origin) may move together, so only clusters are taken to be
independent. With `G` clusters, whose gains add up to `s_g` and whose weights to `w_g`::

    total = sum(s_g)
    error^2 = G / (G - 1) * sum((s_g - w_g * total / sum(w_g))^2)

Diebold and Mariano, "Comparing predictive accuracy". Cameron and Miller, "A practitioner's guide
to cluster-robust inference".
"""

from typing import NamedTuple

import numpy as np


class Gain(NamedTuple):
    total: float
    error: float  # the standard error of the total; infinite with one cluster
    clusters: float  # the independent pieces of evidence

    @classmethod
    def of(
        cls, gains: np.ndarray, weight: np.ndarray | None = None, cluster: np.ndarray | None = None
    ) -> "Gain":
        """From the gains of rows, or from their sums over each cluster.

        `cluster` numbers each row's cluster from 0. Without it each row is independent, and its
        weight is a count of such rows. For weights that are not counts, pass `gains * weight`.
        """
        weight = np.ones(len(gains)) if weight is None else weight
        total, rows = float(gains @ weight), float(weight.sum())
        deviations = gains - total / (rows or 1)
        if cluster is None:
            count, squares = rows, deviations**2 @ weight
        else:
            sums = np.bincount(cluster, deviations * weight)
            count, squares = float(np.count_nonzero(np.bincount(cluster, weight))), sums @ sums
        error = np.sqrt(squares * count / (count - 1)) if count > 1 else np.inf
        return cls(total, float(error), count)

    def __neg__(self) -> "Gain":
        """The loss, of which the same questions can be asked."""
        return self._replace(total=-self.total)

    def discounted(self, independence: float) -> "Gain":
        """Where clusters overlap, so that each is only this share of an independent one. Two or
        more are never worth less than two, which is the least that can be tested."""
        count = max(self.clusters * independence, min(self.clusters, 2))
        return Gain(self.total, self.error * (self.clusters / count) ** 0.5, count)

    def exceeds(self, errors: float) -> bool:
        """Whether the total is above so many standard errors, which may be 0 or fewer."""
        return bool(self.total > (errors * self.error if errors else 0))

    def is_real(self, confidence: float) -> bool:
        """Student's one-sided test. A confidence of 0.5 only asks whether the total is above 0,
        and one cluster can show no more than that."""
        from scipy.special import stdtrit  # It is slow to import.

        if confidence == 0.5:
            return self.exceeds(0)
        return self.clusters > 1 and self.exceeds(stdtrit(self.clusters - 1, confidence))
