"""Findings in words: for each row and member, and for each member."""

from typing import Any

import numpy as np

from consensa.forecast import frames
from consensa.forecast.findings import Fault, Findings
from consensa.forecast.layout import Layout
from consensa.forecast.model import Blended, Model
from consensa.health import STATUSES, Health

MOST_NAMED = 3  # series in a reason
NOTABLE_DISSENT = 0.03  # of the paths; in a large table every member dissents on a few
NO_ANSWER = "it gave no answer"
_REASONS = {
    Fault.NONE: "",
    Fault.DISSENT: "it is far from the others, but is kept since it may know more",
    Fault.FAR: "it is much further from the others than it has been",
    Fault.WILD: "it gave an extreme outlier",
    Fault.UNITS: "it seems to be in other units, at {factor:.3g} times the others",
    Fault.LATE: "it seems to be shifted one period late",
    Fault.EARLY: "it seems to be shifted one period early",
    Fault.OTHER_SERIES: "it seems to be joined to the wrong series",
    Fault.ZEROS: "it gave only zeros, where the others agree on more",
    Fault.REPAIRED: "it is in other units, at {factor:g} times the others",
}


def _health(fault: Fault, factor: float, acting: bool) -> Health:
    reason = _REASONS[fault].format(factor=factor)
    if fault is Fault.NONE:
        return Health()
    if fault is Fault.DISSENT or not acting:
        return Health("suspect", reason)
    return Health("repaired" if fault is Fault.REPAIRED else "excluded", reason)


def member_health(table: Layout, findings: Findings | None, model: Model) -> dict[str, Health]:
    """Each member's commonest fault, where it shows, and a row of the input that has it."""
    forecasts = table.forecasts
    healths = dict.fromkeys(forecasts.members, Health())
    if findings is None:
        return healths
    for member in np.flatnonzero(findings.fault.any(0)):
        faults = findings.fault[:, member]
        acted = faults > Fault.DISSENT
        if not acted.any() and np.count_nonzero(faults) < NOTABLE_DISSENT * len(faults):
            continue
        fault = Fault(int(np.bincount(faults[acted]).argmax())) if acted.any() else Fault.DISSENT
        paths = np.flatnonzero(acted if acted.any() else faults)
        factors = np.sort(findings.factor[faults == fault, member])
        health = _health(fault, factors[len(factors) // 2], model.options.self_correct != "warn")
        series = np.unique(forecasts.series[forecasts.path_starts[paths]])
        names = [forecasts.keys.spell(each) for each in series[:MOST_NAMED]]
        names += ["..."] if len(series) > MOST_NAMED else []
        where = f"on {len(series):,} of {len(forecasts.keys):,} series ({', '.join(names)})"
        since = int(table.example[np.isin(forecasts.path, paths)].min())
        healths[forecasts.members[member]] = Health(
            health.status, f"{health.reason}, {where}", since
        )
    return healths


def lines(table: Layout, blended: Blended, model: Model) -> Any:
    """A frame with a line for each row and member, in the input's order."""
    forecasts = table.forecasts
    members = len(forecasts.members)
    order = np.argsort(table.example)
    healths = [Health(), Health("excluded", NO_ANSWER)]
    which = np.zeros((len(forecasts.path_starts), members), np.intp)
    if blended.findings is not None:
        found = blended.findings.fault > Fault.NONE
        faults = blended.findings.fault[found].tolist()
        which[found] = len(healths) + np.arange(len(faults))
        acting = model.options.self_correct != "warn"
        for fault, factor in zip(faults, blended.findings.factor[found], strict=True):
            healths.append(_health(Fault(fault), factor, acting))
    health_of_line = np.where(np.isnan(forecasts.points), 1, which[forecasts.path])[order].ravel()
    statuses = np.array([STATUSES.index(health.status) for health in healths])

    frame = frames.gather(table.frame, table.key_columns, np.repeat(table.example[order], members))
    member = np.tile(np.arange(members), len(order))
    frame = frames.with_text(frame, "member", forecasts.members, member)
    figures = {"forecast": forecasts.points, "share": model.shares(blended)}
    frame = frames.with_arrays(frame, {name: x[order].ravel() for name, x in figures.items()})
    frame = frames.with_text(frame, "status", STATUSES, statuses[health_of_line])
    reasons = [each.reason for each in healths]
    return frames.with_text(frame, "reason", reasons, health_of_line).to_native()
