"""What is normal: each series' level and errors, and how far each member keeps from the rest."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from consensa.forecast import gaps as evidence
from consensa.forecast.gaps import Gaps
from consensa.forecast.table import Forecasts, pick, places, ratio

LEAST_SCALE = 0.001  # of the level, where members and truths have always agreed
FAR = 4.0  # scales between a member's path and the centre
LONE_FACTOR = 8.0  # other units on one path; honest forecasts of an epidemic differ fivefold
ENOUGH_PATHS = 3  # for a series' own habits to count fully, and for truths to bear a member out
USUAL_WITHOUT_TRUTH = 2.0  # in scales; in a short fit, a member beyond may be broken throughout
ERROR_IN_SPREADS = 2.0  # where no truth shows how large errors are
SPLIT = 3.0  # usual errors between the two middle members, beyond which their mean is no centre


class Norms(NamedTuple):
    """The baseline for the paths and members of one table."""

    scale: np.ndarray  # (paths, 1): a typical member's gap, plus the series' typical error
    usual: np.ndarray  # (paths, members): the member's usual gap there, in scales
    reach: np.ndarray  # (members,): how many scales away truths have shown it to be right


@dataclass(frozen=True)
class Baseline:
    labels: np.ndarray  # of the series
    level: np.ndarray  # the usual value of the members' median
    magnitude: np.ndarray  # and of its absolute value
    noise: np.ndarray  # its usual error or, without truths, the members' usual spread
    usual: np.ndarray  # (series, members)
    usual_elsewhere: np.ndarray  # (members,), on a series that the fit did not have
    reach: np.ndarray

    @classmethod
    def fit(cls, forecasts: Forecasts) -> tuple[Self, Gaps]:
        series = forecasts.series[forecasts.path_starts]
        lower, upper = evidence.middles(forecasts.points)

        def typical(values: np.ndarray) -> np.ndarray:
            return np.nan_to_num(evidence.series_medians(forecasts.path_means(values), series))

        level = typical((lower + upper) / 2)
        magnitude = typical(np.abs(lower + upper) / 2)
        errors = np.abs(forecasts.truth - (lower + upper) / 2)
        noise = np.maximum(typical(errors), typical(upper - lower))
        of_rows = (each[forecasts.series] for each in (level, magnitude, noise))
        gaps = Gaps.measure(forecasts, _centre(lower, upper, *of_rows))
        spread = np.nan_to_num(evidence.series_medians(gaps.spread, series))
        unlabelled = np.isnan(forecasts.series_means(errors))
        noise = np.where(unlabelled, np.maximum(noise, ERROR_IN_SPREADS * spread), noise)
        scale = _scale(forecasts, gaps, magnitude[series], noise[series])
        distance = ratio(gaps.mean, scale)
        usual, elsewhere = _usual(distance, series, gaps)
        if unlabelled.all() and len(series) < ENOUGH_PATHS * len(level):
            usual = np.minimum(usual, USUAL_WITHOUT_TRUTH)
            elsewhere = np.minimum(elsewhere, USUAL_WITHOUT_TRUTH)
        reach = _reach(ratio(gaps.largest, scale), gaps)
        return cls(forecasts.keys.labels, level, magnitude, noise, usual, elsewhere, reach), gaps

    def _places(self, forecasts: Forecasts) -> np.ndarray:
        return places(forecasts.keys.labels.tolist(), self.labels.tolist())

    def measure(self, forecasts: Forecasts) -> Gaps:
        series = self._places(forecasts)[forecasts.series]
        of_rows = (pick(each, series, np.nan) for each in (self.level, self.magnitude, self.noise))
        lower, upper = evidence.middles(forecasts.points)
        return Gaps.measure(forecasts, _centre(lower, upper, *of_rows))

    def norms(self, forecasts: Forecasts, gaps: Gaps, columns: np.ndarray) -> Norms:
        """`columns` has each member's place in the fit, or -1."""
        series = self._places(forecasts)[forecasts.series[forecasts.path_starts]]
        magnitude = pick(self.magnitude, series, 0.0)
        # A new series has no errors yet, so the members' spread stands in for them.
        noise = np.where(series < 0, ERROR_IN_SPREADS * gaps.spread, self.noise[series])
        usual = pick(np.vstack([self.usual, self.usual_elsewhere]), columns, 1.0, axis=1)
        scale = _scale(forecasts, gaps, magnitude, noise)
        return Norms(scale, usual[series], pick(self.reach, columns, 0.0))


def _centre(
    lower: np.ndarray,
    upper: np.ndarray,
    level: np.ndarray,
    magnitude: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """The members' median. Where the two middle ones are far apart, it is the one nearer to the
    series' usual level, so that even one of two members can be seen to be the broken one."""
    nearer = np.where(np.abs(lower - level) < np.abs(upper - level), lower, upper)
    growth = np.maximum(ratio(np.abs(nearer), magnitude), 1)
    return np.where(upper - lower > SPLIT * noise * growth, nearer, (lower + upper) / 2)


def _scale(
    forecasts: Forecasts, gaps: Gaps, magnitude: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Errors are taken to grow with the level."""
    now = forecasts.path_means(np.abs(gaps.centre))
    growth = np.maximum(ratio(now, magnitude), 1)
    return (gaps.spread + noise * growth + LEAST_SCALE * now)[:, None]


def _usual(distance: np.ndarray, series: np.ndarray, gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
    """Means of logarithms, which a few broken paths hardly move. A series' own is shrunk to the
    member's overall one."""
    answered = ~np.isnan(gaps.mean)
    logs = np.where(answered, np.log1p(np.minimum(distance, 2 * FAR)), 0)
    starts = np.flatnonzero(np.diff(series, prepend=-1))
    sums = np.add.reduceat(logs, starts)
    counts = np.add.reduceat(answered, starts, dtype=float)
    overall = ratio(sums.sum(0), counts.sum(0), np.log(2))
    lacking = np.maximum(ENOUGH_PATHS - counts, 0)
    return np.expm1((sums + lacking * overall) / (counts + lacking)), np.expm1(overall)


def _reach(largest: np.ndarray, gaps: Gaps) -> np.ndarray:
    """A member that was mostly right when it was far may go twice as far as it did then."""
    # Where the majority is in the wrong units, the scale is as large as the sound member's gap.
    other_units = (gaps.factor > LONE_FACTOR) | (
        (gaps.factor > 0) & (gaps.factor < 1 / LONE_FACTOR)
    )
    far = (largest > FAR) | other_units
    right = far & (gaps.error < 0)
    times_right = right.sum(0)
    borne_out = (times_right >= ENOUGH_PATHS) & (times_right > (far & (gaps.error > 0)).sum(0))
    return np.where(borne_out, 2 * np.where(right, largest, 0).max(0), 0)
