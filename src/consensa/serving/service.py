"""A live blend that calls its members."""

import os
from typing import Any, NamedTuple, Self

import numpy as np

from consensa.engine.intervals import BoundsRecorder
from consensa.engine.passes import choose_labels
from consensa.engine.recorder import Recorder
from consensa.engine.trace import Tracer
from consensa.health import Health
from consensa.live import Live, logger
from consensa.methods import Method
from consensa.panel import Task
from consensa.panel.indexes import check_indexes
from consensa.planning import Budget
from consensa.serving.cap import Cap
from consensa.serving.dispatch import Dispatcher
from consensa.serving.memory import Memory
from consensa.serving.replies import Caller
from consensa.serving.rows import require_rows
from consensa.serving.sheet import Sheet
from consensa.serving.waiting import Request, in_thread


class Answer(NamedTuple):
    """All that one request gives. Each array has a line for each row."""

    prediction: np.ndarray  # labels or numbers
    probabilities: np.ndarray | None  # None for numbers
    asked: dict[str, np.ndarray]  # for each member, whether it was asked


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
        self._memory = Memory(len(self.members_), blend.model.schema.width) if thrifty else None

    @property
    def rows(self) -> int:
        return self.blend.rows

    @property
    def method_(self) -> Method:
        return self.blend.method_

    def answer(self, X: Any) -> Answer:
        """The predictions, their probabilities and who was asked, for the price of one request."""
        return self._answer(*self._run(X)[:2])

    async def answer_async(self, X: Any) -> Answer:
        """`answer`, without blocking the caller's loop, on which `async` members then run.
        Cancelling it stops further calls."""
        return await in_thread(lambda request: self._answer(*self._run(X, None, request)[:2]))

    def predict(self, X: Any) -> np.ndarray:
        return self.answer(X).prediction

    def predict_proba(self, X: Any) -> np.ndarray:
        if self.blend.model.task is Task.REGRESSION:
            raise AttributeError("a blend of numbers has no probabilities; call predict.")
        return self._run(X)[0]

    def predict_interval(self, X: Any, level: float = 90) -> np.ndarray:
        """Lower and upper bounds, (rows, 2), that hold `level` percent of true values."""
        recorder = BoundsRecorder(self.blend.state.intervals, [level])
        self._run(X, recorder)
        return recorder.bounds()[0]

    def explain(self, X: Any) -> Any:
        """Predict, and return a line for each row and member: share, status and reason."""
        tracer = Tracer()
        output, sheet, log = self._run(X, tracer)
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
        """Write the blend and its state, to be given as `state=consensa.load(path)`."""
        self.snapshot().save(path)

    def snapshot(self) -> Live:
        """A copy of the live blend, whose state also holds what counts against `max_spend`."""
        stream = self.blend.copy()
        if self._cap is not None:
            stream.state = stream.state.draft()
            stream.state.spent = self._cap.spent()
        return stream

    def _sheet(self, X: Any, request: Request | None = None) -> Sheet:
        """Where a batch's replies are collected. `Sheet.read` and `_answer` are the two places at
        which a subclass can translate between what members say and what the blend combines."""
        return Sheet(self.blend.model.schema, self._caller, X, request)

    def _answer(self, output: np.ndarray, sheet: Sheet) -> Answer:
        asked = dict(zip(self.members_, sheet.asked, strict=True))
        if self.classes_ is None:
            return Answer(output, None, asked)
        return Answer(choose_labels(output, self.classes_), output, asked)

    def _run(
        self, X: Any, recorder: Recorder | None = None, request: Request | None = None
    ) -> tuple[np.ndarray, Sheet, Any]:
        """The output, the answers, and the log of health, which starts with everyone's."""
        model = self.blend.model
        sheet = self._sheet(X, request)
        asked = self._dispatcher.ask(sheet, self.blend.state)
        self._require_answers(sheet)
        run, log, before = self.blend.run(sheet.panel(), recorder, asked.expected, asked.fair)
        if self._memory is not None:
            self._memory.add(X, sheet.values, sheet.asked)
        if asked.used is not None:
            run.output = model.plans.calibrate(run.output, asked.used)
        everyone = dict(enumerate(before.health(len(self.members_))))
        return run.result(), sheet, [(before.rows, everyone), *log]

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
