"""A fitted blend of forecasts, and how it predicts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from consensa.engine import Options
from consensa.errors import InputError
from consensa.forecast import faults, floor, pooling, quantiles
from consensa.forecast.baseline import Baseline
from consensa.forecast.bias import Bias, Damping
from consensa.forecast.findings import Findings
from consensa.forecast.floor import Floor
from consensa.forecast.gaps import middles
from consensa.forecast.intervals import ErrorLaw
from consensa.forecast.pooling import Pool, Ranked
from consensa.forecast.stacking import Stack
from consensa.forecast.table import POINT, Forecasts, places
from consensa.forecast.times import Calendar
from consensa.forecast.widths import Widths
from consensa.methods.choice import Choice


class Blended(NamedTuple):
    point: np.ndarray
    bounds: np.ndarray  # (rows, levels); NaN where nothing says how wide they are
    used: Forecasts  # the members' values after repairs
    weights: np.ndarray  # (rows, members), before trimming
    doubted: np.ndarray  # (rows, members); these have no part in stacking
    findings: Findings | None


@dataclass(frozen=True)
class Model:
    options: Options
    members: tuple[str, ...]
    key_columns: tuple[str, ...]
    calendar: Calendar
    choice: Choice
    unrelated: tuple[str, ...]
    baseline: Baseline | None = None
    pool: Pool = Pool()
    biases: tuple[Bias, ...] = ()
    damping: Damping | None = None
    stack: Stack | None = None
    widths: Widths = Widths()
    errors: ErrorLaw | None = None
    floor: Floor | None = None
    highest_probability: float = 0.0  # a pooled point up to this is held to at most 1

    def predict(self, forecasts: Forecasts, levels: np.ndarray) -> Blended:
        """The point, and the quantiles at `levels`."""
        self._check(forecasts)
        findings = self._find_faults(forecasts)
        weights = self.pool.weights(forecasts, self.columns(forecasts))
        doubted = np.zeros(weights.shape, bool)
        if findings is not None and self.options.self_correct != "warn":
            forecasts = findings.apply(forecasts)
            doubted = findings.doubted(forecasts, trusted(forecasts, self.options))
            pooling.temper(weights, doubted, forecasts.points)
        quantile = self.options.quantile
        wanted = levels if quantile is None else np.union1d(levels, [quantile])
        point, bounds = self._blend(
            on_loss_scale(forecasts, self.options), weights, doubted, wanted
        )
        if self.options.loss == "squared_log_error":
            point, bounds = np.expm1(point), np.expm1(bounds)
        if self.highest_probability:
            pooled = middles(forecasts.points).mean(0)
            top = np.where(pooled <= self.highest_probability, 1, np.inf)
            point, bounds = np.minimum(point, top), np.minimum(bounds, top[:, None])
        if quantile is not None:
            at_quantile = bounds[:, np.searchsorted(wanted, quantile)]
            point = np.where(np.isnan(at_quantile), point, at_quantile)
        bounds = bounds[:, np.searchsorted(wanted, levels)]
        return Blended(point, bounds, forecasts, weights, doubted, findings)

    def shares(self, blended: Blended, *, stacked: bool = False) -> np.ndarray:
        """Each member's part in each row's pool or, if `stacked`, in its point before any bias.
        Stacking may give two members that nearly coincide large parts of opposite signs."""
        used = on_loss_scale(blended.used, self.options)
        columns = self.columns(used)
        ranked = Ranked.of_points(used)
        weights = blended.weights
        shares = ranked.shares(self.pool.trim, weights)
        if self.stack is None or not stacked:
            return shares
        pooled = ranked.pool(self.pool.trim, weights)[:, POINT]
        added = self.stack.shares(np.where(blended.doubted, np.nan, used.points), pooled, columns)
        return shares * (1 - added.sum(1, keepdims=True)) + added

    def columns(self, forecasts: Forecasts) -> np.ndarray:
        return places(forecasts.members, self.members)

    def _check(self, forecasts: Forecasts) -> None:
        if forecasts.keys.columns != self.key_columns:
            now, then = (", ".join(names) for names in (forecasts.keys.columns, self.key_columns))
            raise InputError(
                f"the series are named by {now or 'no column'}, but at the fit they were named by "
                f"{then or 'no column'}."
            )
        if forecasts.dated != (dated := self.calendar.dated):
            raise InputError(f"the times must be {'dates' if dated else 'numbers'}, as at fit.")

    def _find_faults(self, forecasts: Forecasts) -> Findings | None:
        if self.baseline is None:
            return None
        gaps = self.baseline.measure(forecasts)
        norms = self.baseline.norms(forecasts, gaps, self.columns(forecasts))
        return faults.find(forecasts, gaps, norms, trusted(forecasts, self.options), search=True)

    def _blend(
        self, forecasts: Forecasts, weights: np.ndarray, doubted: np.ndarray, levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        slots = Ranked(forecasts.values).pool(self.pool.trim, weights)
        pooled = slots[:, POINT]
        point = self._correct(forecasts, pooled, doubted)
        if self.floor is None:
            at_least_zero = floor.members_keep_to_zero(forecasts)
        else:
            at_least_zero = self.floor.holds(forecasts, pooled)

        bounds = np.full((len(point), len(levels)), np.nan)
        if len(forecasts.levels):
            given = quantiles.interpolate(slots[:, 1:], forecasts.levels, levels)
            median = slots[:, 1:][:, forecasts.levels == 0.5]
            moved = self.widths.widen(given, median, levels) + (point - pooled)[:, None]
            # Where the members put a quantile at zero, no correction lifts it.
            stays = (at_least_zero[:, None] & (given == 0)) | np.isnan(moved)
            bounds = np.where(stays, given, moved)
        lacking = np.isnan(bounds) & ~np.isnan(point)[:, None]
        if self.errors is not None and lacking.any():
            spread = pooling.spread(forecasts.points, pooled)
            around = self.errors.bounds(forecasts, point, spread, levels, at_least_zero)
            bounds[lacking] = around[lacking]
        lowest = np.where(at_least_zero, 0, -np.inf)
        uncrossed = np.where(np.isnan(bounds), np.nan, np.fmax.accumulate(bounds, axis=1))
        return np.maximum(point, lowest), np.maximum(uncrossed, lowest[:, None])

    def _correct(self, forecasts: Forecasts, pooled: np.ndarray, doubted: np.ndarray) -> np.ndarray:
        point = pooled
        for bias in self.biases:
            point = point + bias.of(forecasts, point)
        if self.damping is not None:
            point = point + self.damping.of(forecasts, pooled)
        if self.stack is not None:
            stacked = np.where(doubted, np.nan, forecasts.points)
            point = point + self.stack.of(stacked, pooled, self.columns(forecasts))
        return point


def trusted(forecasts: Forecasts, options: Options) -> np.ndarray:
    """Members come and go, so a trusted one may be absent."""
    return np.isin(forecasts.members, list(options.trusted or ()))


def on_loss_scale(forecasts: Forecasts, options: Options) -> Forecasts:
    """Squared log error is squared error after `log1p`, which also keeps quantiles quantiles."""
    if options.loss != "squared_log_error":
        return forecasts
    values, truth = (np.log1p(np.maximum(x, 0)) for x in (forecasts.values, forecasts.truth))
    return replace(forecasts, values=values, truth=truth)
