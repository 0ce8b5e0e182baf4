"""The part that a member earns in a blend which was fitted without it.

The blend `b` and the newcomer's answer `x` are stacked (Wolpert, "Stacked generalization")::

    numbers:  b + c0 * (x - b) + c1 * scale
    classes:  softmax(log b + c0 * log x + c1 * log b + c2 * x + c3 * b)

The coefficients start at zero, which is the blend itself. They take one Newton step for each
stride of labelled rows, with a curvature that sums all the strides so far (the online Newton method
of Hazan, Agarwal and Kale, "Logarithmic regret algorithms for online convex optimization").

The stack is used only once it has beaten the blend on rows that it had not yet learnt from (Dawid,
"Statistical theory: the prequential approach"). So a useless newcomer costs nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from consensa.losses import Loss, surprisal
from consensa.stats.logistic import Design, counts_of

# Labelled rows between two steps. A stride is also one piece of evidence, since neighbouring rows
# are seldom independent.
STRIDE = 25
# What is left of the past after each stride. That is a memory of 1,250 labelled rows.
FADE = 0.98
# The stack comes into use at a gain of this many standard errors, and stays while there is any.
STANDARD_ERRORS = 2.0
# A coefficient is a priori within a half of zero. That also keeps the first Newton steps short.
PRECISION = 4.0
# This is added to probabilities before their logarithms, so that a zero is no veto.
LEAST_PROBABILITY = 1e-3
# A newcomer that is this many typical errors from the blend counts half, so that a few rows cannot
# decide its weight.
LEVERAGE = 5.0
# One that is farther than this counts for next to nothing, and its square could overflow.
FARTHEST = 1e6
# A residual counts as at most this many typical errors. Fewer would bias a skewed target.
LARGEST_RESIDUAL = 20.0
# A label this many typical errors from the blend is a mistake, and does not count at all.
ABSURD = 300.0
# The standard deviation of a normal error, over the geometric mean of its size.
DEVIATION = 1.89


def coefficients(classes: int) -> int:
    """How many a newcomer has. A number is one class."""
    return 2 if classes == 1 else 4


@dataclass(frozen=True)
class Newcomer:
    """`blend` and `answer` are (classes, rows), and numbers are on the scale of the loss. `scale`
    is how large errors are on each row, beside those on a typical one."""

    coef: np.ndarray
    information: np.ndarray  # the curvature of the loss, over the strides so far and this one
    gradient: np.ndarray  # over this stride
    log_errors: np.ndarray  # the sum of the logarithms of the blend's errors, and their count
    typical_error: float = 0.0  # for numbers; 0 until a stride has shown it
    stride_gain: float = 0.0
    gain: float = 0.0
    gain_variance: float = 0.0
    earned: bool = False

    @classmethod
    def start(cls, classes: int) -> "Newcomer":
        size = coefficients(classes)
        return cls(np.zeros(size), np.zeros((size, size)), np.zeros(size), np.zeros(2))

    @property
    def share(self) -> float:
        """Its part in the result, from 0 to 1."""
        if not self.earned:
            return 0.0
        if len(self.coef) == coefficients(1):
            own, rest = abs(self.coef[0]), abs(1 - self.coef[0])
        else:
            own, rest = abs(self.coef[0] + self.coef[2]), abs(1 + self.coef[1] + self.coef[3])
        return float(own / (own + rest))

    def combine(self, blend: np.ndarray, answer: np.ndarray, scale: np.ndarray) -> np.ndarray:
        if not self.earned:
            return blend
        if len(blend) == 1:
            return blend + self.coef[0] * (answer - blend) + self.coef[1] * scale
        return _design(blend, answer).probabilities(self.coef)

    def observe_classes(
        self, blend: np.ndarray, answer: np.ndarray, target: np.ndarray, weight: np.ndarray
    ) -> "Newcomer":
        design = _design(blend, answer)
        stacked = design.probabilities(self.coef)
        counts = counts_of(target, weight, len(blend))
        return self._add(
            design.sums(counts - stacked * weight),
            design.information(stacked, weight),
            np.sum(counts * (surprisal(blend) - surprisal(stacked))),
        )

    def observe_numbers(
        self,
        blend: np.ndarray,
        answer: np.ndarray,
        target: np.ndarray,
        weight: np.ndarray,
        scale: np.ndarray,
        loss: Loss,
    ) -> "Newcomer":
        missed, apart = (target - blend[0]) / scale, (answer[0] - blend[0]) / scale
        logs = np.log(np.abs(missed[missed != 0]))
        seen = replace(self, log_errors=self.log_errors + np.array([logs.sum(), len(logs)]))
        if not (unit := self.typical_error):
            return seen
        features = np.stack([(apart / unit).clip(-FARTHEST, FARTHEST), np.ones(len(apart))])
        weight = weight * (np.abs(missed) < ABSURD * unit)
        missed = (missed / unit).clip(-LARGEST_RESIDUAL, LARGEST_RESIDUAL)
        residual = missed - self.coef[0] * features[0] - self.coef[1] / unit
        bounded = weight / (1 + (features[0] / LEVERAGE) ** 2)
        # For a quantile, the residuals' density there is taken to be about that of a normal law.
        step = 1.0 if loss.level is None else 1.5 / np.sqrt(loss.level * (1 - loss.level))
        return seen._add(
            features @ (bounded * step * loss.descent(residual)),
            (features * bounded) @ features.T,
            bounded @ (loss.of_residual(missed) - loss.of_residual(residual)),
        )

    def _add(self, gradient: np.ndarray, information: np.ndarray, gain: float) -> "Newcomer":
        return replace(
            self,
            gradient=self.gradient + gradient,
            information=self.information + information,
            stride_gain=self.stride_gain + float(gain),
        )

    def step(self) -> "Newcomer":
        """End a stride."""
        curvature = self.information + PRECISION * np.eye(len(self.coef))
        change = np.linalg.solve(curvature, self.gradient)
        logs, count = self.log_errors
        if len(change) == coefficients(1):
            change[1] *= self.typical_error  # The offset is kept in the labels' units.
        gain = FADE * self.gain + self.stride_gain
        variance = FADE**2 * self.gain_variance + self.stride_gain**2
        return Newcomer(
            self.coef + change,
            FADE * self.information,
            np.zeros_like(self.gradient),
            FADE * self.log_errors,
            float(DEVIATION * np.exp(logs / count)) if count else 0.0,
            0.0,
            gain,
            variance,
            gain > (0 if self.earned else STANDARD_ERRORS * variance**0.5),
        )


def _design(blend: np.ndarray, answer: np.ndarray) -> Design:
    logs = np.log(np.stack([answer, blend]) + LEAST_PROBABILITY)
    features = np.concatenate([logs, [answer, blend]])
    return Design(features, -surprisal(blend))
