"""A live blend that calls its members."""

import copy
import os
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from consensa import performance
from consensa.engine.intervals import BoundsRecorder
from consensa.engine.recorder import Recorder
from consensa.engine.trace import Tracer
from consensa.health import Health, Log
from consensa.live import Live, logger
from consensa.methods import Method
from consensa.panel import Task
from consensa.panel.indexes import check_indexes
from consensa.performance import InUse, answer
from consensa.planning import Budget
from consensa.serving.cap import Cap
from consensa.serving.dispatch import Dispatcher
from consensa.serving.expectations import under_budget
from consensa.serving.memory import Memory
from consensa.serving.replies import Caller
from consensa.serving.rows import require_rows
from consensa.serving.sheet import Sheet
from consensa.serving.waiting import Request, in_thread


@dataclass(frozen=True)
class Answer(performance.Answer):
    """All that one request gives. It unpacks as `prediction, probabilities, asked`."""

    asked: dict[str, np.ndarray]  # for each member, the rows that it was asked about

    def __getitem__(self, index: Any) -> Any:
        return (self.prediction, self.probabilities, self.asked)[index]


class Served(NamedTuple):
    """What became of one batch."""

    sheet: Sheet
    output: np.ndarray  # calibrated for the members that were asked
    raw: np.ndarray  # as the method gave it
    log: Log  # of health; it starts with everyone's


class Service:
    """The calls of a live blend, taking `X` and asking the members about it.

    `blend` is that live blend. Threads may share a service, and their members' calls overlap.
    """

    def __init__(
        self,
        blend: Live,
        caller: Caller,
        budget: Budget,
        thrifty: bool = True,
        cap: Cap | None = None,
    ) -> None:
        """A `thrifty` service leaves broken members alone, and remembers answers for `learn`."""
        self.blend = blend
        self.members_ = blend.members_
        self.classes_ = blend.classes_
        self.skipped_labels = 0  # given to `learn` for rows that were not remembered
        self._caller = caller
        self._cap = cap
        self._dispatcher = Dispatcher(blend.model, budget, thrifty, blend.rows)
        self._reference = blend.model.reference  # That of everyone is the one to save.
        if budget is not None:
            blend.model = under_budget(blend.model, budget)
        self._memory = Memory(len(self.members_), blend.model.schema.width) if thrifty else None

    @property
    def rows(self) -> int:
        return self.blend.rows

    @property
    def method_(self) -> Method:
        return self.blend.method_

    def answer(self, X: Any) -> Answer:
        """The predictions, their probabilities and confidences, which of them are accepted and
        who was asked, for the price of one request."""
        return self._answer(self._sheet(X))

    async def answer_async(self, X: Any) -> Answer:
        """`answer`, without blocking the caller's loop, on which `async` members then run.
        Cancelling it stops further calls."""
        return await in_thread(lambda request: self._answer(self._sheet(X, request)))

    def predict(self, X: Any) -> np.ndarray:
        return self.answer(X).prediction

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.blend.model.task is Task.REGRESSION:
            raise AttributeError("a blend of numbers has no probabilities; call predict.")
        return self._run(self._sheet(X)).output

    def predict_interval(self, X: Any, level: float = 90) -> np.ndarray:
        """Lower and upper bounds, (rows, 2), that hold `level` percent of true values."""
        recorder = BoundsRecorder(self.blend.state.intervals, [level])
        self._run(self._sheet(X), recorder)
        return recorder.bounds()[0]

    def explain(self, X: Any) -> Any:
        """Predict, and return a line for each row and member: share, status and reason."""
        tracer = Tracer()
        sheet, output, _, log = self._run(self._sheet(X), tracer)
        return sheet.explanation(tracer.trace(self.members_, output, log))

    def learn(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take labels for rows that were predicted earlier. This trains the blend, not members."""
        check_indexes(X, y=y, sample_weight=sample_weight)
        schema = self.blend.model.schema
        labelled = ~np.isnan(schema.read_target(y, require_rows(X)))
        sheet = self._sheet(X)
        unknown = labelled
        if self._memory is not None:
            unknown = labelled & ~self._memory.recall(X, sheet.values, sheet.asked)
        self._supply(sheet, unknown)
        self.blend.learn(sheet.panel(), y, sample_weight, asked=sheet.asked)
        return self

    def status(self) -> Health:
        """The blend's own health, as a live blend's `status`."""
        return self.blend.status()

    def performance(self, metric: str | None = None) -> Any:
        """As a live blend's. A member is judged on the rows that it was asked about."""
        return self.blend.performance(metric)

    def health(self) -> dict[str, Health]:
        """Each member's status. The reason includes what its latest call raised."""
        health = self.blend.health()
        for name, breaker in zip(self.members_, self._dispatcher.breakers, strict=True):
            if breaker.is_open and self._dispatcher.spares and health[name].status == "healthy":
                health[name] = Health("excluded", "its calls fail", breaker.down_since, "silent")
            if breaker.error and health[name].status != "healthy":
                reason = f"{health[name].reason}; {breaker.error}"
                health[name] = health[name]._replace(reason=reason)
        return health

    def usage(self) -> dict[str, dict[str, Any]]:
        """For each member, since this service began: its `calls`, the `rows` that it was asked
        about, the calls that ended in `failures`, their `time` in seconds, their `cost`, and its
        health's `status`, `cause` and `in_use`. The values are plain, ready for JSON."""
        usage: dict[str, dict[str, Any]] = {}
        for name, health in self.health().items():
            usage[name] = self._dispatcher.ledger.totals(name) | {
                "status": health.status,
                "cause": health.cause,
                "in_use": health.in_use,
            }
            del usage[name]["late"]
        return usage

    def left_out(self) -> dict[str, dict[str, int]]:
        """As a live blend's. Rows that time ran out on count as "missing"."""
        counts = self.blend.left_out()
        for name, own in counts.items():
            own["missing"] += int(self._dispatcher.ledger.totals(name)["late"])
        return counts

    def retire(self, member: str) -> Self:
        """Stop calling a member, until it is `reset`."""
        self.blend.retire(member)
        return self

    def reset(self, member: str) -> Self:
        """Judge a member afresh, and call it again."""
        self.blend.reset(member)
        self._dispatcher.forget(self.members_.index(str(member)))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend and its state, to be given as `state=consensa.load(path)`. It holds
        what has been spent against `max_spend`."""
        self.snapshot().save(path)

    def snapshot(self) -> Live:
        """A copy of the live blend, whose state also holds what counts against `max_spend`."""
        stream = self.blend.copy()
        if self._dispatcher.budget is not None:
            stream.model = copy.copy(stream.model)
            stream.model.reference = self._reference
        if self._cap is not None:
            stream.state = stream.state.draft()
            stream.state.spent = self._cap.spent()
        return stream

    def _sheet(self, X: Any, request: Request | None = None) -> Sheet:
        """Where a batch's replies are collected. `Sheet.read` and `_answer` are the two places at
        which a subclass can translate between what members say and what the blend combines."""
        return Sheet(self.blend.model.schema, self._caller, X, request)

    def _answer(self, sheet: Sheet) -> Answer:
        model = self.blend.model
        # The bar follows who answered each row. The sheet's mask is filled in before it is read.
        in_use = None if model.bars is None else InUse(model, sheet.asked)
        served = self._run(sheet, in_use)
        found = answer(model, served.output, None if in_use is None else in_use.mask(), served.raw)
        if in_use is not None and self._dispatcher.budget is not None:
            budget = self._dispatcher.declared_budget()
            found.accepted[:] &= model.plans.accepts(budget, found.confidence)
        return Answer(**vars(found), asked=dict(zip(self.members_, sheet.asked, strict=True)))

    def _run(self, sheet: Sheet, recorder: Recorder | None = None) -> Served:
        asked = self._dispatcher.ask(sheet, self.blend.state)
        self._require_answers(sheet)
        run, log, before = self.blend.run(sheet.panel(), recorder, asked.expected, asked.fair)
        if self._memory is not None:
            self._memory.add(sheet.X, sheet.values, sheet.asked)
        raw = run.result()
        if asked.used is not None:
            run.output = self.blend.model.plans.calibrate(run.output, asked.used)
        everyone = dict(enumerate(before.health(len(self.members_))))
        return Served(sheet, run.result(), raw, [(before.rows, everyone), *log])

    def _require_answers(self, sheet: Sheet) -> None:
        if self.blend.on_empty == "raise":
            sheet.require_answers(on_every_row=True)

    def _supply(self, sheet: Sheet, rows: np.ndarray) -> None:
        """Deal with labelled rows whose answers are not remembered."""
        if rows.any():
            self.skipped_labels += int(rows.sum())
            logger.warning("skipped %d labels of rows that are not remembered", rows.sum())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.blend!r}>"
