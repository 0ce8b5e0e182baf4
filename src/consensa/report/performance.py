"""The blend's own course over the rows: its status, its estimated loss, and what it accepted."""

from typing import NamedTuple

import numpy as np

from consensa import performance
from consensa.engine.crowd import CrowdModel
from consensa.engine.trace import Trace
from consensa.health import Health
from consensa.live import Live
from consensa.panel import Panel
from consensa.panel.codebook import credited
from consensa.performance import estimates
from consensa.performance.estimates import Judged
from consensa.performance.recent import Rows
from consensa.report.scores import AVERAGE, Scores

# The sample is thinned to about this many of the members' values, but not below so many rows.
MOST_VALUES, FEWEST_SAMPLED = 150_000, 2_000
# A point of the chart stands for at least this many rows, or its noise would hide the trend.
LEAST_ROWS, MOST_POINTS = 100, 40


class Line(NamedTuple):
    name: str | None  # None for the blend
    at_fit: float
    estimated: float
    measured: float


class Course:
    """Follows a stream through the rows of a report, and judges those of a sample."""

    def __init__(self, live: Live, sampled: int) -> None:
        self.model = live.model
        self.metric = estimates.find_metric(self.model, None)
        self.measure = "MAE" if self.model.classes is None else "error rate"
        self.statuses: list[tuple[int, Health]] = [(live.rows, live.status())]  # from each row on
        self.accepted = self.checked = self.wrong = 0  # rows; the last two are among the accepted
        self._live = live
        kept = max(MOST_VALUES // self.model.schema.channels.size, FEWEST_SAMPLED)
        self._step = 1 if isinstance(self.model, CrowdModel) else max(sampled // kept, 1)
        self._parts: list[tuple[int, Judged]] = []  # with the row at which each ends

    def add(
        self, chunk: Panel, trace: Trace, target: np.ndarray | None, picked: np.ndarray
    ) -> None:
        """Take rows that the stream has just passed, of which those `picked` are in the sample."""
        live, output = self._live, trace.output.reshape(len(chunk), -1)
        if (now := live.status()).status != self.statuses[-1][1].status:
            self.statuses.append((live.rows if now.since is None else now.since, now))
        target = np.full(len(chunk), np.nan) if target is None else target
        if self.model.bars is not None:
            self._count_accepted(chunk, trace, target)
        if len(rows := picked[:: self._step]):
            call = Rows(chunk.take(rows), output[rows], target[rows], np.ones(len(rows)))
            judged = estimates.judge(self.model, live.state, [call])
            self._parts.append((live.rows, judged))

    def _count_accepted(self, chunk: Panel, trace: Trace, target: np.ndarray) -> None:
        lines, used = trace.lines, None
        if not isinstance(self.model, CrowdModel):
            present = lines.used | (~lines.answered & self.model.often_silent()[lines.member])
            used = present.reshape(len(target), -1).T
        accepted = performance.answer(self.model, trace.output, used, panel=chunk).accepted
        checked = accepted & ~np.isnan(target)
        self.accepted += int(accepted.sum())
        self.checked += int(checked.sum())
        truth = credited(target, chunk.own_right(), trace.output)
        self.wrong += int((checked & (trace.output.argmax(1) != truth)).sum())

    @property
    def sample(self) -> Judged:
        return Judged.join([part for _, part in self._parts])

    def _losses(self, judged: Judged) -> tuple[np.ndarray, np.ndarray]:
        """The estimates as they would be without labels, and the measured losses."""
        found = estimates.losses(self.model, self.metric, judged, None)
        measured = np.full(len(found.raw), np.nan)
        for line, rows, output in estimates.lines(self.model, self.metric, judged):
            if (known := ~np.isnan(judged.target[rows])).any():
                measured[line] = estimates.measured(self.metric, judged, rows[known], output[known])
        return estimates.corrected(self.model, self.metric, found), measured

    def lines(self, scores: Scores | None) -> list[Line]:
        """The blend, then the members from the lowest estimate up."""
        estimated, measured = self._losses(self.sample)
        if scores is not None:  # They count every row.
            measured = np.delete(scores.overall(self.measure), AVERAGE)
        figures = estimates.at_fit(self.model, self.metric), estimated, measured
        blend, *members = map(Line, [None, *self.model.members], *figures)
        return [blend, *sorted(members, key=lambda line: np.nan_to_num(line.estimated, nan=np.inf))]

    def over_time(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows between points, and the estimated and measured losses, (points, lines)."""
        ends, parts = zip(*self._parts, strict=True)
        rows = sum(len(part.output) for part in parts)
        points = int(np.clip(rows // LEAST_ROWS, 1, min(MOST_POINTS, len(parts))))
        cuts = np.arange(points + 1) * len(parts) // points
        groups = (Judged.join(parts[own]) for own in map(slice, cuts, cuts[1:]))
        estimated, measured = map(np.array, zip(*map(self._losses, groups), strict=True))
        first = self.statuses[0][0]
        return np.r_[first, ends][cuts] - first, estimated, measured
