"""Findings in words: for each row and member, and for each member."""

from typing import Any

import numpy as np

from consensa.forecast import frames
from consensa.forecast.findings import Fault, Findings
from consensa.forecast.layout import Layout
from consensa.forecast.model import Blended, Model
from consensa.health import STATUSES, Health

MOST_NAMED = 3  # A reason names no more series, to stay on one line.
NOTABLE_DISSENT = 0.03  # In a large table, every member dissents on a smaller share of the paths.
_REASONS = {
    Fault.UNCHECKED: "it is the only answer, and is {factor:.3g} times its series' usual level",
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
_CAUSES = {Fault.UNCHECKED: "invalid", Fault.ZEROS: "stuck", Fault.REPAIRED: "transformed"}


def _health(fault: Fault, factor: float, acting: bool) -> Health:
    status = "repaired" if fault is Fault.REPAIRED else "excluded"
    status = status if acting and fault > Fault.DISSENT else "suspect"
    return Health(
        status, _REASONS[fault].format(factor=factor), cause=_CAUSES.get(fault, "disagrees")
    )


def member_health(table: Layout, findings: Findings | None, model: Model) -> dict[str, Health]:
    """Each member's commonest fault, where it shows, and a row of the input that has it."""
    forecasts = table.forecasts
    healths = dict.fromkeys(forecasts.members, Health())
    if findings is None:
        return healths
    for member in np.flatnonzero(findings.fault.any(0)):
        faults = findings.fault[:, member]
        acted, unchecked = faults > Fault.DISSENT, faults == Fault.UNCHECKED
        if acted.any():
            fault, paths = Fault(int(np.bincount(faults[acted]).argmax())), np.flatnonzero(acted)
        elif unchecked.any():
            fault, paths = Fault.UNCHECKED, np.flatnonzero(unchecked)
        elif np.count_nonzero(faults) >= NOTABLE_DISSENT * len(faults):
            fault, paths = Fault.DISSENT, np.flatnonzero(faults)
        else:
            continue
        factors = np.sort(findings.factor[faults == fault, member])
        health = _health(fault, factors[len(factors) // 2], model.options.self_correct != "warn")
        series = np.unique(forecasts.series[forecasts.path_starts[paths]])
        names = [forecasts.keys.spell(each) for each in series[:MOST_NAMED]]
        names += ["..."] if len(series) > MOST_NAMED else []
        where = f"on {len(series):,} of {len(forecasts.keys):,} series ({', '.join(names)})"
        since = int(table.example[np.isin(forecasts.path, paths)].min())
        in_use = health.in_use or len(paths) < len(faults)
        reason = f"{health.reason}, {where}"
        healths[forecasts.members[member]] = Health(
            health.status, reason, since, health.cause, in_use
        )
    return healths


def lines(table: Layout, blended: Blended, model: Model) -> Any:
    """A frame with a line for each row and member, in the input's order."""
    forecasts = table.forecasts
    members = len(forecasts.members)
    order = np.argsort(table.example)
    healths = [Health(), Health("excluded", "it gave no answer")]
    which = np.isnan(forecasts.points).astype(np.intp)
    if blended.findings is not None:
        fault = blended.findings.of_rows(forecasts)
        found = (fault != Fault.NONE) & (which == 0)
        pairs = np.column_stack([fault[found], blended.findings.factor[forecasts.path][found]])
        distinct, places = np.unique(np.nan_to_num(pairs), axis=0, return_inverse=True)
        which[found] = len(healths) + places.ravel()
        acting = model.options.self_correct != "warn"
        healths += [_health(Fault(int(kind)), factor, acting) for kind, factor in distinct]
    health_of_line = which[order].ravel()
    statuses = np.array([STATUSES.index(health.status) for health in healths])

    frame = frames.gather(table.frame, table.key_columns, np.repeat(table.example[order], members))
    member = np.tile(np.arange(members), len(order))
    frame = frames.with_text(frame, "member", forecasts.members, member)
    figures = {"forecast": forecasts.points, "share": model.shares(blended, stacked=True)}
    frame = frames.with_arrays(frame, {name: x[order].ravel() for name, x in figures.items()})
    frame = frames.with_text(frame, "status", STATUSES, statuses[health_of_line])
    reasons = [each.reason for each in healths]
    return frames.with_text(frame, "reason", reasons, health_of_line).to_native()
