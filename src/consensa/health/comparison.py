"""One member against its peers: whether it is calm, broken, or may know something.

If a forecast is better informed than another, then it is on average what the other says, as the
truth is, and lies no further from it than the truth does (Patton and Timmermann, "Forecast
rationality tests based on multi-horizon bounds"). A member that lost a feature or a share of its
rows has a flatter slope on its peers, and one that gained noise lies too far from them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from consensa._utils.order import median
from consensa.health.baseline import ROOM, mean_over
from consensa.health.calibration import Calibration
from consensa.health.camps import APART
from consensa.health.incidents import VERDICT_ROWS
from consensa.health.repair import Repair, is_rounded
from consensa.health.window import Window

# A slope may be off by so many standard errors, and by a little more that healthy members show.
# They are few, since reviews recur and a fault that is kept costs the most.
STANDARD_ERRORS, SLOPE_SLACK = 1.5, 0.05
# A member may lie half a standard error further out than the truth, and no more: none is perfect.
REACH_SLACK = 0.5
# Below this share of its usual slope, a member has stopped seeing what its peers see.
HALF = 0.5
# The truth has no bias, so it may be at most this share of an informed member's squared distance.
MOST_BIAS = 0.3
# No unusual rows account for this many times the distance that is excused.
GROSS = 30
# Past this many independent rows, straying is more than one bad spell.
SPELL = 6
# A median distance under this share of the mean comes from a few rows.
INTERMITTENT = 0.15
# The chance of being sound where a fault and an innocent account fit equally well.
UNDECIDED = 0.5
# Rows are unlike those at fitting if the peers' outputs have shifted by the first of these, or if
# their spread has grown by the second.
MOVED, HARD = 0.2, 1.5
# A wave is a new kind of row that one member alone sees. A row counts as one of them from this
# likelihood ratio on, and this share of them must stray in one direction.
STRAY_RATIO, ONE_WAY = 10, 0.8
# A feature that is null on some rows looks the same. Waves are mostly small, so the two are taken
# to be equally likely at the first of these shares of the rows. Past the second there is no wave.
LARGE_WAVE, MOST_WAVE = 0.22, 0.4
# The odds of a wave fall with this power of its share, so that one of a tenth is fully believed.
WAVE_POWER = 4
# Where the other rows lean the same way by this many usual distances, it is a bias and no wave.
MOST_LEAN = 0.5
ALL = slice(None)


class Slope(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, y: np.ndarray, x: np.ndarray, independence: float = 1.0) -> "Slope":
        """Of `y` on `x`, (classes, rows), with an error that allows for uneven scatter."""
        x = x - x.mean(1, keepdims=True)
        y = y - y.mean(1, keepdims=True)
        squares = (x**2).sum() + 1e-30
        value = (x * y).sum() / squares
        residuals = y - value * x
        leverage = np.minimum((x**2).sum(0) / squares, 0.9)  # one row can pull the line to itself
        uneven = (((x * residuals).sum(0) / (1 - leverage)) ** 2).sum() / squares**2
        return cls(value, np.sqrt(max(uneven, (residuals**2).mean() / squares) / independence))

    def could_be(self, low: float, high: float = np.inf) -> bool:
        slack = SLOPE_SLACK + STANDARD_ERRORS * self.error
        return low - slack < self.value < high + slack


class _AtFitting(NamedTuple):
    slope: float  # of the member on its peers
    truth_slope: float  # of the truth on those peers
    reach: float  # the truth's squared distance from them, and the member's
    variance: float  # of the peers' mean
    rounded: bool  # whether the member's probabilities were all 0 or 1


class Comparison:
    """One member against its peers, on the rows of a window on which it can be judged."""

    def __init__(self, window: Window, calibration: Calibration, member: int) -> None:
        self.window = window
        self.baseline = window.baseline
        self.calibration = calibration
        self.member = member
        self.reading = window.read(calibration)
        self.judged = self.reading.judged[member]
        self.rows = int(self.judged.sum())
        self.usual = calibration.usual[member]
        self.independence = calibration.independence[member]
        self.unrest = self.reading.unrest(calibration.scales)[member]
        self.expected = self.reading.expected[member].compress(self.judged, 1).astype(float)
        self.gaps = window.z[member].compress(self.judged, 1) - self.expected
        self.distances = (self.gaps**2).sum(0)

    @cached_property
    def _bins(self) -> np.ndarray:
        return self.reading.bins(self.calibration.scales)[self.member, self.judged]

    @cached_property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        """Its values and its peers' mean, without allowing for its habits."""
        weights = self.reading.heard * self.calibration.weights(self.member)[:, None]
        values = self.window.values[..., self.judged]
        return values[self.member].astype(float), mean_over(values, weights[:, self.judged])

    @cached_property
    def _slope(self) -> Slope:
        return Slope.of(*self._sides, self.independence)

    @cached_property
    def _then(self) -> _AtFitting:
        weights = self.calibration.weights(self.member)
        key = "at fitting", self.member, weights.tobytes()
        return self.baseline.recall(key, lambda: self._at_fitting(weights))

    def _at_fitting(self, weights: np.ndarray) -> _AtFitting:
        baseline = self.baseline
        heard = baseline.answered * weights[:, None]
        peers = mean_over(baseline.values, heard)
        scatter = mean_over(((baseline.values - peers) ** 2).sum(1)[:, None], heard).mean()
        rows = baseline.answered[self.member] & heard.any(0)
        own = baseline.values[self.member][:, rows]
        peers = peers[:, rows]
        error = max(np.average(baseline.truth.errors, weights=weights) - scatter, 0)
        covariance = np.average(baseline.truth.covariances, weights=weights)
        variance = peers.var(1).sum() + 1e-30
        reach = error + ((own - peers) ** 2).sum(0).mean()
        return _AtFitting(
            Slope.of(own, peers).value, covariance / variance, reach, variance, is_rounded(own)
        )

    def distance_after(self, repair: Repair) -> float:
        """Its mean squared distance from the same peers, were it repaired so."""
        k, units = self.member, self.baseline.units
        own = units._replace(centre=units.centre[[k]], scale=units.scale[[k]])
        raw = self.window.rows.raw[k].compress(self.judged, 1)
        z = own.embed(repair.apply(raw).astype(raw.dtype)[None])[0]
        return float(((z - self.expected) ** 2).sum(0).mean())

    def is_calm(self, rows: np.ndarray | slice = ALL) -> bool:
        """Whether these rows would have raised no doubt."""
        steps = self.calibration.steps[self.member, self._bins[rows]]
        return bool(self.baseline.is_calm(self.member, steps[None])[0])

    def is_gross(self, times: float = GROSS) -> bool:
        strata = self.reading.strata[self.judged]
        ratios = self.distances * self.calibration.scales.per_distance[self.member, strata]
        return ratios.mean() > times * self.unrest

    def is_conclusive(self, rows: int, gross: float) -> bool:
        """Whether a fault of so many rows is more than one bad spell of a healthy member."""
        lasting = rows * self.independence**2 > SPELL
        return self.rows >= VERDICT_ROWS and (lasting or self.is_gross(gross))

    def innocence(self, drifting: bool) -> tuple[float, str]:
        """The chance that it is sound although its peers are too, and how that could be. It is
        `drifting` if it parted from them gradually and still keeps in step."""
        if not self.rows:
            return 0, ""
        # Which side of a small drift is right cannot be told, and their mean suits both.
        if drifting and self._bias() > HALF and abs(self.gaps.mean()) < self.baseline.truth.far:
            return 1, "it drifts from the others, and may be following a trend"
        if share := self._wave():
            chance = 1 / (1 + (share / LARGE_WAVE) ** WAVE_POWER)
            return chance, "it strays one way on some rows, and may see what the others miss"
        if self._knows_more():
            # A gain on a few rows looks the same as a failure on them.
            chance = UNDECIDED if self.baseline.numbers and self._is_intermittent() else 1
            return chance, "it strays no further than the truth does, and may be right"
        follows = self._slope.could_be(self._then.slope / self.unrest)  # noisy peers flatten it
        if self._rows_are_unusual() and follows:
            return UNDECIDED, "it disagrees with the others, but on rows unlike those at fitting"
        return 0, ""

    def _wave(self) -> float:
        """The share of the rows that could be a wave: it strays one way, no further than the truth
        ever has, and on the other rows it follows as before. A fault strays every way."""
        strays = self.calibration.ratios[self.member, self._bins] > STRAY_RATIO
        if not 0 < strays.mean() < MOST_WAVE:
            return 0
        ways = np.vstack([self.gaps, -self.gaps]) if len(self.gaps) == 1 else self.gaps
        way = np.bincount(ways[:, strays].argmax(0)).argmax()
        along = ways.argmax(0) == way
        if along[strays].mean() < ONE_WAY or not self.is_calm(~along):
            return 0
        rest = ways[way, ~strays] / np.sqrt(self.usual / len(self.gaps))
        if rest.mean() - rest.std() / np.sqrt(len(rest)) > MOST_LEAN:
            return 0
        own, peers = self._sides
        saw_something = peers.var(1).sum() > self._then.variance * HALF**2
        if saw_something and not self._slope.could_be(HALF * self._then.slope):
            return 0
        if self.baseline.numbers:
            one_fallback = strays.sum() > 1 and np.ptp(own[0, strays]) == 0
            if (
                one_fallback
                or median(np.abs(self.gaps[0, strays])) > ROOM * self.baseline.truth.far
            ):
                return 0
        # Some of its rows do not stray far, but a wave shifts its outputs by its share at most.
        shift = self.window.shift.level
        beyond_peers = shift[self.member] - shift @ self.calibration.weights(self.member)
        return max(strays.mean(), beyond_peers)

    def _knows_more(self) -> bool:
        """Whether it meets the bounds on a better informed forecast."""
        own, peers = self._sides
        then = self._then
        chance = REACH_SLACK / np.sqrt(self.rows * self.independence)
        if ((own - peers) ** 2).sum(0).mean() > then.reach * (1 + chance):
            return False
        if self._bias() * self.independence**2 > MOST_BIAS:
            return False
        halfway = (then.slope + then.truth_slope) / 2
        low = min(then.slope, halfway)
        # A member that has learnt more gives bolder probabilities, but not rounded ones.
        bolder = len(own) > 1 and (then.rounded or not is_rounded(own))
        high = np.inf if bolder else max(then.slope, then.truth_slope)
        return self._slope.could_be(low, high) and self._slope.value > HALF * low

    def _bias(self) -> float:
        return (self.gaps.mean(1) ** 2).sum() / (self.distances.mean() + 1e-30)

    def _is_intermittent(self) -> bool:
        typical = median(self.distances)
        return typical < min(APART * self.usual, INTERMITTENT * self.distances.mean())

    def _rows_are_unusual(self) -> bool:
        weights = self.calibration.weights(self.member)
        moved = np.maximum(*self.window.shift) @ weights > MOVED * weights.sum()
        return (moved or self.unrest > HARD) and not self.is_gross()

    def describe(self) -> str:
        """The fault, for a member that is broken."""
        if self._is_intermittent():
            return "it fails now and then, with answers far from the others'"
        if self._bias() > HALF:
            return "its answers are biased, or in other units"
        if self._slope.value < HALF * self._then.slope:
            return "its answers no longer follow the others': noise, other labels or other rows"
        return "it is much noisier than at fitting"
