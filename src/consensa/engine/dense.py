"""Blends whose members answer most rows, and are read in blocks."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from consensa.engine.dense_pass import DensePass
from consensa.engine.examples import coverage
from consensa.engine.model import Model
from consensa.engine.options import Options
from consensa.engine.passes import Pass
from consensa.engine.recorder import Recorder
from consensa.engine.state import RETIRED, State, corrects, snapshot
from consensa.health import Baseline, Log, Monitor
from consensa.health.hypotheses import Mixture
from consensa.health.monitor import Screened, Stretch
from consensa.health.rules import rehearse
from consensa.health.scan import ALL_ASKED, ALL_FAIR
from consensa.methods.abstention import with_abstentions
from consensa.methods.examples import Batch, Examples
from consensa.panel import Panel, Task, check_size
from consensa.panel.invalid import Invalid
from consensa.panel.schema import Schema

MOST_EXPLAINED = 200_000_000  # rows times members
OFTEN = 0.01  # of the fitting rows; a member that left more unanswered is often silent


class DenseModel(Model):
    baseline: Baseline | None  # numbers need one even without self-correction, to learn safely

    @classmethod
    def fit(
        cls, schema: Schema, examples: Examples, absence: np.ndarray, options: Options
    ) -> "DenseModel":
        check_size(len(schema.members), crowd=False)
        watched = examples.panel
        if watched.calibration is not None and schema.calibration is not None:
            # As new rows are read. The folds' curves would hide that a member repeats itself.
            watched = watched.calibrated(schema.calibration)
        numbers = schema.task is Task.REGRESSION
        baseline = None
        if options.self_correct or numbers:
            baseline = Baseline.fit(watched, examples.target, examples.weight, absence)
        if baseline is not None and numbers:
            # One wild value would decide a least-squares fit, so no method sees it.
            censored = replace(examples.panel, censor=baseline.mask_outliers)
            share = coverage(censored)[1].mean()
            if share < examples.coverage:
                examples = replace(examples, panel=censored, coverage=share)
        method = options.fit_method(examples)
        if baseline is not None and options.self_correct:
            baseline = rehearse(baseline, watched)
        elif baseline is not None:
            baseline = baseline.without_rows()
        return cls(schema, method, baseline, options, options.fit_intervals(method, examples))

    @cached_property
    def trusted(self) -> np.ndarray:
        return self.options.trusted_mask(self.members)

    @cached_property
    def misfits(self) -> list[int]:
        """Members that were corrupt at fitting, where the method cannot see that for itself."""
        if self.baseline is None or self.method.weighs_members:
            return []
        return np.flatnonzero(self.baseline.misfits() & ~self.trusted).tolist()

    def _new_monitor(self, baseline: Baseline) -> Monitor:
        classes = self.named_classes
        names = [] if classes is None else [repr(c) for c in classes.tolist()]
        monitor = Monitor(baseline, names, self.trusted)
        for k in self.misfits:
            monitor.bar(k, "unfit", "it was already out of line with the others at fitting")
        return monitor

    def start(self) -> "DenseState":
        monitor = None
        if self.baseline is not None and self.options.self_correct:
            new = self.baseline.recall("monitor", partial(self._new_monitor, self.baseline))
            monitor = snapshot(new)
        return DenseState(
            self.method, monitor, corrects(self.options), self.baseline, self.intervals
        )

    def read_to_explain(self, predictions: Any) -> Panel:
        panel = self.schema.read(predictions)
        panel.check_spread(MOST_EXPLAINED, "an explanation")
        return panel

    def often_silent(self) -> np.ndarray:
        return self.baseline.absence > OFTEN if self.baseline else np.zeros(len(self.members), bool)

    def _each_row(self, panel: Panel, recorder: Recorder | None) -> Pass:
        def judge(rows: slice, block: np.ndarray, answered: np.ndarray, _: Any) -> Screened:
            used = answered
            if self.baseline is not None and corrects(self.options):
                used = self.baseline.mask_outliers(block, answered) | (
                    answered & self.trusted[:, None]
                )
            return Screened(block, answered, used, bool(used.all()), [])

        return DensePass(panel, self.method, self.options.on_empty, recorder).run(judge)


class DenseState(State):
    monitor: Monitor | None
    baseline: Baseline | None

    def predict(
        self,
        panel: Panel,
        on_empty: str,
        recorder: Recorder | None,
        log: Log,
        asked: np.ndarray | None = None,
        fair: np.ndarray | None = None,
    ) -> Pass:
        run = DensePass(panel, self.method, on_empty, recorder, asked)
        return run.run(partial(self._judge, log, asked, fair))

    def screen(self, block: np.ndarray, answered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.monitor is not None and self.corrects:
            return self.monitor.screen(block, answered)
        return block, answered & self.unretired(len(block))[:, None]

    def dispute(self) -> int | None:
        return self.monitor.dispute() if self.monitor and self.monitor.incidents else None

    def hypotheses(self) -> Mixture | None:
        return self.monitor.mixture if self.monitor and self.corrects else None

    def _silence_retired(self, answered: np.ndarray, invalid: Invalid | None) -> None:
        for k in self.retired:
            answered[k] = False
            if invalid is not None:
                invalid.mask[k] = False

    def _judge(
        self,
        log: Log,
        asked: np.ndarray | None,
        fair: np.ndarray | None,
        rows: slice,
        block: np.ndarray,
        answered: np.ndarray,
        invalid: Invalid | None,
    ) -> Screened:
        if self.retired:
            self._silence_retired(answered, invalid)
        if self.monitor is not None:
            asked = ALL_ASKED if asked is None else np.ascontiguousarray(asked[:, rows])
            fair = ALL_FAIR if fair is None else np.ascontiguousarray(fair[rows])
            screened = self.monitor.step(block, answered, log, invalid, asked, fair)
            if self.corrects:
                return screened
        stretches = []
        if self.retired or self.standing:
            stretches = [Stretch(0, self.unretired(len(block)), self.standing)]
        return Screened(block, answered, answered, bool(answered.all()), stretches)

    def _learn(
        self, panel: Panel, target: np.ndarray, weight: np.ndarray, asked: np.ndarray | None
    ) -> None:
        for rows in panel.spans():
            block, answered, invalid = panel.screened(rows, self.method.precision)
            self._silence_retired(answered, invalid)
            batch = Batch(block, answered, target[rows], weight[rows])
            silent = ~answered if invalid is None else ~answered & ~invalid.mask
            if asked is not None:
                silent &= asked[:, rows]
            if self.monitor is not None:
                lessons = self.monitor.learn(block, answered, invalid, batch.target)
                for part, repaired, used, serving in lessons:
                    if self.corrects:
                        lesson = Batch(repaired, used, batch.target[part], batch.weight[part])
                        self._teach(lesson, silent[:, part] & serving[:, None])
            if not self.corrects:
                used = self.baseline.credible(block, answered) if self.baseline else answered
                self._teach(batch._replace(used=used), silent & self.unretired(len(used))[:, None])

    def _teach(self, batch: Batch, silent: np.ndarray) -> None:
        """`silent` is where a member in service sent nothing."""
        if not batch.used.all():
            rows = np.flatnonzero(batch.used.any(0))
            if not len(rows):
                return
            block = np.where(batch.used[:, None], batch.block, 0)
            used = with_abstentions(self.method, batch.used, silent)
            batch = Batch(*(each.take(rows, -1) for each in (block, used, *batch[2:])))
        batch = batch.take(slice(None))
        if self.intervals is None:
            self.method.learn(batch)
        else:
            self.intervals = self.intervals.teach(self.method, batch)

    def retire(self, member: int) -> None:
        super().retire(member)
        if self.monitor is not None:
            self.monitor.bar(member, "retired", RETIRED)
