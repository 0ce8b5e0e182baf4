"""The records of self-correction: what is normal, and a stream's evidence."""

from typing import Any

import numpy as np

from consensa.health import Baseline, Monitor, audit, crowd, layout
from consensa.health.audit import Audit
from consensa.health.cases import Case
from consensa.health.crowd import CrowdBaseline, CrowdMonitor
from consensa.health.evidence import Storm
from consensa.health.repair import Repair
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Array,
    Each,
    Optional,
    Record,
    Row,
    Scope,
    assign,
    by_member,
)
from consensa.saving.shared import BY_MEMBER

_FILTER = Array("members", layout.STATE, finite=False)


def _monitor(attributes: dict[str, Any], scope: Scope) -> Monitor:
    """The scope holds the monitor of a new stream."""
    window = attributes.pop("saved_window")
    if scope["classes"] > 1:
        window = tuple((raw.astype(scope["precision"]), answered) for raw, answered in window)
    monitor = assign(scope["monitor"], attributes | {"recent": window})
    monitor.file({})
    return monitor


BASELINE = Record(
    Baseline,
    units=("units", Array("members", layout.UNITS)),
    outputs=("z", Array("members", "classes", "rows", dtype=np.float32)),
    answered=("answered", Array("members", "rows", dtype=bool)),
    target=("target", Array("rows", finite=False)),
    absence=("absence", BY_MEMBER),
    distances=("distances", Array("members", "members")),
    patience=("patience", Array("members", dtype=int)),
    largest_spread=("storm", REAL),
)
_REPAIR = Record(
    Repair,
    order=("order", Array("classes", dtype=int, below="classes")),
    scale=("scale", Array("classes")),
    offset=("offset", REAL),
    reason=("reason", TEXT),
)
_INCIDENT = Record(
    Case,
    stage=("stage", TEXT),
    since=("since", WHOLE),
    reason=("reason", TEXT),
    due=("due", WHOLE),
    repair=("repair", Optional(_REPAIR)),
    repaired_since=("repaired_since", WHOLE),
)
_AUDIT = Record(
    Audit,
    sums=("sums", Array(len(audit.FADES), 4, "members")),
    mean_label=("truths", Array("classes")),
    rows=("rows", WHOLE),
)
_STORM = Record(Storm, since=("since", WHOLE), due=("due", WHOLE), split=("split", FLAG))
_WINDOW = Row(
    outputs=Array("members", "classes", "rows", finite=False),
    answered=Array("members", "rows", dtype=bool),
)
MONITOR = Record(
    Monitor,
    _monitor,
    rows=("rows", WHOLE),
    filter=("state", _FILTER),
    labelled_filter=("late", _FILTER),
    labels_outdated=("outdated", FLAG),
    sorted_until=("sorted_until", WHOLE),
    window=("saved_window", Each(_WINDOW)),
    audit=("audit", _AUDIT),
    storm=("storm", Optional(_STORM)),
    incidents=("cases", by_member(_INCIDENT)),
)
CROWD_BASELINE = Record(
    CrowdBaseline,
    lambda attributes, scope: CrowdBaseline(width=scope["classes"], **attributes),
    units=("units", Array(1, layout.UNITS)),
    peer_weights=("voices", BY_MEMBER),
    usual_distance=("usual", REAL),
    edges=("edges", Array(len(crowd.QUANTILES))),
    likelihood_ratios=("ratios", Array("members", len(crowd.QUANTILES) + 1, 2, dtype=np.float32)),
)
CROWD_MONITOR = Record(
    CrowdMonitor,
    lambda attributes, scope: assign(scope["monitor"], attributes),
    rows=("rows", WHOLE),
    filter=("state", Array("members", crowd.STATE)),
    hardship=("hardship", REAL),
)
