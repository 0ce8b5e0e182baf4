"""Blends whose members answer most rows, and are read in blocks."""

import copy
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
from consensa.engine.state import RETIRED, State, corrects
from consensa.health import Baseline, Monitor
from consensa.health.calibration import rehearse
from consensa.health.cases import Log
from consensa.methods import Method
from consensa.methods.examples import Batch, Examples
from consensa.panel import Panel, Task, check_size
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
        uncensored = examples.panel
        numbers = schema.task is Task.REGRESSION
        baseline = None
        if options.self_correct or numbers:
            baseline = Baseline.fit(examples.panel, examples.target, absence)
        if baseline is not None and numbers:
            # One wild value would decide a least-squares fit, so no method sees it.
            censored = replace(examples.panel, censor=baseline.mask_outliers)
            share = coverage(censored)[1].mean()
            if share < examples.coverage:
                examples = replace(examples, panel=censored, coverage=share)
        method = options.fit_method(examples)
        if baseline is not None and options.self_correct:
            baseline = rehearse(baseline, uncensored)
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

    def start(self) -> "DenseState":
        monitor = None
        if self.baseline is not None and self.options.self_correct:
            names = [] if self.classes is None else [repr(c) for c in self.classes.tolist()]
            monitor = Monitor(self.baseline, names, self.trusted)
            for k in self.misfits:
                monitor.bar(k, "it was already out of line with the others at fitting")
        state = DenseState(self.method, monitor, corrects(self.options), self.baseline)
        state.intervals = self.intervals
        return state

    def read_to_explain(self, predictions: Any) -> Panel:
        panel = self.schema.read(predictions)
        panel.check_spread(MOST_EXPLAINED, "an explanation")
        return panel

    def often_silent(self) -> np.ndarray:
        return self.baseline.absence > OFTEN if self.baseline else np.zeros(len(self.members), bool)

    def _each_row(self, panel: Panel, recorder: Recorder | None) -> Pass:
        def judge(rows: slice, block: np.ndarray, answered: np.ndarray) -> Any:
            used = answered
            if self.baseline is not None and corrects(self.options):
                used = self.baseline.mask_outliers(block, answered)
                used = used | (answered & self.trusted[:, None])
            return block, answered, used, bool(used.all())

        return DensePass(panel, self.method, self.options.on_empty, recorder).run(judge)


class DenseState(State):
    monitor: Monitor | None

    def __init__(
        self, method: Method, monitor: Monitor | None, corrects: bool, baseline: Baseline | None
    ) -> None:
        super().__init__(method, monitor, corrects)
        self.baseline = baseline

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
        if self.monitor is not None or self.retired or not run.average_plainly():
            run.run(partial(self.judge, log, asked))
        return run

    def screen(self, block: np.ndarray, answered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        answered = answered.copy()
        self.silence_retired(answered)
        if self.monitor is None or not self.corrects:
            return block, answered
        block = self.monitor.repaired(block)
        heard = answered & self.monitor.usable[:, None]
        return block, self.monitor.reference.mask_outliers(block, heard)

    def silence_retired(self, answered: np.ndarray) -> None:
        for k in self.retired:
            answered[k] = False

    def judge(
        self,
        log: Log,
        asked: np.ndarray | None,
        rows: slice,
        block: np.ndarray,
        answered: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        self.silence_retired(answered)
        if self.monitor is not None:
            wanted = None if asked is None else np.ascontiguousarray(asked[:, rows])
            repaired, used, whole = self.monitor.step(block, answered, wanted, log)
            if self.corrects:
                return repaired, answered, used, whole
        return block, answered, answered, bool(answered.all())

    def learn(self, panel: Panel, target: np.ndarray, weight: np.ndarray | None) -> None:
        self.method = copy.copy(self.method)
        weight = np.ones(len(panel)) if weight is None else weight
        for rows, block, answered in panel.blocks(self.method.precision):
            self.silence_retired(answered)
            known = np.flatnonzero(~np.isnan(target[rows]) & (weight[rows] > 0) & answered.any(0))
            block, answered = block.take(known, 2), answered.take(known, 1)
            labels = target[rows][known]
            weights = weight[rows][known]
            if self.monitor is not None:
                for part, repaired, used in self.monitor.learn(block, answered, labels):
                    if self.corrects:
                        self._teach(repaired, used, labels[part], weights[part])
            if not self.corrects:
                used = self.baseline.credible(block, answered) if self.baseline else answered
                self._teach(block, used, labels, weights)

    def _teach(
        self, block: np.ndarray, used: np.ndarray, labels: np.ndarray, weight: np.ndarray
    ) -> None:
        rows = np.flatnonzero(used.any(0))
        if len(rows):
            used = used.take(rows, 1)
            block = np.where(used[:, None], block.take(rows, 2), 0)
            batch = Batch(block, used, labels[rows], weight[rows])
            if self.intervals is None:
                self.method.learn(batch)
            else:
                self.intervals = self.intervals.teach(self.method, batch)

    def retire(self, member: int) -> None:
        super().retire(member)
        if self.monitor is not None:
            self.monitor.bar(member, RETIRED)
