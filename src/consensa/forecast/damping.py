"""Members that all overreact, or all lag: a slope on the forecast's swing from its recent level."""

from dataclasses import dataclass

import numpy as np

from consensa.forecast import bias
from consensa.forecast.table import ALL, SERIES, Forecasts, Lookup, ratio
from consensa.forecast.trial import LIKELY, Lesson

LEVEL_FADE = 0.8  # the recent level is about that of the last five origins
# A swing counts up to this many of the series' usual ones. A larger one is a change of level.
REACH = 3.0


@dataclass(frozen=True)
class Damping:
    series: Lookup  # the recent level of each one's forecasts, and the largest swing that counts
    slope: float

    def of(self, forecasts: Forecasts, pooled: np.ndarray) -> np.ndarray:
        level, reach = self.series.of_rows(forecasts, 0.0).T
        return self.slope * np.clip(pooled - level, -reach, reach)


def fit(lesson: Lesson, pooled: np.ndarray, point: np.ndarray) -> tuple[Damping | None, np.ndarray]:
    """The damping if held-out rows bear it out, and the held-out points with it added."""
    forecasts = lesson.forecasts
    holdout = lesson.holdout
    trial = lesson.point_trial(common=True)
    if not trial.serial:
        return None, point
    sums, counts = (
        holdout.learnt(holdout.sums(forecasts.series, len(forecasts.keys), each), LEVEL_FADE)
        for each in (pooled, np.ones(len(pooled)))
    )
    levels = ratio(sums, counts, np.nan)
    swing = pooled - levels[holdout.fold, forecasts.series]
    reach = REACH * np.nan_to_num(forecasts.series_means(np.abs(swing)))
    swing = np.clip(np.nan_to_num(swing), -reach[forecasts.series], reach[forecasts.series])
    found = bias.shrunk_slopes(
        holdout,
        forecasts.grouped(ALL),
        ratio(swing, lesson.size),
        bias.scaled_residual(lesson, point),
    )
    present = point[trial.rows]
    candidates = ((slopes, present + slopes.steps(trial, swing)) for slopes in found)
    chosen = trial.choose_if_promising(present, candidates, LIKELY)
    if chosen is None:
        return None, point
    series = Lookup(SERIES, forecasts.keys.labels, np.column_stack([levels[-1], reach]))
    return Damping(series, float(chosen.table[-1, 0])), point + chosen.at(holdout.fold) * swing
