"""A live blend that calls its members."""

import contextlib
import copy
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from consensa import performance
from consensa.engine.intervals import BoundsRecorder
from consensa.engine.recorder import Recorder
from consensa.engine.trace import Tracer
from consensa.errors import InputError
from consensa.health import Health, Log
from consensa.live import Live, logger
from consensa.methods import Method
from consensa.panel import Panel
from consensa.panel.indexes import check_indexes
from consensa.performance import InUse, answer
from consensa.planning import Budget
from consensa.serving import pickles
from consensa.serving.cap import Cap
from consensa.serving.dispatch import Dispatcher
from consensa.serving.expectations import under_budget
from consensa.serving.gate import Gate
from consensa.serving.memory import Memory
from consensa.serving.replies import Caller, Outcome
from consensa.serving.rows import require_rows
from consensa.serving.sheet import Sheet
from consensa.serving.side_by_side import SideBySide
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
    panel: Panel
    output: np.ndarray  # calibrated for the members that were asked
    raw: np.ndarray  # as the method gave it
    log: Log  # of health; it starts with everyone's


def check_callable(name: str, function: Any) -> None:
    if not callable(function):
        raise InputError(
            f"member {name!r} is {function!r}, and must be a function of X, such as a model's "
            "predict_proba.",
            member=name,
        )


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
        self._gate = Gate()
        self._dispatcher = Dispatcher(blend.model, budget, thrifty, blend.rows)
        self._reference = blend.model.reference  # That of everyone is the one to save.
        if budget is not None:
            blend.model = under_budget(blend.model, budget)
            if not blend.model.plans.accepts(budget, np.ones(1)):
                warnings.warn(
                    f"At the budget {budget!r}, no row can be answered within max_error_rate, so "
                    "none will be accepted. Raise the budget, or fit on more labels.",
                    stacklevel=4,
                )
        schema = blend.model.schema
        self._memory = (
            Memory(len(self.members_), schema.width, schema.open_ended) if thrifty else None
        )

    @property
    def rows(self) -> int:
        """How many rows have been predicted."""
        return self.blend.rows

    @property
    def method_(self) -> Method:
        """The method as it stands, with what it has learnt."""
        return self.blend.method_

    def answer(self, X: Any) -> Answer:
        """The predictions, their probabilities and confidences, which of them are accepted and
        who was asked, for the price of one request."""
        return self._answer(X)

    async def answer_async(self, X: Any) -> Answer:
        """`answer`, without blocking the caller's loop, on which `async` members then run.
        Cancelling it stops further calls."""
        return await in_thread(lambda request: self._answer(X, request))

    def predict(self, X: Any) -> np.ndarray:
        """Ask the members about `X`, and return the class or number for each row."""
        return self.answer(X).prediction

    def predict_proba(self, X: Any) -> np.ndarray:
        """Ask the members about `X`, and return probabilities, (rows, classes)."""
        if self.classes_ is None:
            raise AttributeError("only a blend of classes has probabilities; call predict.")
        return self._serve(X).output

    def predict_interval(self, X: Any, level: float = 90) -> np.ndarray:
        """Lower and upper bounds, (rows, 2), that hold `level` percent of true values."""
        recorder = BoundsRecorder(self.blend.state.intervals, [level])
        self._serve(X, recorder)
        return recorder.bounds()[0]

    async def predict_with_intervals_async(
        self, X: Any, levels: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and their bounds, (levels, rows, 2), without blocking the loop."""
        recorder = BoundsRecorder(self.blend.state.intervals, levels)
        served = await in_thread(lambda request: self._serve(X, recorder, request))
        return served.output, recorder.bounds()

    def explain(self, X: Any) -> Any:
        """Predict, and return a line for each row and member: share, status and reason."""
        tracer = Tracer()
        sheet, _, output, _, log = self._serve(X, tracer)
        return sheet.explanation(tracer.trace(sheet.schema.members, output, log))

    def learn(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Take labels for rows that were predicted earlier. This trains the blend, not members."""
        check_indexes(X, y=y, sample_weight=sample_weight)
        labelled = self.blend.model.schema.has_label(y, require_rows(X))
        with self._gate:
            sheet = self._sheet(X)
            unknown = labelled
            if self._memory is not None:
                unknown = labelled & ~self._memory.recall(sheet)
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
        for name, breaker in zip(self.members_, self._dispatcher.breakers, strict=False):
            if breaker.is_open and self._dispatcher.spares and health[name].status == "healthy":
                health[name] = Health("excluded", "its calls fail", breaker.down_since, "silent")
            if breaker.error and health[name].status != "healthy":
                old = health[name]
                reason = f"{old.reason}; {breaker.error}"
                health[name] = Health(old.status, reason, old.since, old.cause, old.in_use)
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

    def reset(self, member: str, retrained: Any = False) -> Self:
        """Judge a member afresh, and call it again.

        `retrained` is True, or the new model's function, which takes the place of the old one.
        What is usual for the member is then learnt anew.
        """
        name, given = str(member), not isinstance(retrained, bool | np.bool_ | None)
        with self._gate.closed() if given or retrained else contextlib.nullcontext():
            if given and name in self.members_:
                self._call_with(name, self._checked(name, retrained))
            self.blend.reset(name, retrained=given or bool(retrained))
            k = self.members_.index(name)
            self._dispatcher.forget(k)
            if self._memory is not None and (given or retrained):
                self._memory.forget_member(k)
        return self

    def add(self, member: str, function: Any, cost: float | None = None) -> Self:
        """Call a new member too. It is watched and scored at once, and labels give it weight.

        `cost` is its price for a row, by default the dearest member's. It is asked about every row
        or, under a budget, about as many as a tenth of that pays for.
        """
        name = str(member)
        checked = self._checked(name, function)
        with self._gate.closed():
            self.blend.add(name, cost=cost)
            self.follow()
            self._call_with(name, checked)
        return self

    def follow(self) -> None:
        """Make room for the members that the live blend has gained."""
        model = self.blend.model
        for k in range(len(self.members_), len(model.members)):
            self._dispatcher.add_member(model.members[k], model.added[k - model.fitted])
            if self._memory is not None:
                self._memory.add_member()
        self.members_ = model.members

    def _checked(self, name: str, function: Any) -> Any:
        check_callable(name, function)
        return function

    def _call_with(self, name: str, function: Any) -> None:
        assert isinstance(self._caller, SideBySide)
        price = self._dispatcher.declared[self.members_.index(name)]
        self._caller.add(name, function, float(price))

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
        """Where a batch's replies are collected."""

        def meeting(rows: Mapping[str, Any], request: Request, found: dict[str, Outcome]) -> None:
            self._caller(rows, request, found)
            for name in found.keys() & self.blend.model.unseen:
                for _, output in found[name].pieces:
                    with contextlib.suppress(ValueError, TypeError):  # The sheet will report it.
                        sheet.schema = self.blend.meet({name: output}).schema

        model = self.blend.model
        sheet = Sheet(model.schema, meeting if model.unseen else self._caller, X, request)
        return sheet

    def _serve(
        self, X: Any, recorder: Recorder | None = None, request: Request | None = None
    ) -> Served:
        with self._gate:
            return self._run(self._sheet(X, request), recorder)

    def _answer(self, X: Any, request: Request | None = None) -> Answer:
        with self._gate:
            model, sheet = self.blend.model, self._sheet(X, request)
            # The bar follows who answered each row. The sheet's mask is filled in before use.
            in_use = None if model.bars is None else InUse(model, sheet.asked)
            served = self._run(sheet, in_use)
        used = None if in_use is None else in_use.mask()
        found = answer(model, served.output, used, served.raw, served.panel)
        if in_use is not None and self._dispatcher.budget is not None:
            budget = self._dispatcher.declared_budget()
            found.accepted[:] &= model.plans.accepts(budget, found.confidence)
        return Answer(**vars(found), asked=dict(zip(model.members, sheet.asked, strict=True)))

    def _run(self, sheet: Sheet, recorder: Recorder | None = None) -> Served:
        asked = self._dispatcher.ask(sheet, self.blend.state)
        self._require_answers(sheet)
        run, log, before = self.blend.run(sheet.panel(), recorder, asked.expected, asked.fair)
        if self._memory is not None:
            self._memory.add(sheet)
        raw = run.result()
        if asked.used is not None:
            run.output = self.blend.model.plans.calibrate(run.output, asked.used)
        everyone = dict(enumerate(before.health(len(self.members_))))
        return Served(sheet, run.panel, run.result(), raw, [(before.rows, everyone), *log])

    def _require_answers(self, sheet: Sheet) -> None:
        if self.blend.on_empty == "raise":
            sheet.require_answers(on_every_row=True)

    def _supply(self, sheet: Sheet, rows: np.ndarray) -> None:
        """Deal with labelled rows whose answers are not remembered."""
        if rows.any():
            self.skipped_labels += int(rows.sum())
            logger.warning("skipped %d labels of rows that are not remembered", rows.sum())

    def __getstate__(self) -> dict[str, Any]:
        return self._described() | {
            "blend": self.snapshot(),
            "budget": self._dispatcher.budget,
            "usage": {name: self._dispatcher.ledger.totals(name) for name in self.members_},
            "memory": self._memory and self._memory.contents(),
            "skipped_labels": self.skipped_labels,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = pickles.migrate(state)
        self._rebuild(state)
        self.skipped_labels = state["skipped_labels"]
        for name, figures in state["usage"].items():
            self._dispatcher.ledger.add(name, figures)
        if self._memory is not None:
            self._memory.restore(state["memory"])

    def _described(self) -> dict[str, Any]:
        """The members, and how they are called, for `_rebuild`."""
        assert isinstance(self._caller, SideBySide)
        max_spend = self._cap and (self._cap.limit, self._cap.period)
        members, timeout = self._caller.members, self._caller.timeout
        return {"members": members, "timeout": timeout, "max_spend": max_spend}

    def _rebuild(self, state: dict[str, Any]) -> None:
        blend = state["blend"]
        caller = SideBySide.of(blend, state["members"], state["timeout"], state["max_spend"])
        Service.__init__(self, blend, caller, state["budget"], cap=caller.cap)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.blend!r}>"
