"""Rows on which it is in doubt which members are sound."""

import numpy as np

from consensa.health.hypotheses import Mixture
from consensa.methods import Method
from consensa.methods.abstention import with_abstentions


class Mixed:
    """Each hypothesis answers with the blend of its sound members, and the answers are averaged
    by the hypotheses' probabilities. On each row only those count that have an answer there.

    `used` is where a member gave an answer that counts, and `silent` where one in service gave
    none, if any did. These and `block` hold more rows than `span`.
    """

    def __init__(
        self,
        method: Method,
        block: np.ndarray,
        used: np.ndarray,
        silent: np.ndarray | None,
        span: slice,
        mixture: Mixture,
    ) -> None:
        self.method = method
        weights = mixture.chances[:, None] * (mixture.sound @ used[:, span])
        answered = weights.any(0)
        self.rows = span.start + np.flatnonzero(answered)
        self.block = block.take(self.rows, -1)
        self.weights = weights[:, answered] / weights[:, answered].sum(0)
        used = used.take(self.rows, -1)
        # The method needs a member on every row, also on those that get no weight.
        self.used = used & (mixture.sound[..., None] | (self.weights == 0)[:, None])
        self.abstained = np.zeros_like(self.used)
        if silent is not None:
            self.abstained = silent.take(self.rows, -1) & mixture.sound[..., None]

    def answers(self) -> np.ndarray:
        """(hypotheses, rows, classes)."""
        answers = np.empty((*self.weights.shape, self.block.shape[1]))
        for used, abstained, out in zip(self.used, self.abstained, answers, strict=True):
            self.method.combine(self.block, with_abstentions(self.method, used, abstained), out)
        return answers

    def combine(self, out: np.ndarray) -> None:
        out[self.rows] = (self.weights[..., None] * self.answers()).sum(0)

    def shares(self) -> np.ndarray:
        """Each member's part in each row, (members, rows)."""
        shares = [self.method.shares(self.block, used) for used in self.used]
        return (self.weights[:, None] * shares).sum(0)
