"""What is normal: each series' level and errors, and how far each member keeps from the rest.

A path's scale is `spread + noise * max(level now / usual level, 1)`: a typical member's gap from
the median, plus the series' usual error. A member's distance is its own gap over that scale.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from consensa.forecast import gaps as evidence
from consensa.forecast.gaps import Gaps
from consensa.forecast.table import Forecasts, pick, places, ratio
from consensa.forecast.trial import LEAST_TRUTHS

LEAST_SCALE = 0.001  # This share of the level is the scale where all have always agreed.
FAR = 4.0  # A sound path is seldom so many scales from the centre.
LONE_FACTOR = 8.0  # This suggests other units, since honest forecasts of a wave differ fivefold.
ENOUGH_PATHS = 3  # With so many, a series' habits count fully, and truths can bear a member out.
USUAL_WITHOUT_TRUTH = 2.0  # In a short fit, a member more scales away may be broken throughout.
ERROR_IN_SPREADS = 2.0  # Errors are taken to be this large where no truth shows how large they are.
SPLIT = 3.0  # If the two middle members are more usual errors apart, their mean is no centre.
SPARSE = 0.25  # A series with this share of zeros is intermittent.


class Norms(NamedTuple):
    """The baseline for the paths and members of one table."""

    scale: np.ndarray  # (paths, 1): a typical member's gap, plus the series' typical error
    usual: np.ndarray  # (paths, members): the member's usual gap there, in scales
    reach: np.ndarray  # (members,): how many scales away truths have shown it to be right
    past: np.ndarray  # (paths, 1): how large the series has been, or NaN for a new one
    demand: float  # the usual one, where most series are intermittent, and otherwise 0


@dataclass(frozen=True)
class Baseline:
    labels: np.ndarray  # of the series
    level: np.ndarray  # the usual value of the members' median
    magnitude: np.ndarray  # and of its absolute value
    noise: np.ndarray  # its usual error or, without truths, the members' usual spread
    least_noise: float  # of a series that the fit did not have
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
        demand = _demand(forecasts)
        noise = np.maximum(_discreet(forecasts, typical(errors), magnitude), typical(upper - lower))
        noise = np.maximum(noise, demand)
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
        labels, least_noise = forecasts.keys.labels, float(np.median(demand))
        return cls(labels, level, magnitude, noise, least_noise, usual, elsewhere, reach), gaps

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
        guess = np.maximum(ERROR_IN_SPREADS * gaps.spread, self.least_noise)
        noise = np.where(series < 0, guess, self.noise[series])
        usual = pick(np.vstack([self.usual, self.usual_elsewhere]), columns, 1.0, axis=1)
        scale = _scale(forecasts, gaps, magnitude, noise)
        past = np.where(series < 0, np.nan, magnitude + noise)[:, None]
        return Norms(scale, usual[series], pick(self.reach, columns, 0.0), past, self.least_noise)


def _rounded(values: np.ndarray) -> np.ndarray:
    """To a power of two. These figures are saved, and an exact one could give a truth away."""
    with np.errstate(divide="ignore"):
        return np.exp2(np.rint(np.log2(values)))


def _discreet(forecasts: Forecasts, errors: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Each series' error. One with very few truths takes the table's share of its level instead."""
    few = np.bincount(forecasts.series, ~np.isnan(forecasts.truth)) < LEAST_TRUTHS
    share = np.median(ratio(errors, level)[errors > 0]) if errors.any() else 0.0
    return _rounded(np.where(few, share * level, errors))


def _demand(forecasts: Forecasts) -> np.ndarray:
    """For an intermittent series its usual demand, and otherwise 0. Its median error may be 0, yet
    a sound member, such as the naive one, forecasts nothing or a whole demand. A series that has
    had none takes the others' median. Without truths, two members at zero stand for a zero."""
    seen, zero = np.abs(forecasts.truth), forecasts.truth == 0
    if np.isnan(seen).all():
        seen, zero = np.fmax.reduce(forecasts.points, axis=1), (forecasts.points == 0).sum(1) > 1
    sparse = forecasts.series_means(zero) >= SPARSE
    demand = ratio(forecasts.series_means(seen**2), forecasts.series_means(seen))
    usual = np.median(demand[shown]) if (shown := sparse & (demand > 0)).any() else 0.0
    return _rounded(sparse * np.fmax(demand, usual))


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
