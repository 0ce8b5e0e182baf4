"""The records of the public methods."""

from collections.abc import Callable
from typing import Any

import numpy as np

from consensa import methods
from consensa.methods.choice import Choice
from consensa.methods.confidence import KNOTS
from consensa.saving import classes, numbers
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Array,
    OneOf,
    Optional,
    Record,
    Scope,
    assign,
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


def _confidence(attributes: dict[str, Any], scope: Scope) -> Any:
    method = methods.Confidence()
    method.lay_out(scope["members"])
    return build_quadratic(method, attributes)


def _knots(scope: Scope) -> int:
    return scope["members"] * len(KNOTS)


METHOD = OneOf(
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
        methods.Greedy, rounds=("rounds", WHOLE), anchor=("anchor_", BY_MEMBER), **_SELECTION
    ),
    best=_plain(methods.Best, **_SELECTION),
    mean=_rule(methods.Mean),
    median=_rule(methods.Median),
    trimmed=_rule(methods.Trimmed, share=("share", REAL)),
    vote=_rule(methods.Vote),
)
