"""The page for people. Its lines are plain SVG, so that drawing them holds up no prediction."""

import time
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from consensa.report import words
from consensa.report.page import about, templates
from consensa.server import replies
from consensa.server.replies import Stream

REFRESH_SECONDS = 3
# A crowd's page would otherwise be huge. Members that are unwell come first.
MOST_LINES = 100
SHOWN_INCIDENTS = 12
# A chart reaches to at least this multiple of the loss at fitting, so that noise looks like noise.
LEAST_HEADROOM = 2
# A loss fills at most this much of its box, so that the status shows above it.
TALLEST = 72
HEADERS = {
    "Refresh": str(REFRESH_SECONDS),
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # The page holds the rest of its policy.
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Timeline:
    """In a box of 100 by 100, with the loss upwards from the bottom."""

    bands: list[tuple[float, float, str]]  # the start, width and status of each spell of trouble
    outline: str  # an SVG path of the estimated loss
    at_fit: float | None  # its height
    peak: float  # the highest estimate, which gives the scale


def render(stream: Stream, title: str) -> str:
    usage, history = replies.usage(stream), stream.history()  # These catch up with the store.
    status, losses, health = replies.status(stream), replies.performance(stream), stream.health()
    # The history grows only while rows come, so the present is added to it.
    present = {
        name: {"status": now.status, "estimated": losses["members"].get(name, {}).get("estimated")}
        for name, now in health.items()
    }
    history.append(losses["blend"] | status | {"time": time.time(), "members": present})
    times = [point["time"] for point in history]
    unwell = words.unwell_members(health)
    names = [*dict(unwell), *(name for name, now in health.items() if now.status == "healthy")]
    members = [
        usage["members"].get(name, {})
        | _line(losses["members"].get(name, {}), times, [p["members"].get(name) for p in history])
        | {"name": name, "status": health[name].status}
        for name in names[:MOST_LINES]
    ]
    blend = _line(losses["blend"], times, history) | {"name": None, "status": status["status"]}
    model = replies.live_of(stream).model
    tone = unwell[0][1].status if unwell else "healthy"
    return templates.get_template("service.html").render(
        title=title,
        about=about(model),
        status=status,
        tone=tone if status["status"] == "healthy" else status["status"],
        headline=words.of_members(unwell, len(health), model.options.self_correct),
        faults=unwell[: words.NAMED_IN_VERDICT],
        usage=usage,
        measure="MAE" if model.classes is None else "error rate",
        lines=[blend, *members],
        hidden=len(names) - len(members),
        span=[_clock(times[0]), _clock(times[-1])],
        incidents=[
            each | {"time": _clock(each["time"])}
            for each in stream.incidents()[::-1][:SHOWN_INCIDENTS]
        ],
        refresh=REFRESH_SECONDS,
    )


def _clock(moment: float) -> str:
    today = moment // 86_400 == time.time() // 86_400
    return time.strftime("%H:%M:%S" if today else "%d %b %H:%M", time.gmtime(moment))


def _line(losses: dict[str, Any], times: list[float], points: list[Any]) -> dict[str, Any]:
    figures = {name: _figure(losses.get(name)) for name in ("at_fit", "estimated", "measured")}
    return figures | {"timeline": _timeline(times, points, figures["at_fit"])}


def _figure(value: float | None) -> float:
    return np.nan if value is None or not np.isfinite(value) else value


def _timeline(times: list[float], points: list[Any], at_fit: float) -> Timeline | None:
    """Each point holds since the one before it. A member that was added later has None at first."""
    if len(times) < 2 or times[-1] <= times[0]:
        return None
    edges = np.round(100 * (np.array(times) - times[0]) / (times[-1] - times[0]), 2)
    points = [point or {"status": "healthy", "estimated": None} for point in points[1:]]
    losses = np.array([_figure(point["estimated"]) for point in points])
    peak = float(np.fmax.reduce(losses))
    top = float(np.nanmax([0, peak, LEAST_HEADROOM * at_fit])) or 1.0
    heights = np.round(100 - TALLEST * np.nan_to_num(losses) / top, 1)
    steps = "".join(f"V{y:g}H{x:g}" for y, x in zip(heights, edges[1:], strict=True))
    bands, first = [], 0
    for status, spell in groupby(point["status"] for point in points):
        last = first + len(list(spell))
        if status != "healthy":
            bands.append((edges[first], round(edges[last] - edges[first], 2), status))
        first = last
    usual = None if np.isnan(at_fit) else round(100 - TALLEST * at_fit / top, 1)
    return Timeline(bands, f"M0 100{steps}V100z", usual, peak)
