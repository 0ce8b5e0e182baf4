"""Prediction intervals: a row's widths, times quantiles of the errors in units of such widths.

This is locally weighted conformal prediction (Lei et al., "Distribution-free predictive inference
for regression"), with a width and a quantile for each side.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from statistics import NormalDist

import numpy as np

from consensa.engine.intervals.deviations import Deviations, MemberScales
from consensa.engine.intervals.histogram import Histogram
from consensa.engine.intervals.widths import Widths
from consensa.engine.mixing import Mixed
from consensa.engine.recorder import Recorder
from consensa.errors import InputError
from consensa.methods import Method
from consensa.methods.examples import Batch
from consensa.methods.numbers.bounds import Bounds
from consensa.panel.answers import Answers

# A method that is learning is copied after this many labelled rows, which stands for their delay.
STRIDE = 256


@dataclass(frozen=True)
class Intervals:
    scales: MemberScales
    widths: Widths
    errors: Histogram
    label_bounds: Bounds
    # Late labels are compared with the method as it was before it could have learnt from them.
    snapshot: Method
    labelled: int = 0

    def bounds(self, rows: Deviations, levels: Sequence[float]) -> np.ndarray:
        """(levels, rows, 2)."""
        below, above = self.widths(rows)[..., None]
        ends = np.array([self.errors.bounds(level) for level in levels])[:, None]
        centre = rows.prediction[:, None]
        bounds = centre + ends * np.where(ends < 0, below, above)
        return self.label_bounds.clip(bounds, centre)

    def with_member(self, method: Method) -> "Intervals":
        """For `method`, which has gained a last member. Nothing changes until labels come."""
        return replace(self, scales=self.scales.with_member(), snapshot=copy.copy(method))

    def teach(self, method: Method, batch: Batch) -> "Intervals":
        """Let `method` learn from the batch, and follow the errors on it."""
        intervals, start = self, 0
        while start < len(batch.target):
            rows = slice(start, start + STRIDE - intervals.labelled % STRIDE)
            part = batch.take(rows)
            method.learn(part)
            prediction = np.empty((len(part.target), 1))
            intervals.snapshot.combine(part.block, part.used, prediction)
            deviations = self.scales.of_block(part.block, part.used, prediction[:, 0])
            intervals = intervals._follow(deviations, part.target, part.weight)
            if intervals.labelled % STRIDE == 0:
                intervals = replace(intervals, snapshot=copy.copy(method))
            start = rows.stop
        return intervals

    def follow_answers(self, given: Answers, target: np.ndarray, weight: np.ndarray) -> "Intervals":
        """A crowd's method moves slowly, so its errors are those of the fitted one."""
        prediction = np.zeros((len(target), 1))
        self.snapshot.combine_answers(given, prediction)
        deviations = self.scales.of_answers(given, prediction[:, 0])
        return self._follow(deviations, target, weight * (given.counts > 0))

    def _follow(self, rows: Deviations, target: np.ndarray, weight: np.ndarray) -> "Intervals":
        errors = self.widths.standardise(rows, target - rows.prediction)
        return replace(
            self,
            errors=self.errors.updated(errors, weight),
            label_bounds=self.label_bounds.after(target),
            labelled=self.labelled + len(target),
        )


class BoundsRecorder(Recorder):
    """Works out the bounds of each row of a pass."""

    def __init__(self, intervals: Intervals | None, levels: Sequence[float]) -> None:
        for level in levels:
            check_level(level)
        if intervals is None:
            raise InputError(
                "intervals need a blend of numbers that was fitted with labels, by consensa 0.2 or "
                "later. Fit it again with y."
            )
        self._intervals = intervals
        self._levels = levels
        self._parts: list[np.ndarray] = []

    def add_block(
        self,
        method: Method,
        block: np.ndarray,
        answered: np.ndarray,
        used: np.ndarray,
        out: np.ndarray,
    ) -> None:
        scales = self._intervals.scales
        known = slice(len(scales.weights))  # Another thread may have added a member meanwhile.
        self._add(scales.of_block(block[known], used[known], out[:, 0]))

    def add_mixed(self, mixed: Mixed) -> None:
        """In a dispute the truth may lie near any hypothesis's answer. By the law of total
        variance, the variance between those answers adds to that of the error."""
        answers = mixed.answers()[..., 0]
        centre = (mixed.weights * answers).sum(0)
        between = np.hypot.reduce(np.sqrt(mixed.weights) * (answers - centre), axis=0)
        normal = [NormalDist().inv_cdf(0.5 + level / 200) for level in self._levels]
        reach = self._parts[-1][:, mixed.rows] - centre[:, None]
        sides = np.array([-1, 1])
        # An end may lie across the prediction, where that is itself a far quantile.
        growth = np.hypot(reach, np.outer(normal, between)[..., None]) - np.abs(reach)
        wider = centre[:, None] + reach + sides * growth
        self._parts[-1][:, mixed.rows] = self._intervals.label_bounds.clip(wider, centre[:, None])

    def add_answers(
        self, method: Method, given: Answers, used: np.ndarray, out: np.ndarray
    ) -> None:
        scales = self._intervals.scales
        self._add(
            scales.of_answers(given.keep(used & (given.who < len(scales.weights))), out[:, 0])
        )

    def _add(self, rows: Deviations) -> None:
        self._parts.append(self._intervals.bounds(rows, self._levels))

    def bounds(self) -> np.ndarray:
        """(levels, rows, 2)."""
        return np.concatenate(self._parts, axis=1)


def check_level(level: float) -> None:
    if isinstance(level, bool) or not isinstance(level, Real) or not 1 < float(level) < 100:
        raise InputError(
            f"level is {level!r}; it must be a percentage above 1 and below 100, such as 90."
        )
