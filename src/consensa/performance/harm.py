"""Whether labels show that a blend does worse than it did at fitting.

Two things are followed over the recent labelled rows: the blend's loss, and how often the truth is
outside its 90% interval. Each is put to a one-sided z-test against its mean at fitting::

    z = (mean - mean at fitting) / sqrt(time * (variance / n + variance at fitting / n at fitting))

where `time` is the correlation time of the fitting rows, and `n` is Kish's effective sample size.
"""

from dataclasses import dataclass

import numpy as np

from consensa import losses
from consensa.engine import Model, State
from consensa.engine.intervals import BoundsRecorder
from consensa.panel import Panel, Task
from consensa.performance.dependence import correlation_time
from consensa.performance.recent import recombine

CAUSES = "loss", "coverage"
LEVEL = 90
# Harm starts where a mean is this many times that at fitting, and so many standard errors above it.
# Chance does that less than once in ten million labels.
RATIO, DEVIATIONS = 1.2, 5.0
# It ends where either of these is no longer met, so that the status does not flicker.
RECOVERY_RATIO, RECOVERY_DEVIATIONS = 1.15, 2.0
# No single confident mistake may count for more than this probability would.
LEAST_PROBABILITY = 1e-3
SUMS = 2 + 2 * len(CAUSES)  # of the weights, of their squares, of the values, and of their squares
LARGEST = 1e100  # of a loss, so that its square stays finite


def observe(
    model: Model, state: State, absent: list[int], panel: Panel, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The blend's output for labelled rows, and each one's loss and miss, (2, rows)."""
    recorder = BoundsRecorder(state.intervals, [LEVEL]) if state.intervals else None
    output = recombine(state, absent, panel, recorder, state.hypotheses())
    missed = np.zeros(len(target))
    if recorder is not None:
        lower, upper = recorder.bounds()[0].T
        missed[(target < lower) | (target > upper)] = 1
    if model.task is Task.CLASSIFICATION:
        chance = losses.true_probability(target, output)
        return output, np.array([-np.log(np.maximum(chance, LEAST_PROBABILITY)), missed])
    objective = model.options.objective
    residual = objective.transform(target) - objective.transform(output[:, 0])
    # Absolute errors show a change sooner than squared ones, whose mean rests on a few rows.
    loss = np.abs(residual) if objective.quantile is None else objective.of_residual(residual)
    return output, np.array([np.minimum(loss, LARGEST), missed])


def terms(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """What each row adds to the sums that the test needs, (rows, SUMS)."""
    return np.vstack([weight, weight**2, weight * values, weight * values**2]).T


def _moments(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Means, variances, and the effective number of rows."""
    means, squares = sums[2:].reshape(2, -1) / sums[0]
    # Labels that come for one class alone get weights near 0, and must show nothing.
    return means, np.maximum(squares - means**2, 0), float(min(sums[0] ** 2 / sums[1], sums[0]))


@dataclass(frozen=True)
class Errors:
    """The usual loss and share of misses."""

    means: np.ndarray
    variances: np.ndarray
    rows: float
    time: float

    @classmethod
    def fit(cls, values: np.ndarray, weight: np.ndarray, in_order: np.ndarray) -> "Errors":
        """`in_order` are the values of runs of neighbouring rows."""
        means, variances, rows = _moments(terms(values, weight).sum(0))
        means[1] = max(means[1], 1 - LEVEL / 100)
        time = correlation_time(in_order[:1]) if in_order.size else 1.0
        return cls(means, variances, rows, time)

    def test(self, sums: np.ndarray, ongoing: bool) -> tuple[str, str] | None:
        """The cause and the reason, if these sums show harm."""
        if not sums[1] > 0:
            return None
        means, variances, rows = _moments(sums)
        variance = np.maximum(variances, self.variances) / rows + self.variances / self.rows
        ratio, z = (RECOVERY_RATIO, RECOVERY_DEVIATIONS) if ongoing else (RATIO, DEVIATIONS)
        found = means - self.means > z * np.sqrt(self.time * variance)
        found &= means > ratio * self.means
        if found[0]:
            figures = f"{means[0]:.3g} on recent labels, against {self.means[0]:.3g} at fitting"
            return CAUSES[0], f"its loss is {figures}"
        if found[1]:
            return CAUSES[1], f"its {LEVEL}% intervals hold {1 - means[1]:.0%} of recent labels"
        return None
