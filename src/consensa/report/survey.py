"""Run rows through a live blend, and keep only what the page shows."""

from itertools import pairwise

import numpy as np

from consensa.engine.crowd import CrowdModel
from consensa.health import STATUSES, Log
from consensa.live import Live
from consensa.panel import Panel, Task, answers
from consensa.panel.answers import Answers
from consensa.panel.codebook import credited
from consensa.report.episodes import Episodes
from consensa.report.performance import Course
from consensa.report.scores import METRIC_OF_LOSS, Scores, metrics_for

STRETCHES = 240  # points on a timeline
CHUNK_CELLS = 500_000  # rows x members x classes held at once
MOST_CELLS = 2_000_000_000  # rows x members, for a method that does not take crowds
SAMPLE_ROWS = 20_000
SAMPLE_CELLS = 1_000_000  # rows x members


class Survey:
    """Shares, health and scores count every row. Pictures of spread use a sample of rows."""

    def __init__(self, live: Live, panel: Panel, target: np.ndarray | None) -> None:
        if not isinstance(live.model, CrowdModel):
            panel.check_spread(MOST_CELLS, "a report")
        self.task, self.open_ended = panel.task, live.model.schema.open_ended
        self.plain_rule = "vote" if self.open_ended else "plain average"
        self.members, self.classes, self.rows = panel.members, panel.classes, len(panel)
        self.loss = live.model.options.objective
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
        metrics = metrics_for(self.task, self.loss, self.open_ended)
        self._scores = Scores(stretches, members, metrics)

        size = min(self.rows, SAMPLE_ROWS, SAMPLE_CELLS // members)
        self.sample = np.sort(np.random.default_rng(0).choice(self.rows, size, replace=False))
        self.answers = np.full((size, members), np.nan)  # numbers, or first choices
        self.confidences = np.full((size, members), np.nan)
        # What the blend said of each row (a number or a probability), and what came to pass.
        self.forecasts, self.outcomes = np.full((2, size), np.nan)

        self.course = Course(live, size)

        before = live.left_out()
        per_row = _values_per_row(panel, live)
        step = max(1, CHUNK_CELLS // per_row)
        for stretch, (start, stop) in enumerate(pairwise(self.edges.tolist())):
            for low in range(start, stop, step):
                rows = slice(low, min(low + step, stop))
                labels = None if target is None else target[rows]
                self._add(stretch, rows, live, panel.take(rows), labels)
        self.health, self.status = live.health(), live.status()
        self.left_out = [
            {reason: count - before[name][reason] for reason, count in counts.items()}
            for name, counts in live.left_out().items()
        ]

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
        if self.task is Task.REGRESSION:
            return METRIC_OF_LOSS[self.loss.name]
        return "error rate" if (self.certain & self.answered.any(axis=0)).any() else "log-loss"

    def _add(
        self, stretch: int, rows: slice, live: Live, chunk: Panel, target: np.ndarray | None
    ) -> None:
        trace = live.trace(chunk)
        lines = trace.lines
        output = trace.output
        members = len(self.members)
        blended = ~np.isnan(output.reshape(len(chunk), -1)[:, 0])
        self.blended[stretch] += blended.sum()
        self.shares[stretch] += np.bincount(lines.member, lines.share, members)
        self.answered[stretch] += np.bincount(lines.member[lines.answered], None, members)
        self._note_health(stretch, trace.log, trace.first_row + len(chunk))

        stated = chunk.as_stated() if self.open_ended else chunk  # One answer is one vote.
        given = Answers.join([part for _, part in answers.read(stated)])
        kept = slice(*np.searchsorted(self.sample, [rows.start, rows.stop]))
        picked = self.sample[kept] - rows.start
        self._keep_sample(kept.start, picked, given)
        self.course.add(chunk, trace, target, picked)
        if target is not None:
            known, right = np.where(blended, target, np.nan), chunk.own_right()
            self._scores.add(stretch, output, live.model.tilted(output), given, known, right)
            truth = credited(target, right, output)
            self.forecasts[kept], self.outcomes[kept] = _claims(output[picked], truth[picked])

    def _note_health(self, stretch: int, log: Log, end: int) -> None:
        self.episodes.add(log)
        worst = self.worst[stretch]
        for row, changes in log:
            for k, health in changes.items():
                if row < end and health.status != "healthy":
                    worst[k] = max(worst[k], STATUSES.index(health.status))

    def _keep_sample(self, first: int, picked: np.ndarray, given: Answers) -> None:
        """The sample's rows from `first` on are the rows `picked` of these answers."""
        places = np.full(len(given.counts), -1)
        places[picked] = first + np.arange(len(picked))
        places = places.repeat(given.counts)
        chosen = places >= 0
        cells = places[chosen], given.who[chosen]
        if self.task is Task.REGRESSION:
            self.answers[cells] = given.values[0, chosen]
            return
        top = given.values.max(axis=0)
        self.certain[given.who[top < 1]] = False
        top = top[chosen]
        self.answers[cells] = given.values[:, chosen].argmax(axis=0)
        self.confidences[cells] = top - (1 - top) / (len(given.values) - 1)  # Do et al., equation 1


def _values_per_row(panel: Panel, live: Live) -> int:
    """That a trace and a list of answers hold."""
    if panel.is_sparse and isinstance(live.model, CrowdModel):
        return 1 + len(panel.pieces[0][-1]) * panel.width // len(panel)
    return len(panel.members) * panel.width


def _claims(output: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs whose means agree if the blend is calibrated."""
    if output.ndim == 1:
        return output, target
    if output.shape[1] == 2:
        return output[:, 1], target
    return output.max(axis=1), np.where(np.isnan(target), np.nan, output.argmax(axis=1) == target)
