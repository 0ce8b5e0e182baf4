"""A blend in service: evidence and learning carried from one call to the next."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from consensa import membership, performance, saving
from consensa.engine import Model, State, announcing, selection
from consensa.engine.announcing import OnChange, OnStatus
from consensa.engine.dense_pass import prepare_for_gaps
from consensa.engine.intervals import BoundsRecorder
from consensa.engine.passes import REASONS, Pass
from consensa.engine.recorder import Recorder
from consensa.engine.state import snapshot
from consensa.engine.trace import Trace, Tracer
from consensa.engine.weighting import relative_weights
from consensa.errors import InputError
from consensa.health import Health, Log
from consensa.methods import Method
from consensa.panel.indexes import check_indexes
from consensa.panel.inputs import read_weights
from consensa.performance import Answer, estimates, watch
from consensa.saving import document, pickles

logger = announcing.logger
_PICKLED = "on_change", "on_status", "on_empty", "_left_out"  # beside the saved format


class Live:
    """Predicts as its blend does, and remembers what it has seen of each member.

    Results do not depend on how rows are cut into batches. Threads may share one: calls take turns,
    and a call that fails changes nothing. `on_change(name, health)` is called after the call in
    which a member's status changed, and `on_status(health)` likewise for the blend's own.
    """

    def __init__(
        self,
        model: Model,
        on_change: OnChange | None = None,
        state: State | None = None,
        on_status: OnStatus | None = None,
    ) -> None:
        self.model = model
        self.on_change = on_change
        self.on_status = on_status
        self.on_empty = model.options.on_empty
        self.state = model.start() if state is None else state
        if self.state.watch is None:
            self.state.watch = watch.Watch(self.state.rows)
        self._left_out: Any = 0
        self._lock = threading.Lock()

    @property
    def members_(self) -> tuple[str, ...]:
        """The members' names."""
        return self.model.members

    @property
    def classes_(self) -> np.ndarray | None:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.model.named_classes

    @property
    def method_(self) -> Method:
        """The method as it stands, with what it has learnt."""
        return self.state.method

    @property
    def rows(self) -> int:
        """How many rows have been predicted."""
        return self.state.rows

    @property
    def retired(self) -> set[str]:
        """The members that `retire` took out of use."""
        return {self.members_[k] for k in self.state.retired}

    def predict(self, predictions: Any) -> np.ndarray:
        """Each row's class or number. The rows count as new evidence about the members."""
        run = self.run(predictions)[0]
        return (
            run.result() if run.panel.classes is None else self.model.labels(run.output, run.panel)
        )

    def answer(self, predictions: Any) -> Answer:
        """Each row's `prediction` and `confidence`, and whether it is `accepted`."""
        in_use = performance.InUse(self.model) if self.model.bars else None
        run = self.run(predictions, in_use)[0]
        used = in_use.mask() if in_use else None
        return performance.answer(self.model, run.result(), used, panel=run.panel)

    def predict_proba(self, predictions: Any) -> np.ndarray:
        """Probabilities, (rows, classes). The rows count as new evidence about the members."""
        if self.classes_ is None:
            raise AttributeError("only a blend of classes has probabilities; call predict.")
        return self.run(predictions)[0].output

    def predict_interval(self, predictions: Any, level: float = 90) -> np.ndarray:
        """Lower and upper bounds, (rows, 2), that hold `level` percent of true values."""
        return self.predict_with_intervals(predictions, [level])[1][0]

    def predict_with_intervals(
        self, predictions: Any, levels: Sequence[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and their bounds, (levels, rows, 2), counting the rows once."""
        recorder = BoundsRecorder(self.state.intervals, levels)
        return self.run(predictions, recorder)[0].result(), recorder.bounds()

    def explain(self, predictions: Any) -> Any:
        """Predict, and return a line for each row and member: share, status and reason."""
        return self.trace(predictions).frame(predictions)

    def trace(self, predictions: Any) -> Trace:
        """Predict, and return the predictions and their explanation as arrays."""
        tracer = Tracer()
        run, log, before = self.run(self.meet(predictions).read_to_explain(predictions), tracer)
        return tracer.trace(run.panel.members, run.result(), [self._everyone(before), *log])

    def meet(self, predictions: Any) -> Model:
        """The model, once it knows what kind of output any added member gives here."""
        model = self.model
        kinds = model.unseen and membership.kinds_in(model.schema, predictions, model.unseen)
        if kinds:
            with self._lock:
                model = self.model = membership.with_kinds(self.model, kinds)
        return model

    def run(
        self,
        predictions: Any,
        recorder: Recorder | None = None,
        asked: np.ndarray | None = None,
        fair: np.ndarray | None = None,
    ) -> tuple[Pass, Log, State]:
        """Advance over the rows. Returns the pass, the changes of health and the state before.

        Where `asked`, (members, rows), is False, it is not held against a member that it is silent.
        `fair` marks the rows on which members were asked whatever the others had said.
        """
        model = self.meet(predictions) if self.model.unseen else self.model
        panel = model.schema.read(predictions)
        log: Log = []
        with self._lock:
            if self.model is not model:  # Another thread has added a member meanwhile.
                panel = self.model.schema.read(panel)
            before = self.state
            state = before.draft()
            run = state.predict(panel, self.on_empty, recorder, log, asked, fair)
            state.rows += panel.length
            selection.note_served(state, panel, run.output)
            changes = watch.serve(self.model, state, panel, run.output, self.on_status is not None)
            self.state = state
            if run.left_out is not None:
                self._left_out = self._left_out + run.left_out
        if log or changes or before.watch.shifted is not state.watch.shifted:
            self._announce(before, state, log, changes)
        return run, log, before

    def learn(
        self,
        predictions: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        asked: np.ndarray | None = None,
    ) -> "Live":
        """Take labels for rows that were predicted earlier. Missing labels are skipped.

        Where only some rows get a label, `sample_weight` is how many rows each stands for.
        Only the ratios of a stream's weights matter.
        Without it, labels that come mostly for one class do not move the base rate. `asked` is as
        in `run`.
        """
        check_indexes(predictions, y=y, sample_weight=sample_weight)
        model = self.meet(predictions)
        panel, target = model.schema.read_labelled(predictions, y)
        weight = read_weights(sample_weight, len(panel))

        def change(state: State) -> list[watch.Watch]:
            before, relative = self.state, relative_weights(state, target, weight)
            rows = panel if self.model is model else self.model.schema.read(panel)  # as in `run`
            learnt = selection.learn(state, rows, target, relative, asked)
            membership.note_weights(self.model, state)
            return watch.learn(self.model, before, state, rows, target, learnt)

        return self._change(change)

    def status(self) -> Health:
        """The blend's own health. It is "shifted" while its outputs are far from those at fitting
        or most members are in dispute, and "degraded" while labels show that it does worse."""
        return watch.status(self.state)

    def performance(self, metric: str | None = None) -> Any:
        """A Polars frame like that of the blend's `performance`, over the last 1,000 rows and the
        last 1,000 labels."""
        model, state = self._now()
        found = estimates.find_metric(model, metric)
        return estimates.table(model, found, watch.losses(model, state, found))

    def health(self) -> dict[str, Health]:
        """Each member's `Health`, by name."""
        model, state = self._now()
        return dict(zip(model.members, state.health(len(model.members)), strict=True))

    def left_out(self) -> dict[str, dict[str, int]]:
        """For each member, how many of its values were "missing", "invalid" or "set_aside" by
        self-correction, in the rows predicted since `live()` or `load`."""
        with self._lock:
            members = self.members_
            counts = np.broadcast_to(self._left_out, (len(REASONS), len(members)))
        return {
            name: dict(zip(REASONS, own, strict=True))
            for name, own in zip(members, counts.T.tolist(), strict=True)
        }

    def retire(self, member: str) -> "Live":
        """Stop using a member, until it is `reset`."""
        k = self._find(member)

        def change(state: State) -> None:
            if len(state.retired.keys() | {k}) == len(self.members_):
                raise InputError(f"member {member!r} is the last one in use; reset another first.")
            state.retire(k)

        return self._change(change)

    def reset(self, member: str, retrained: bool = False) -> "Live":
        """Judge a member afresh: drop its evidence and repair, and let labels reweigh it.

        If it was `retrained`, what is usual for it is learnt anew from the next rows.
        """
        k = self._find(member)
        if not isinstance(retrained, bool | np.bool_):
            raise InputError(f"retrained is {retrained!r}; it must be True or False.")

        def renew(state: State) -> None:
            self.model = membership.retrain(self.model, state, k)

        return self._change(renew if retrained else lambda state: state.reset(k))

    def add(self, member: str, cost: float | None = None) -> "Live":
        """Take a new member. It is watched and scored at once, and earns its weight from labels.

        `cost` is its price for a row when a service calls it, by default the dearest member's.
        """

        def change(state: State) -> None:
            self.model = membership.add(self.model, state, str(member), cost)
            if np.ndim(self._left_out):
                self._left_out = np.pad(self._left_out, [(0, 0), (0, 1)])

        return self._change(change)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend and its state; `consensa.load` resumes exactly."""
        model, state = self._now()
        saving.write(path, model.with_on_empty(self.on_empty), state)

    def copy(self) -> "Live":
        """An independent stream that starts from this one's state."""
        with self._lock:
            twin = snapshot(self)
        twin._lock = threading.Lock()
        return twin

    def adopt(self, other: "Live") -> None:
        """Go on from where a copy of this stream has got to."""
        with self._lock:
            self.model, self.state, self._left_out = other.model, other.state, other._left_out

    def _now(self) -> tuple[Model, State]:
        """A model and a state that have the same members."""
        with self._lock:
            return self.model, self.state

    def _change(self, change: Callable[[State], list[watch.Watch] | None]) -> "Live":
        with self._lock:
            before = self.state
            state = before.draft()
            changes = change(state)
            self.state = state
        self._announce(before, state, [self._everyone(state)], changes or [])
        return self

    def _find(self, member: str) -> int:
        if str(member) not in self.members_:
            raise InputError(
                f"member {member!r} is unknown; there are {list(self.members_)}.",
                member=str(member),
            )
        return self.members_.index(str(member))

    def _everyone(self, state: State) -> tuple[int, dict[int, Health]]:
        return state.rows, dict(enumerate(state.health(len(state.method.weights_))))

    def _announce(
        self, before: State, after: State, log: Log, watches: Sequence[watch.Watch]
    ) -> None:
        announcing.of_members(self.members_, before, log, self.on_change)
        passed = [watch.status(after, each) for each in watches]
        announcing.of_blend([watch.status(before), *passed, watch.status(after)], self.on_status)

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: vars(self)[name] for name in _PICKLED}
        kept["key"] = self.model.options.key  # A function is not in the saved format.
        return pickles.pack(kept, document.write(*self._now()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        saved = pickles.unpack(state)
        assert saved is not None
        Live.__init__(self, saved[0], state=saved[1])
        vars(self).update({name: state[name] for name in _PICKLED if name in state})
        prepare_for_gaps()

    def __repr__(self) -> str:
        ill = {
            name: each.status for name, each in self.health().items() if each.status != "healthy"
        }
        size = f"{len(self.members_)} members, {self.rows:,} rows"
        status = self.status().status
        if status != "healthy":
            return f"<Live {self.method_.name} blend, {status}: {size}, {ill or 'none unwell'}>"
        return f"<Live {self.method_.name} blend: {size}, {ill or 'all healthy'}>"
