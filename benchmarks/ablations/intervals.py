"""The interval score at 90%: with all labels or few, and with the best member absent."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import consensa
from benchmarks.ablations.numbers import number_panels
from benchmarks.panels import Panel

INTERVALS = "consensa.engine.intervals"
SWITCHES = {
    "fine_features": mock.patch(f"{INTERVALS}.widths.FINE", 1e12),
    "two_sides": mock.patch(f"{INTERVALS}.widths.BY_SIDE", 1e12),
    "leading_members": mock.patch(f"{INTERVALS}.fitting.MOST_LEADING", 0),
    "absences": mock.patch(f"{INTERVALS}.widths.Widths.with_absences", lambda self, *_: self),
    "dependent_rows": mock.patch(f"{INTERVALS}.widths.row_worth", lambda errors: 1.0),
    "coarse_for_few_rows": mock.patch(f"{INTERVALS}.widths.MANY_ROWS", 0),
    "optimism": mock.patch(f"{INTERVALS}.fitting.MOST_FREEDOM", 0.0),
}
GUARDS = {
    "absences": "Intervals keep their coverage when a member is out.",
    "optimism": "Intervals keep their coverage with few labels.",
}


def _score(panel: Panel, rows: np.ndarray | slice, new: np.ndarray) -> float:
    blend = consensa.BlendRegressor(self_correct=False).fit(panel.P[rows], panel.y[rows])
    heard = ~np.isnan(new).all(1)
    (low, high), truth = blend.predict_interval(new[heard], level=90).T, panel.truth[heard]
    return float(np.mean(high - low + 20 * np.abs(truth - truth.clip(low, high))))


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    for panel in number_panels(panels, data):
        few = np.sort(np.random.default_rng(0).permutation(len(panel.y))[:100])
        without = panel.Q.copy()
        without[:, np.nanmean(np.abs(panel.P.T - panel.y), 1).argmin()] = np.nan
        yield panel.name, partial(_score, panel, slice(None), panel.Q)
        yield f"{panel.name}, 100 labels", partial(_score, panel, few, panel.Q)
        yield f"{panel.name}, best absent", partial(_score, panel, slice(None), without)
