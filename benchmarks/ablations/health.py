"""Self-correction: sound streams, one broken member, a better one, shared faults, and drift."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import faults, pipelines
from benchmarks.panels import Panel, drifting, loss, predict

HEALTH = "consensa.health"
COMPARISON = f"{HEALTH}.comparison.Comparison"
SWITCHES = {
    "shift": mock.patch(f"{HEALTH}.hypotheses.SHIFT_POWER", 0),
    "resolution": mock.patch(f"{HEALTH}.shift.Profile._impute", lambda _, level, __: level),
    "cut-off": mock.patch(f"{HEALTH}.hypotheses.CUT_OFF", 0),
    "discord": mock.patch(f"{HEALTH}.hypotheses.DISCORD_POWER", 0),
    "nobody": mock.patch(f"{HEALTH}.hypotheses.NOBODY", -np.inf),
    "mixing": mock.patch(f"{HEALTH}.hypotheses.OCCAMS_WINDOW", 0.999),
    "weak-members": mock.patch(f"{HEALTH}.camps.LEAST_APART", 3.0),
    "trend": mock.patch(f"{HEALTH}.window.Window.in_step", lambda *_: False),
    "wave": mock.patch(f"{COMPARISON}._wave", lambda _: 0),
    "informed": mock.patch(f"{COMPARISON}._knows_more", lambda _: False),
    "unusual-rows": mock.patch(f"{COMPARISON}._rows_are_unusual", lambda _: False),
    "repairs": mock.patch(f"{HEALTH}.review.find_repair", lambda *_: None),
    "jump": mock.patch(f"{HEALTH}.trials._jumped", lambda *_: True),
    "rehearsal": mock.patch("consensa.engine.dense.rehearse", lambda baseline, _: baseline),
}
GUARDS = {
    "weak-members": "A group of weak voters that breaks together is noticed.",
    "trend": "Members that drift, or follow a real surge, stay in use.",
    "wave": "A member that alone sees a new kind of row stays in use.",
    "unusual-rows": "Rows that are harder than at fitting, or unlike them, exclude nobody.",
    "jump": "A gradual drift is never repaired.",
    "rehearsal": "The fitting rows themselves raise no alarm.",
}
FAULTS = "wrong rows", "fails on 15% of rows", "new units or classes"


def _loss(panel: Panel, streams: list[Panel]) -> float:
    """The geometric mean over some streams, which one fit serves."""
    blend = panel.fit()
    return float(np.exp(np.mean([np.log(loss(predict(blend, s.Q), s.truth)) for s in streams])))


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    for panel in (p for p in panels if len(p.Q) >= 100):
        order = panel.truth.argsort(kind="stable")
        ideal = panel.truth if panel.kind == "numbers" else np.eye(panel.Q.shape[2])[panel.truth]
        better, best = panel.Q.copy(), panel.ranking()[0]
        better[:, best] = (better[:, best] + ideal) / 2
        sound = [panel, replace(panel, Q=panel.Q[order], truth=panel.truth[order])]
        yield f"{panel.name}, sound", partial(_loss, panel, [*sound, replace(panel, Q=better)])
        struck = [replace(panel, Q=faults.strike(panel, faults.FAULTS[name])[0]) for name in FAULTS]
        yield f"{panel.name}, one fault", partial(_loss, panel, struck)
    shared: dict[str, list[Panel]] = {}
    for panel, _, _, stream, _ in pipelines.streams(data, pipelines.FOLDER) if data else ():
        shared.setdefault(panel.name, []).append(stream)
    for name, streams in shared.items():
        yield f"{name}, shared faults", partial(_loss, streams[0], streams)
    for panel in drifting(data):
        yield f"{panel.name}, drift", partial(_loss, panel, [panel])
        yield f"{panel.name}, drift and replay", partial(_loss, panel, [pipelines.replayed(panel)])
