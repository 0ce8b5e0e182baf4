"""The record of a stream's monitor once a member was added or retrained. It holds no label."""

from typing import Any

from consensa.health import Health, Monitor
from consensa.health.window import Rows, join
from consensa.membership.probation import Candidate, Probation
from consensa.saving import health
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Array,
    Converted,
    Field,
    Optional,
    Record,
    Row,
    Scope,
    by_member,
    read_entry,
    require,
)

_ROWS = Record(
    Rows,
    outputs=("raw", Array("members", "classes", "rows", finite=False)),
    heard=("given", Array("members", "rows", dtype=bool)),
    numbers=("numbers", Array("rows", dtype=int)),
)
_RECENT = Converted(
    Optional(_ROWS),
    lambda parts: join(parts) if parts else None,
    lambda rows: () if rows is None else (rows,),
)
_HEALTH = Converted(
    Row(status=TEXT, reason=TEXT, since=Optional(WHOLE), cause=Optional(TEXT)),
    lambda each: (*each, each.cause),
    lambda fields: Health(*fields),
)
_CANDIDATES = by_member(
    Record(
        Candidate,
        shadow=("shadow", FLAG),
        added=("added", FLAG),
        punctual=("punctual", FLAG),
        health=("health", _HEALTH),
        window=("recent", _RECENT),
        last_check=("checked", WHOLE),
        asked=("asked", WHOLE),
        answers=("answers", WHOLE),
        wait=("wait", WHOLE),
        since_check=("tally", Row(asked=WHOLE, valid=WHOLE, invalid=WHOLE)),
        passed=("passed", WHOLE),
        labels=("labels", WHOLE),
        gain=("gain", REAL),
    )
)


class _Probation(Field):
    """Its monitor has a baseline of its own. The scope holds the monitor of a new stream."""

    def write(self, value: Probation) -> dict[str, Any]:
        return {
            "known_members": value.monitor.members,
            "baseline": health.BASELINE.write(value.monitor.baseline),
            "monitor": health.MONITOR.write(value.monitor),
            "candidates": _CANDIDATES.write(value.candidates),
        }

    def read(self, saved: Any, scope: Scope) -> Probation:
        new, known = scope["monitor"], read_entry(saved, "known_members", WHOLE, scope)
        candidates = read_entry(saved, "candidates", _CANDIDATES, scope)
        require(0 < known <= new.members, "the monitor does not fit")
        require(candidates.keys() >= set(range(known, new.members)), "a member is not watched")
        require(all(each.wait > 0 for each in candidates.values()), "a check is overdue")
        scope = scope | {"members": known}
        baseline = read_entry(saved, "baseline", health.BASELINE, scope)
        scope["monitor"] = Monitor(baseline, new.classes, new.trusted[:known])
        return Probation(read_entry(saved, "monitor", health.MONITOR, scope), candidates)


PROBATION = _Probation()
