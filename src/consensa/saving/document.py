"""The top of the file's schema: a model and, for a live blend, its state."""

from dataclasses import replace
from typing import Any, NamedTuple

from consensa.engine import Model, Options, State
from consensa.engine.crowd import CrowdModel
from consensa.engine.dense import DenseModel
from consensa.membership.probation import Probation
from consensa.methods.amended import Amended
from consensa.performance import watch
from consensa.saving import health, intervals, performance
from consensa.saving.classes import SELECTION
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Converted,
    Each,
    Field,
    Index,
    Optional,
    Record,
    Row,
    Scope,
    assign,
    by_member,
    read_entry,
    require,
)
from consensa.saving.methods import METHOD
from consensa.saving.plans import PLANS, read_spent
from consensa.saving.probation import PROBATION
from consensa.saving.schema import SCHEMA


class Saved(NamedTuple):
    model: Model
    state: State | None


class _Layout(NamedTuple):
    model: type[Model]
    baseline: Field
    monitor: Field


def _only(kind: type, field: Field) -> Field:
    """Nothing for a value of another type, such as a method object or a random generator."""
    return Converted(Optional(field), lambda v: v if isinstance(v, kind) else None, lambda v: v)


_MODES = {"on": True, "off": False, "warn": "warn"}
_MODE_NAMES = {mode: name for name, mode in _MODES.items()}
_LAYOUTS = {
    "dense": _Layout(DenseModel, Optional(health.BASELINE), Optional(health.MONITOR)),
    "crowd": _Layout(CrowdModel, health.CROWD_BASELINE, Optional(health.CROWD_MONITOR)),
}
OPTIONS = Record(
    Options,
    lambda attributes, scope: Options(**attributes | {"method": _asked(attributes, scope)}),
    method=("method", _only(str, TEXT)),
    self_correct=("self_correct", Converted(TEXT, _MODE_NAMES.get, _MODES.__getitem__)),
    trusted=("trusted", Optional(Converted(Each(TEXT), list, list))),
    loss=("loss", TEXT),
    quantile=("quantile", Optional(REAL)),
    on_empty=("on_empty", TEXT),
    random_state=("random_state", _only(int, WHOLE)),
)
_INTERVALS = Optional(intervals.FITTED)
_LEARNT_INTERVALS = Optional(intervals.LEARNT)
_RETIRED = by_member(WHOLE)
_ASKED = Row(threshold_for=_only(str, TEXT), max_error_rate=Optional(REAL))
_LABEL_WEIGHTS = Row(total=REAL, count=WHOLE)
# Fitted attributes that have the same name in the file, and may be absent.
_DECISIONS = {
    "reference": Optional(performance.REFERENCE),
    "threshold": Optional(REAL),
    "bars": Optional(performance.BARS),
}
# A file holds these only if members were added or retrained.
_CHANGES = Row(added_prices=Each(REAL), retrained=Each(Index("members")), unseen=Each(TEXT))


def _asked(attributes: dict[str, Any], scope: Scope) -> Any:
    """The method's name or, where the user gave an object, one like the fitted one."""
    if attributes["method"]:
        return attributes["method"]
    fitted = scope["method"].base_ if isinstance(scope["method"], Amended) else scope["method"]
    return Options(fitted).new_method()


def write(model: Model, state: State | None) -> dict[str, Any]:
    name, layout = next(pair for pair in _LAYOUTS.items() if type(model) is pair[1].model)
    document = {
        "layout": name,
        "fingerprint": model.fingerprint,
        "column_names_count": model.column_names_count,
        "schema": SCHEMA.write(model.schema),
        "options": OPTIONS.write(model.options),
        "method": METHOD.write(model.method),
        "baseline": layout.baseline.write(model.baseline),
        "intervals": _INTERVALS.write(model.intervals),
        "decisions": _ASKED.write((model.options.threshold, model.options.max_error_rate)),
        "plans": Optional(PLANS).write(model.plans),
    }
    document |= {name: field.write(getattr(model, name)) for name, field in _DECISIONS.items()}
    if model.added or model.retrained:
        document["changes"] = _CHANGES.write((model.added, model.retrained, model.unseen))
    if state is not None:
        probation = isinstance(state.monitor, Probation)
        document["state"] = {
            "rows": WHOLE.write(state.rows),
            "retired": _RETIRED.write(state.retired),
            "method": None if state.method is model.method else METHOD.write(state.method),
            "monitor": (PROBATION if probation else layout.monitor).write(state.monitor),
            "selection": Optional(SELECTION).write(state.selection),
            "watch": Optional(performance.WATCH).write(state.watch and watch.to_save(model, state)),
            "label_weights": _LABEL_WEIGHTS.write(state.label_weights),
            "spent": dict(state.spent),
            "intervals": _LEARNT_INTERVALS.write(
                None if state.intervals is model.intervals else state.intervals
            ),
        }
    return document


def read(document: dict[str, Any]) -> Saved:
    layout = _LAYOUTS[document["layout"]]
    schema = read_entry(document, "schema", SCHEMA, {})
    scope: Scope = {"members": len(schema.members), "classes": schema.width}
    method = read_entry(document, "method", METHOD, scope)
    options = read_entry(document, "options", OPTIONS, {"method": method})
    changes = read_entry(document, "changes", _CHANGES, scope) if "changes" in document else None
    added, retrained, unseen = changes or ((), (), ())
    of_fit = scope | {"members": len(schema.members) - len(added)}
    require(set(unseen) <= set(schema.members[of_fit["members"] :]), "an unseen member is unknown")
    require(all(price >= 0 for price in added), "a price is negative")
    decisions = {name: read_entry(document, name, own, of_fit) for name, own in _DECISIONS.items()}
    require(decisions["threshold"] is None or schema.width == 2, "a threshold needs two classes")
    metric, rate = read_entry(document, "decisions", _ASKED, scope)
    threshold = metric or decisions["threshold"]
    options = replace(options, key=schema.key, threshold=threshold, max_error_rate=rate)
    options.check(schema.task, labelled=True)
    baseline = read_entry(document, "baseline", layout.baseline, scope)
    require(baseline is not None or not options.self_correct, "the baseline is missing")
    fitted = read_entry(document, "intervals", _INTERVALS, scope | {"method": method})
    plans = read_entry(document, "plans", Optional(PLANS), of_fit)
    if plans is not None:
        costs = dict(zip(schema.members, plans.costs.tolist(), strict=False))
        options = replace(options, costs=costs)
    model = layout.model(schema, method, baseline, options, fitted, plans, **decisions)
    model.added, model.retrained, model.unseen = added, retrained, unseen
    model.column_names_count = read_entry(document, "column_names_count", FLAG, scope)
    assign(model, {"fingerprint": read_entry(document, "fingerprint", TEXT, scope)})
    if "state" not in document:
        return Saved(model, None)
    saved, state = document["state"], model.start()
    require((saved["monitor"] is None) == (state.monitor is None), "the monitor does not fit")
    scope |= {"monitor": state.monitor, "precision": method.precision}
    state.rows = read_entry(saved, "rows", WHOLE, scope)
    state.retired = read_entry(saved, "retired", _RETIRED, scope)
    state.method = read_entry(saved, "method", Optional(METHOD), scope) or method
    probation = "candidates" in (saved["monitor"] or ())
    state.monitor = read_entry(saved, "monitor", PROBATION if probation else layout.monitor, scope)
    state.selection = read_entry(saved, "selection", Optional(SELECTION), scope)
    state.intervals = read_entry(saved, "intervals", _LEARNT_INTERVALS, scope) or fitted
    state.label_weights = read_entry(saved, "label_weights", _LABEL_WEIGHTS, scope)
    state.spent = read_spent(saved.get("spent", {}))
    state.watch = read_entry(saved, "watch", Optional(performance.WATCH), scope)
    require(state.watch is None or state.watch.rows == state.rows, "the watch does not fit")
    return Saved(model, state)
