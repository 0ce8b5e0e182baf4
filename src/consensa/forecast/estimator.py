"""The public estimator over series."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from consensa.engine import Options
from consensa.errors import CorrectionWarning, InputError
from consensa.forecast import explanation, fitting, frames, long, quantiles
from consensa.forecast.actuals import Actuals
from consensa.forecast.layout import CUTOFF_COLUMNS, Columns, Layout
from consensa.forecast.model import Blended, Model
from consensa.forecast.wide import Wide
from consensa.health import Health
from consensa.panel import Task

MOST_NAMED = 20  # notes in a warning


class BlendForecaster(BaseEstimator):
    """Combines members' forecasts for many series, horizons and quantiles.

    Frames go in and come out, pandas or Polars, in Nixtla's wide layout or the hubverse's long one.
    `id_col` (one name or several), `time_col`, `cutoff_col` and `target_col` name their columns.
    `members` selects columns or model ids, and `name` labels the result. `loss`, `quantile`,
    `self_correct` and `trusted` are as for `BlendRegressor`.

    Fitted: `members_`, `weights_`, `choice_` and `skipped_`.
    """

    def __init__(
        self,
        id_col: str | Sequence[str] = "unique_id",
        time_col: str = "ds",
        cutoff_col: str = "cutoff",
        target_col: str = "y",
        *,
        members: Sequence[str] | None = None,
        name: str = "consensa",
        loss: str = "squared_error",
        quantile: float | None = None,
        self_correct: bool | Literal["warn"] = True,
        trusted: Sequence[str] | None = None,
    ) -> None:
        self.id_col = id_col
        self.time_col = time_col
        self.cutoff_col = cutoff_col
        self.target_col = target_col
        self.members = members
        self.name = name
        self.loss = loss
        self.quantile = quantile
        self.self_correct = self_correct
        self.trusted = trusted

    def fit(self, past: Any, actuals: Any = None) -> Self:
        """Fit on earlier forecasts. Their truths are a column of `past`, are in `actuals`, or are
        absent, which gives a robust consensus."""
        table, options, _ = self._read_history(past, actuals)
        self._adopt(fitting.fit(table.forecasts, options))
        self.skipped_ = dict(table.skipped)
        return self

    def predict(self, now: Any, level: float | Sequence[float] | None = None) -> Any:
        """The blend, in the layout of `now`. `level` lists intervals as percentages; without it
        the result has the members' own quantile levels."""
        asked = None if level is None else quantiles.asked_levels(level)
        table = self._read_new(now)
        levels = table.own_levels() if asked is None else asked
        blended = self.model_.predict(table.forecasts, levels)
        if asked is not None and np.isnan(blended.bounds[:, asked != 0.5]).all(0).any():
            raise InputError(
                "intervals need members that give quantiles, or a fit with at least a few truths."
            )
        self._warn(table, blended)
        return table.write(blended.point, levels, blended.bounds, asked is not None)

    def explain(self, now: Any) -> Any:
        """A frame with a line for each row and member: its forecast, share, status and reason."""
        table = self._read_new(now)
        blended = self.model_.predict(table.forecasts, np.empty(0))
        return explanation.lines(table, blended, self.model_)

    def health(self, now: Any) -> dict[str, Health]:
        """Each member's status on these forecasts, with the reason and the series concerned."""
        table = self._read_new(now)
        blended = self.model_.predict(table.forecasts, np.empty(0))
        return explanation.member_health(table, blended.findings, self.model_)

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.members_ = model.members
        self.choice_ = model.choice
        self.weights_ = model.pool.overall(len(model.members))
        return self

    def _columns(self) -> Columns:
        if isinstance(self.members, str):
            raise InputError(f"members must be a list of names, such as [{self.members!r}].")
        members = None if self.members is None else [str(name) for name in self.members]
        names = (self.id_col, self.time_col, self.cutoff_col, self.target_col)
        return Columns(*names, members, self.name, central=self.quantile is None)

    def _read(self, table: Any, period: float | None) -> Layout:
        columns = self._columns()
        frame = frames.as_frame(table, "the forecasts", columns.keys)
        return (long.Long if long.is_long(frame) else Wide)(frame, columns, period)

    def _read_new(self, now: Any) -> Layout:
        check_is_fitted(self)
        return self._read(now, self.model_.period)

    def _read_history(self, past: Any, actuals: Any) -> tuple[Layout, Options, Actuals | None]:
        """A name that matches nothing is refused here. Later, members may come and go."""
        options = Options(
            self_correct=self.self_correct,
            trusted=self.trusted,
            loss=self.loss,
            quantile=self.quantile,
        )
        options.check(Task.REGRESSION, labelled=True)
        columns = self._columns()
        table = self._read(past, None)
        options.trusted_mask(table.forecasts.members)
        for name in sorted(set(columns.members or ()).difference(table.forecasts.members)):
            raise InputError(f"members names {name!r}, which is not in the table.", member=name)
        if self.cutoff_col != CUTOFF_COLUMNS[0] and columns.cutoff_in(table.frame) is None:
            raise frames.no_column(table.frame, self.cutoff_col, "cutoff_col")
        if actuals is None:
            if self.target_col != "y" and columns.truth_in(table.frame) is None:
                raise frames.no_column(table.frame, self.target_col, "target_col")
            return table, options, None
        truths = Actuals(actuals, table.forecasts, columns)
        table.forecasts = replace(table.forecasts, truth=truths.truth())
        return table, options, truths

    def _warn(self, table: Layout, blended: Blended) -> None:
        healths = explanation.member_health(table, blended.findings, self.model_)
        notes = [
            f"member {name!r} is {health.status}: {health.reason}"
            for name, health in healths.items()
            if health.status != "healthy"
        ]
        notes += [f"{what}: {count:,}" for what, count in table.skipped.items()]
        if unanswered := np.count_nonzero(np.isnan(blended.point)):
            notes.append(f"rows that no member answered, which are left empty: {unanswered:,}")
        if notes:
            more = [f"and {len(notes) - MOST_NAMED:,} more"] if len(notes) > MOST_NAMED else []
            details = "; ".join(notes[:MOST_NAMED] + more)
            warnings.warn(f"In these forecasts, {details}.", CorrectionWarning, stacklevel=3)
