"""The records of self-correction: what is normal, and a stream's evidence. None holds a label."""

from typing import Any

import numpy as np

from consensa.health import Baseline, Monitor, crowd, labels
from consensa.health.baseline import Truth
from consensa.health.crowd import CrowdBaseline, CrowdMonitor
from consensa.health.hypotheses import Mixture
from consensa.health.incidents import Incident, Verdict
from consensa.health.labels import Audit
from consensa.health.outliers import Limits
from consensa.health.repair import Repair
from consensa.health.schedule import Schedule
from consensa.health.units import Units
from consensa.health.window import Rows
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Array,
    Converted,
    Each,
    Optional,
    Plain,
    Record,
    Row,
    Scope,
    Size,
    assign,
    require,
)
from consensa.saving.shared import BY_MEMBER


def _lines(scope: Scope) -> int:
    """One for each member, and one for the panel as a whole."""
    return scope["members"] + 1


def _units(members: Size) -> Record:
    return Record(
        Units,
        centre=("centre", Array(members)),
        scale=("scale", Array(members)),
        stretch=("stretch", REAL),
        shift=("shift", REAL),
    )


def _limits(members: Size) -> Record:
    return Record(Limits, stray=("stray", Array(members)), low=("low", REAL), high=("high", REAL))


def _monitor(attributes: dict[str, Any], scope: Scope) -> Monitor:
    """The scope holds the monitor of a new stream."""
    require(set(attributes["incidents"]) <= set(range(_lines(scope))), "a member is unknown")
    mixture = attributes["mixture"]
    require(mixture is None or (mixture.chances > 0).all(), "a hypothesis has no probability")
    rows = attributes.pop("recent_rows")
    if scope["classes"] > 1:
        rows = rows._replace(raw=rows.raw.astype(scope["precision"]))
    monitor = assign(
        scope["monitor"], attributes | {"recent": (rows,) if len(rows.numbers) else ()}
    )
    monitor.file({})
    return monitor


_TRUTH = Record(
    Truth, errors=("errors", BY_MEMBER), covariances=("covariances", BY_MEMBER), far=("far", REAL)
)
BASELINE = Record(
    Baseline,
    units=("units", _units("members")),
    limits=("limits", _limits("members")),
    outputs=("values", Array("members", "classes", "rows", dtype=np.float32)),
    answered=("answered", Array("members", "rows", dtype=bool)),
    absence=("absence", BY_MEMBER),
    label_statistics=("truth", _TRUTH),
    thresholds=("thresholds", Array(2, _lines)),
)
_REPAIR = Record(
    Repair,
    order=("order", Array("classes", dtype=int, below="classes")),
    scale=("scale", Array("classes")),
    offset=("offset", Array("classes")),
    reason=("reason", TEXT),
)
_INCIDENT = Record(
    Incident,
    verdict=("verdict", Plain(Verdict)),
    since=("since", WHOLE),
    cause=("cause", Optional(TEXT)),
    reason=("reason", TEXT),
    peer=("peer", FLAG),
    repair=("repair", Optional(_REPAIR)),
    allowance=("allowance", Optional(WHOLE)),
    abrupt=("abrupt", FLAG),
)
_MIXTURE = Record(
    Mixture,
    sound=("sound", Array("hypotheses", "members", dtype=bool)),
    probabilities=("chances", Array("hypotheses")),
)
_SCHEDULE = Record(
    Schedule,
    latest_change=("changed", WHOLE),
    next_review=("due", WHOLE),
    first_allowed=("allowed", WHOLE),
)
_AUDIT = Record(
    Audit,
    sums=("sums", Array(labels.SUMS, "members")),
    stride=("stride", Array(labels.SUMS, "members")),
    rows=("rows", WHOLE),
    until=("until", WHOLE),
    outdated=("outdated", FLAG),
)
_WINDOW = Record(
    Rows,
    outputs=("raw", Array("members", "classes", "rows", finite=False)),
    given=("given", Array("members", "rows", dtype=bool)),
    numbers=("numbers", Array("rows", dtype=np.int64)),
)
MONITOR = Record(
    Monitor,
    _monitor,
    rows=("rows", WHOLE),
    evidence=("state", Array(3, _lines, dtype=np.float32)),
    window=("recent_rows", _WINDOW),
    hypotheses=("mixture", Optional(_MIXTURE)),
    schedule=("schedule", _SCHEDULE),
    audit=("audit", _AUDIT),
    incidents=("incidents", Converted(Each(Row(member=WHOLE, value=_INCIDENT)), dict.items, dict)),
)
CROWD_BASELINE = Record(
    CrowdBaseline,
    units=("units", _units(1)),
    limits=("limits", _limits(1)),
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
