"""Blends whose members each answer few rows, and are read as lists of answers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from consensa.engine.model import Model
from consensa.engine.options import Options
from consensa.engine.passes import Pass
from consensa.engine.recorder import Recorder
from consensa.engine.state import State, corrects
from consensa.health import Log
from consensa.health.crowd import CrowdBaseline, CrowdMonitor
from consensa.methods.abstention import discount_unheard
from consensa.methods.examples import Examples
from consensa.panel import Panel, Task, answers
from consensa.panel.answers import Answers
from consensa.panel.schema import Schema

BASELINE_VALUES = 1e7


class CrowdModel(Model):
    baseline: CrowdBaseline

    @classmethod
    def fit(cls, schema: Schema, examples: Examples, options: Options) -> "CrowdModel":
        sample = examples.sample_answers(BASELINE_VALUES).joined()
        baseline = CrowdBaseline.fit(sample, len(schema.members))
        examples = replace(examples, crowd=True)
        if schema.task is Task.REGRESSION:
            examples.panel = replace(examples.panel, censor=baseline.credible)
        method = options.fit_method(examples)
        return cls(schema, method, baseline, options, options.fit_intervals(method, examples))

    def start(self) -> "CrowdState":
        monitor = None
        if self.options.self_correct:
            monitor = CrowdMonitor(self.baseline, self.options.trusted_mask(self.members))
        return CrowdState(
            self.method, monitor, corrects(self.options), self.baseline, self.intervals
        )

    def often_silent(self) -> np.ndarray:
        return np.ones(len(self.members), bool)

    def _each_row(self, panel: Panel, recorder: Recorder | None) -> Pass:
        run = CrowdPass(panel, self.method, self.options.on_empty, recorder)
        trusted = self.options.trusted_mask(self.members)

        def judge(given: Answers) -> tuple[Answers, np.ndarray]:
            if not corrects(self.options):
                return given, np.ones(len(given.who), bool)
            return given, given.passed(self.baseline.mask_outliers) | trusted[given.who]

        return run.run(judge, [])


class CrowdState(State):
    monitor: CrowdMonitor | None
    baseline: CrowdBaseline

    def predict(
        self,
        panel: Panel,
        on_empty: str,
        recorder: Recorder | None,
        log: Log,
        asked: np.ndarray | None = None,
        fair: np.ndarray | None = None,
    ) -> Pass:
        absent = set(self.retired)
        if asked is not None:
            absent.update(np.flatnonzero(~asked.any(1)).tolist())
        run = CrowdPass(panel, self.method, on_empty, recorder, asked)
        return run.run(partial(self.judge, log), sorted(absent))

    def _serving(self, given: Answers) -> Answers:
        return given.keep(~np.isin(given.who, list(self.retired))) if self.retired else given

    def judge(self, log: Log, given: Answers) -> tuple[Answers, np.ndarray]:
        given = self._serving(given)
        if self.monitor is not None:
            used = self.monitor.step(given, log)
            if self.corrects:
                return given, used
        return given, np.ones(len(given.who), bool)

    def _learn(
        self, panel: Panel, target: np.ndarray, weight: np.ndarray, asked: np.ndarray | None
    ) -> None:
        in_use = np.array([each.in_use for each in self.health(len(panel.members))])
        for rows, given in answers.read(panel):
            given = given.keep(in_use[given.who])
            given = given.keep(given.passed(self.baseline.credible))
            labelled = given, target[rows], weight[rows]
            self.method.learn_answers(*labelled)
            if self.intervals is not None:
                self.intervals = self.intervals.follow_answers(*labelled)


class CrowdPass(Pass):
    """It is no news here that a member gave no answer."""

    def run(self, judge: Callable[..., Any], absent: list[int]) -> Self:
        """`judge` gets each stretch's answers, and returns those that count and which to use.
        The `absent` members are out of service, so their silence says nothing."""
        members = len(self.panel.members)
        for rows, everything, invalid in answers.screened(self.panel):
            given, used = judge(everything)
            empty = self._allow_empty(rows, given.counts > 0)
            if not used.all():
                used |= (given.keep(used).counts == 0)[given.rows]  # a row's last answers stay
                self.count("set_aside", np.bincount(given.who[~used], None, members))
            self.method.combine_answers(given.keep(used), self.output[rows])
            discount_unheard(self.method, self.output[rows], given.keep(~used), absent)
            if invalid is not None:
                invalid = invalid.keep(~np.isin(invalid.who, absent))
                self.count("invalid", np.bincount(invalid.who, None, members))
                discount_unheard(self.method, self.output[rows], invalid, [])
            self.output[rows][empty] = np.nan
            if self.recorder is not None:
                self.recorder.add_answers(self.method, given, used, self.output[rows])
        return self
