"""Estimates of each member's error, with all members sound and with the best one broken."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.panels import Panel, drifting
from benchmarks.performance import misses, with_broken

PERFORMANCE = "consensa.performance"
SWITCHES = {
    "sound judges": mock.patch(f"{PERFORMANCE}.estimates.blamed", lambda model, state: []),
    "bias at fitting": mock.patch(
        f"{PERFORMANCE}.reference.Reference.figures",
        lambda self, metric: np.full((2, 1 + len(self._model.members)), np.nan),
    ),
    "overstated moves": mock.patch(f"{PERFORMANCE}.estimates.OVERSTATED", 0.0),
    "held-out figures": mock.patch(f"{PERFORMANCE}.reference.LABELS_PER_VALUE", 0),
    "allowance for learning": mock.patch(f"{PERFORMANCE}.watch._moved", lambda *_: None),
    "correlation time": mock.patch(f"{PERFORMANCE}.shift.correlation_time", lambda series: 1.0),
    "bars for subsets": mock.patch(
        f"{PERFORMANCE}.decisions.Bars.of", lambda self, used: self.table[-1, -1]
    ),
}
GUARDS = {
    "held-out figures": "A fit on few labels does not flatter itself in `at_fit`.",
    "allowance for learning": "Learning from labels does not make a calm stream `shifted`.",
    "correlation time": "The status stays quiet on calm rows that are autocorrelated.",
    "bars for subsets": "`max_error_rate` holds when members are out.",
}


def _miss(panel: Panel, method: str) -> float:
    return float(misses(panel, panel.fit(method=method))["ours"].mean())


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    for panel in list(drifting(data)) or panels:
        yield panel.name, partial(_miss, panel, "auto")
        yield f"{panel.name}, broken", partial(_miss, with_broken(panel), "auto")
    for panel in panels[:6]:
        yield f"{panel.name}, mean", partial(_miss, panel, "mean")
