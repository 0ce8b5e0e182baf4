"""The records of the public methods."""

from collections.abc import Callable
from typing import Any

import numpy as np

from consensa import methods
from consensa.methods.amended import Amended
from consensa.methods.choice import Choice
from consensa.methods.confidence import KNOTS
from consensa.methods.rule import WeightedRule
from consensa.methods.solvers import newcomer
from consensa.saving import candidates, classes, numbers
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Array,
    Converted,
    Each,
    Field,
    OneOf,
    Optional,
    Record,
    Row,
    Scope,
    assign,
    read_entry,
    require,
)
from consensa.saving.shared import BY_MEMBER, QUADRATIC, build_quadratic

CHOICE = Record(
    Choice, chosen=("chosen", TEXT), plain_rule=("plain_rule", TEXT), gain=("gain", Optional(REAL))
)
_DELEGATE = {
    "model": ("model_", OneOf(**numbers.MODELS, **classes.MODELS)),
    "choice": ("choice_", Optional(CHOICE)),
}
_SELECTION = {
    "weights": ("weights_", BY_MEMBER),
    "error_products": ("gram_", Array("members", "members")),
    "recent_error_products": ("recent_", Array("members", "members")),
    "rows": ("seen_", REAL),
    "mean_weights": ("mean_weights_", Array(2)),
    "loss": ("loss_", numbers.LOSS),
}


def _plain(kind: type, **fields: Any) -> Record:
    return Record(kind, lambda attributes, scope: assign(kind(), attributes), **fields)


def _rule(kind: Callable[[], methods.Method], **fields: Any) -> Record:
    def build(attributes: dict[str, Any], scope: Scope) -> methods.Method:
        weights = np.full(scope["members"], 1 / scope["members"])
        return assign(kind(), attributes | {"weights_": weights})

    assert isinstance(kind, type)
    return Record(kind, build, **fields)


def _weighted(kind: type[WeightedRule]) -> Record:
    def build(attributes: dict[str, Any], scope: Scope) -> methods.Method:
        given = attributes["given_"]
        require((given >= 0).all() and given.any(), "the weights are negative, or all zero")
        return kind(weights=attributes["weights"]).weigh(given)

    pairs = Each(Row(member=Optional(TEXT), weight=REAL))
    parameter = Optional(Converted(pairs, _to_pairs, _from_pairs))
    return Record(kind, build, parameter=("weights", parameter), weights=("given_", BY_MEMBER))


def _to_pairs(weights: Any) -> Any:
    return weights.items() if hasattr(weights, "keys") else [(None, each) for each in weights]


def _from_pairs(pairs: Any) -> Any:
    return dict(pairs) if any(name for name, _ in pairs) else [weight for _, weight in pairs]


def _confidence(attributes: dict[str, Any], scope: Scope) -> Any:
    method = methods.Confidence()
    method.lay_out(scope["members"])
    return build_quadratic(method, attributes)


def _knots(scope: Scope) -> int:
    return scope["members"] * len(KNOTS)


_FITTED = OneOf(
    auto=_plain(methods.Auto, **_DELEGATE),
    consensus=_plain(methods.Consensus, safeguards=("safeguards", FLAG), **_DELEGATE),
    confidence=Record(
        methods.Confidence,
        _confidence,
        solver=("solver", TEXT),
        epochs=("epochs", WHOLE),
        batch_size=("batch_size", WHOLE),
        learning_rate=("learning_rate", REAL),
        **QUADRATIC,
        gate_hessian=("gram_", Array(_knots, _knots)),
        typical_confidences=("typical_", Array("members", "ranks", dtype=np.float32, finite=False)),
        loss_curve=("loss_curve_", Array("passes")),
    ),
    greedy=_plain(
        methods.Greedy,
        rounds=("rounds", WHOLE),
        metric=("metric", Optional(TEXT)),
        anchor=("anchor_", BY_MEMBER),
        **_SELECTION,
    ),
    best=_plain(methods.Best, **_SELECTION),
    mean=_weighted(methods.Mean),
    median=_rule(methods.Median),
    trimmed=_rule(methods.Trimmed, share=("share", REAL)),
    vote=_weighted(methods.Vote),
    **candidates.records(Optional(CHOICE)),
)


class _Base(Field):
    """The method inside an amended one, which has as many members as it was fitted with."""

    def write(self, value: Any) -> Any:
        return {"members": len(value.weights_), "method": _FITTED.write(value)}

    def read(self, saved: Any, scope: Scope) -> Any:
        members = read_entry(saved, "members", WHOLE, scope)
        require(scope.setdefault("fitted_members", members) == members, "the members differ")
        return read_entry(saved, "method", _FITTED, scope | {"members": members})


def _amended(attributes: dict[str, Any], scope: Scope) -> Amended:
    members = len(attributes["base_"].weights_) + len(attributes["newcomers_"])
    require(members == scope["members"], "the members differ")
    return assign(Amended(), attributes | {"classes_": scope["classes"]}).derive()


def _stacked(scope: Scope) -> int:
    return newcomer.coefficients(scope["classes"])


_NEWCOMER = numbers.named(
    newcomer.Newcomer,
    coef=Array(_stacked),
    information=Array(_stacked, _stacked),
    gradient=Array(_stacked),
    log_errors=Array(2),
    typical_error=REAL,
    stride_gain=REAL,
    gain=REAL,
    gain_variance=REAL,
    earned=FLAG,
)
METHOD = OneOf(
    **_FITTED.records,
    amended=Record(
        Amended,
        _amended,
        base=("base_", _Base()),
        earlier=("earlier_", _Base()),
        newcomers=("newcomers_", Each(_NEWCOMER)),
        loss=("loss_", numbers.LOSS),
        labelled=("labelled_", WHOLE),
    ),
)
