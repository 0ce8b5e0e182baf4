"""The records of what was usual for a blend, of its bars, and of its watch. None holds a label."""

from typing import Any

import numpy as np

from consensa.health import Health
from consensa.performance import harm, shift
from consensa.performance.decisions import Bars
from consensa.performance.estimates import Losses
from consensa.performance.reference import Reference
from consensa.performance.watch import LABEL_BLOCKS, Watch
from consensa.saving.fields import (
    REAL,
    TEXT,
    WHOLE,
    Array,
    Converted,
    Each,
    Optional,
    Record,
    Row,
    Scope,
    assign,
    require,
)


def _shares(scope: Scope) -> int:
    return shift.QUANTILES + scope["classes"]


def _lines(scope: Scope) -> int:
    return 1 + scope["members"]


def _reference(attributes: dict[str, Any], scope: Scope) -> Reference:
    return assign(object.__new__(Reference), attributes | {"known": attributes["all_figures"]})


def _bars(attributes: dict[str, Any], scope: Scope) -> Bars:
    require(len(attributes["table"]) == 2 ** len(attributes["leading"]), "a subset has no bar")
    return Bars(**attributes)


_OUTPUTS = Record(
    shift.Outputs,
    edges=("edges", Array(shift.QUANTILES)),
    least=("least", Array(_shares)),
    most=("most", Array(_shares)),
    correlation_time=("time", REAL),
    rows=("rows", REAL),
)
_ERRORS = Record(
    harm.Errors,
    means=("means", Array(len(harm.CAUSES))),
    variances=("variances", Array(len(harm.CAUSES))),
    correlation_time=("time", REAL),
    rows=("rows", REAL),
)
_FIGURES = Each(Row(metric=TEXT, loss_and_bias=Array(2, _lines, finite=False)))
REFERENCE = Record(
    Reference,
    _reference,
    outputs=("outputs", _OUTPUTS),
    errors=("errors", Optional(_ERRORS)),
    figures=("all_figures", Converted(_FIGURES, dict.items, dict)),
)
BARS = Record(
    Bars,
    _bars,
    leading=("leading", Array("leading", dtype=int, below="members")),
    counts=("counts", Array("counts", dtype=int)),
    table=("table", Array("subsets", "counts", finite=False)),
    answered=("answered", REAL),
    error=("error", REAL),
    curve=("curve", Array(2, "points")),
)
_STATUS = Record(
    Health,
    status=("status", TEXT),
    reason=("reason", TEXT),
    since=("since", Optional(WHOLE)),
    cause=("cause", Optional(TEXT)),
)
_LOSSES = Converted(Array(len(Losses._fields), _lines, finite=False), np.array, Losses._make)
WATCH = Record(
    Watch,
    rows=("rows", WHOLE),
    counts=("counts", Optional(Array(1 + shift.BLOCKS, _shares, dtype=np.int64))),
    shifted=("shifted", _STATUS),
    labels=("labels", WHOLE),
    sums=("sums", Optional(Array(1 + LABEL_BLOCKS, harm.SUMS))),
    degraded=("degraded", _STATUS),
    moved=("moved", Optional(Array(_shares))),
    losses=("earlier", Optional(_LOSSES)),
)
