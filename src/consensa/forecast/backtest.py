"""A rolling origin: the blend of each origin, fitted on what was known by then."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from consensa.forecast import frames, quantiles, wide
from consensa.forecast.findings import Fault
from consensa.forecast.history import History
from consensa.forecast.layout import Layout
from consensa.forecast.table import Forecasts, ratio

PERCENTS = (50, 80, 95)  # The coverage of these intervals is scored, unless others are asked for.
MOST_FITS = 100  # With more origins, a fit also serves the next few, to bound the time.

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Backtest:
    forecasts: Forecasts
    cutoffs: np.ndarray
    origin: np.ndarray  # for each row, its place among the cutoffs
    percents: np.ndarray
    levels: np.ndarray  # the members' own, and the ends of those intervals
    point: np.ndarray
    bounds: np.ndarray  # (rows, levels)
    learnt: np.ndarray  # for each origin, whether its fit had any truth
    shares: np.ndarray  # (origins, members): each member's mean share
    faults: np.ndarray  # (origins, members): on how many series it was found broken

    @property
    def scored(self) -> np.ndarray:
        """The rows with a truth, but not those from before the blend had any to learn from."""
        known = ~np.isnan(self.forecasts.truth) & ~np.isnan(self.point)
        taught = known & self.learnt[self.origin]
        return np.flatnonzero(taught if taught.any() else known)

    def frame(self, table: Layout, name: str) -> Any:
        """The scored rows: their keys, `horizon`, the truth `y`, the members and the blend."""
        rows, forecasts = self.scored, self.forecasts
        columns = dict(zip(forecasts.members, forecasts.points[rows].T, strict=True))
        columns |= {"horizon": forecasts.horizon[rows], "y": forecasts.truth[rows]}
        columns |= wide.named(name, self.point[rows], self.levels, self.bounds[rows])
        keys = frames.gather(table.frame, table.key_columns, table.example[rows])
        added = {name: each for name, each in columns.items() if name not in table.key_columns}
        return frames.with_arrays(keys, added).to_native()


def run(history: History, level: object, progress: Progress) -> Backtest:
    forecasts = history.table.forecasts
    cutoffs, origin, _ = history.origins
    asked = quantiles.asked_levels(PERCENTS if level is None else level)
    levels = np.union1d(forecasts.levels, asked)
    found = Backtest(
        forecasts,
        cutoffs,
        origin,
        percents=np.array([quantiles.coverage(end) for end in asked[asked > 0.5]]),
        levels=levels,
        point=np.empty(len(forecasts)),
        bounds=np.empty((len(forecasts), len(levels))),
        learnt=np.zeros(len(cutoffs), bool),
        shares=np.zeros((len(cutoffs), len(forecasts.members))),
        faults=np.zeros((len(cutoffs), len(forecasts.members)), int),
    )
    for served in np.array_split(np.arange(len(cutoffs)), min(len(cutoffs), MOST_FITS)):
        progress(int(served[0]), len(cutoffs))
        model = history.fit_at(served[0])
        rows = np.flatnonzero((origin >= served[0]) & (origin <= served[-1]))
        blended = model.predict(forecasts.take(rows), levels)
        found.point[rows] = blended.point
        found.bounds[rows] = blended.bounds
        found.learnt[served] = model.floor is not None
        np.add.at(found.shares, origin[rows], model.shares(blended))
        if blended.findings is not None:
            broken = blended.findings.fault > Fault.DISSENT
            np.add.at(found.faults, origin[rows[blended.used.path_starts]], broken)
    progress(len(cutoffs), len(cutoffs))
    found.shares[:] = ratio(found.shares, found.shares.sum(1, keepdims=True))
    return found
