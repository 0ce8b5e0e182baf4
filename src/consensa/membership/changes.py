"""Members that come, or are retrained, while a blend is in service.

Each function returns a new model, with the fit's fingerprint, and changes the draft of a state.
The plans, the bars and the reference stay those of the fit, and know only its members.
"""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

from consensa.engine.model import Model
from consensa.engine.state import State
from consensa.errors import InputError
from consensa.health.crowd import CrowdBaseline
from consensa.membership import history, relearning
from consensa.membership.kinds import with_found
from consensa.membership.probation import Probation
from consensa.methods import Method
from consensa.methods.amended import Amended
from consensa.panel import Kind, check_size


def add(model: Model, state: State, name: str, cost: float | None) -> Model:
    if not name:
        raise InputError("a new member needs a name.")
    k, schema = len(model.members), model.schema.with_member(name)
    crowd = isinstance(model.baseline, CrowdBaseline)
    check_size(k + 1, crowd=crowd)

    def amended(method: Method) -> Method:
        return Amended.of(method, schema.width, model.options.objective).with_member()

    method, state.method = amended(model.method), amended(state.method)
    state.intervals = state.intervals and state.intervals.with_member(state.method)
    baseline = model.baseline
    if baseline is not None and not crowd:
        baseline = state.baseline = relearning.blank(baseline, k)
    changed = _changed(
        model,
        schema=schema,
        method=method,
        baseline=baseline,
        intervals=model.intervals and model.intervals.with_member(method),
        added=(*model.added, _price(model, name, cost)),
        unseen=(*model.unseen, name) if schema.classes is not None else (),
    )
    history.start_afresh(model, changed, state, k)
    return _watch_afresh(changed, state, k)


def retrain(model: Model, state: State, k: int) -> Model:
    state.reset(k)
    history.start_afresh(model, model, state, k)
    return _watch_afresh(_changed(model, retrained=tuple(sorted({*model.retrained, k}))), state, k)


def with_kinds(model: Model, kinds: dict[str, Kind]) -> Model:
    """With the kinds of output that unseen members have turned out to give."""
    kinds = {name: kind for name, kind in kinds.items() if name in model.unseen}
    unseen = tuple(name for name in model.unseen if name not in kinds)
    return _changed(model, schema=with_found(model.schema, kinds), unseen=unseen)


def note_weights(model: Model, state: State) -> None:
    """Tell the monitor what labels have just taught the method."""
    if isinstance(state.monitor, Probation):
        state.monitor.note_shadows(_shadows(model, state))


def unlearnt(state: State) -> list[int]:
    return state.monitor.unlearnt() if isinstance(state.monitor, Probation) else []


def _shadows(model: Model, state: State) -> list[int]:
    return [k for k in range(model.fitted, len(model.members)) if not state.method.weights_[k]]


def _watch_afresh(model: Model, state: State, k: int) -> Model:
    if isinstance(model.baseline, CrowdBaseline):
        state.baseline = relearning.average_in_crowd(model.baseline, k)
        if state.monitor is not None:
            state.monitor = relearning.afresh_in_crowd(state.monitor, state.baseline, k)
        return _changed(model, baseline=state.baseline)
    if state.monitor is not None:
        shadow, added = k in _shadows(model, state), k >= model.fitted
        state.monitor = Probation.begin(state.monitor, k, shadow, added)
    return model


def _price(model: Model, name: str, cost: float | None) -> float:
    """By default it is that of the dearest member, which errs towards keeping a cap."""
    if cost is None:
        return 0.0 if model.plans is None else float(model.plans.costs.max())
    if isinstance(cost, bool) or not (isinstance(cost, Real) and 0 <= cost < math.inf):
        raise InputError(f"the cost of {name!r} is {cost!r}; it must be 0 or more.", member=name)
    return float(cost)


def _changed(model: Model, **changes: Any) -> Model:
    changed = replace(model, **changes)
    vars(changed)["fingerprint"] = model.fingerprint
    return changed
