"""Earlier forecasts and their truths, as they were known at each origin."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from consensa.engine import Options
from consensa.errors import InputError
from consensa.forecast import fitting, holdout, times
from consensa.forecast.actuals import Actuals
from consensa.forecast.layout import Layout
from consensa.forecast.model import Model


@dataclass
class History:
    table: Layout  # with the latest version of each truth
    options: Options
    actuals: Actuals | None

    @cached_property
    def notes(self) -> list[str]:
        """What a user must hear of before any result, the gravest first."""
        notes = [
            f"Column {name!r} is left out, as it is unrelated to the truths and to the members."
            for name in self.table.forecasts.unrelated
        ]
        return notes if self.has_truths else [f"No truths were found: {self._no_truths}", *notes]

    @property
    def has_truths(self) -> bool:
        return not np.isnan(self.table.forecasts.truth).all()

    @property
    def _no_truths(self) -> str:
        if self.actuals is None:
            return "name their column with target_col, or pass the actuals."
        return "no time and series of the actuals is among the forecasts."

    def require_truths(self) -> None:
        if not self.has_truths:
            raise InputError(f"a backtest needs truths, and none were found: {self._no_truths}")

    @cached_property
    def origins(self) -> holdout.Origins:
        return holdout.origins(self.table.forecasts.cutoff, self.table.forecasts.time)

    def fit_at(self, origin: int) -> Model:
        """The blend that could have been fitted at an origin, given by its place among them."""
        forecasts = self.table.forecasts
        truth = forecasts.truth
        if self.actuals is not None and self.actuals.versioned:
            truth = self.actuals.truth(known_at=self.origins.cutoffs[origin])
        truth = np.where(forecasts.time <= self.origins.known_until[origin], truth, np.nan)
        # The first origin has only its own forecasts to show what is normal.
        return self._fit(truth, self.origins.of_row < max(origin, 1))

    def at(self, cutoff: str) -> tuple[Model, Layout]:
        """The forecasts of the origin that is spelt so, and the blend for them."""
        dated = self.table.forecasts.dated
        found = np.flatnonzero(self.origins.cutoffs == times.parse(cutoff, dated))
        if not len(found):
            last = ", ".join(times.spell(each, dated) for each in self.origins.cutoffs[-3:])
            raise InputError(f"no forecast has the origin {cutoff!r}; the last ones are {last}.")
        return self.fit_at(found[0]), self.table.only(self.origins.of_row == found[0])

    def latest(self) -> tuple[Model, Layout]:
        """The newest forecasts, and a blend that has seen none of their truths."""
        forecasts = self.table.forecasts
        last_cutoff = forecasts.last_cutoffs()[forecasts.series]
        now = forecasts.cutoff == (last_cutoff.max() if self.table.in_rounds else last_cutoff)
        pending = forecasts.path_means(np.isnan(forecasts.truth))[forecasts.path] == 1
        newest = forecasts.cutoff == last_cutoff.max()
        if (newest & pending).any():  # Then an older series that has its truths has ended.
            now &= newest | pending
        first_time = np.full(len(forecasts.keys), np.inf)
        np.minimum.at(first_time, forecasts.series[now], forecasts.time[now])
        if self.table.in_rounds:
            first_time[:] = first_time.min()
        truth = np.where(forecasts.time < first_time[forecasts.series], forecasts.truth, np.nan)
        return self._fit(truth, now if now.all() else ~now), self.table.only(now)

    def _fit(self, truth: np.ndarray, rows: np.ndarray) -> Model:
        past = replace(self.table.forecasts, truth=truth).take(np.flatnonzero(rows))
        return fitting.fit(past, self.options)
