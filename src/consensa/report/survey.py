"""Run rows through a live blend, and keep only what the page shows."""

from itertools import pairwise

import numpy as np

from consensa.live import Live
from consensa.panel import Panel
from consensa.report.episodes import Episodes
from consensa.report.scores import Scores

STRETCHES = 240  # points on a timeline
CHUNK_CELLS = 500_000  # rows x members x classes held at once
SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 1_000_000  # rows x members


class Survey:
    """Shares, health and scores count every row. Pictures of spread use a sample of rows."""

    def __init__(self, live: Live, panel: Panel, target: np.ndarray | None) -> None:
        panel.check_spread(2_000_000_000, "a report")
        self.members, self.classes, self.rows = panel.members, panel.classes, len(panel)
        self.first_row = live.rows
        stretches, members = min(STRETCHES, self.rows), len(self.members)
        self.edges = np.arange(stretches + 1) * self.rows // stretches
        self.shares = np.zeros((stretches, members))
        self.answered = np.zeros((stretches, members), dtype=np.int64)
        # A stretch takes the worst status in it, so that no fault is averaged away.
        self.worst = np.zeros((stretches, members), dtype=np.int8)
        self.blended = np.zeros(stretches, dtype=np.int64)
        self.certain = np.ones(members, dtype=bool)  # gave nothing but hard labels
        self.episodes = Episodes(self.first_row, self.rows)
        self._scores = Scores(stretches, members, classify=self.classes is not None)

        size = min(self.rows, SAMPLE_ROWS, SAMPLE_CELLS // members)
        self.sample = np.sort(np.random.default_rng(0).choice(self.rows, size, replace=False))
        self.answers = np.empty((size, members))  # numbers, or the likeliest class's index
        self.confidences = np.full((size, members), np.nan)
        # What the blend said of each row (a number or a probability), and what came to pass.
        self.forecasts, self.outcomes = np.full((2, size), np.nan)

        step = max(1, CHUNK_CELLS // (members * (1 if self.classes is None else len(self.classes))))
        for stretch, (start, stop) in enumerate(pairwise(self.edges.tolist())):
            for low in range(start, stop, step):
                rows = slice(low, min(low + step, stop))
                labels = None if target is None else target[rows]
                self._add(stretch, rows, live, panel.take(rows), labels)
        self.health = live.health()

    @property
    def scores(self) -> Scores | None:
        return self._scores if self._scores.counts.any() else None

    @property
    def share(self) -> np.ndarray:
        """Each member's mean share of the rows that got a prediction."""
        return self.shares.sum(axis=0) / max(1, self.blended.sum())

    @property
    def metric(self) -> str:
        """What the verdict goes by. One wrong hard label would decide a log-loss."""
        if self.classes is None:
            return "RMSE"
        return "error rate" if (self.certain & self.answered.any(axis=0)).any() else "log-loss"

    def _add(
        self, stretch: int, rows: slice, live: Live, chunk: Panel, target: np.ndarray | None
    ) -> None:
        trace = live.trace(chunk)
        values, output = chunk.values(), trace.output
        blended = ~np.isnan(output.reshape(len(chunk), -1)[:, 0])
        self.blended[stretch] += blended.sum()
        self.shares[stretch] += trace.shares[blended].sum(axis=0)
        self.answered[stretch] += trace.answered.sum(axis=0)
        self.episodes.add(trace.log)
        self.worst[stretch] = np.maximum(self.worst[stretch], trace.status.max(axis=0))

        kept = slice(*np.searchsorted(self.sample, [rows.start, rows.stop]))
        picked = self.sample[kept] - rows.start
        if self.classes is None:
            self.answers[kept] = values[picked]
        else:
            top, count = values.max(axis=2), len(self.classes)
            self.certain &= ~(top < 1).any(axis=0)
            top = top[picked]
            self.answers[kept] = np.where(np.isnan(top), np.nan, values[picked].argmax(axis=2))
            self.confidences[kept] = top - (1 - top) / (count - 1)  # Do et al., equation 1
        if target is not None:
            scored = blended & ~np.isnan(target)
            self._scores.add(stretch, output[scored], values[scored], target[scored])
            self.forecasts[kept], self.outcomes[kept] = _claims(output[picked], target[picked])


def _claims(output: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs whose means agree if the blend is calibrated."""
    if output.ndim == 1:
        return output, target
    if output.shape[1] == 2:
        return output[:, 1], target
    return output.max(axis=1), np.where(np.isnan(target), np.nan, output.argmax(axis=1) == target)
