"""The public estimator over series."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from consensa import saving
from consensa.engine import Options
from consensa.errors import CorrectionWarning, InputError
from consensa.forecast import (
    backtest,
    explanation,
    fitting,
    frames,
    long,
    record,
    results,
    scores,
    unrelated,
)
from consensa.forecast.actuals import Actuals
from consensa.forecast.history import History
from consensa.forecast.layout import CUTOFF_COLUMNS, Columns, Known, Layout
from consensa.forecast.model import Model
from consensa.forecast.wide import Wide
from consensa.health import Health
from consensa.panel import Task
from consensa.saving import pickles
from consensa.saving.format2 import pickles as format2

format2.register("forecast")

MOST_NAMED = 20  # A warning with more notes would not be read.
_OPTIONS = ("loss", "quantile", "self_correct", "trusted")

Levels = float | Sequence[float] | None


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
        absent, which gives a robust consensus and a warning."""
        history = self.read(past, actuals)
        self.skipped_ = dict(history.table.skipped)
        if history.notes:
            warnings.warn(" ".join(history.notes), CorrectionWarning, stacklevel=2)
        return self._adopt(fitting.fit(history.table.forecasts, history.options))

    def predict(self, now: Any, level: Levels = None) -> Any:
        """The blend, in the layout of `now`. `level` lists intervals as percentages; without it
        the result has the members' own quantile levels."""
        table = self.read_new(now)
        result = results.predict(self.model_, table, level)
        _warn(table, result)
        return result.frame

    def explain(self, now: Any) -> Any:
        """A frame with a line for each row and member: its forecast, share, status and reason."""
        table = self.read_new(now)
        blended = self.model_.predict(table.forecasts, np.empty(0))
        return explanation.lines(table, blended, self.model_)

    def health(self, now: Any) -> dict[str, Health]:
        """Each member's status on these forecasts, with the reason and the series concerned."""
        table = self.read_new(now)
        blended = self.model_.predict(table.forecasts, np.empty(0))
        return explanation.member_health(table, blended.findings, self.model_)

    def backtest(
        self,
        history: Any,
        actuals: Any = None,
        *,
        level: Levels = None,
        progress: bool = True,
        return_forecasts: bool = False,
    ) -> Any:
        """Fit at each origin on the truths known by then. Returns a frame of scores, with a line
        for the blend, each plain rule and each member. It needs no fit, and changes none.

        With `return_forecasts`, returns that and a wide frame of the rows that were scored.
        """
        read = self.read(history, actuals)
        read.require_truths()
        with _progress(progress) as show:
            tested = backtest.run(read, level, show)
        lines = frames.from_lines(scores.score(tested, self.name), like=read.table.frame)
        return (lines, tested.frame(read.table, self.name)) if return_forecasts else lines

    def report(
        self, history: Any, actuals: Any = None, path: str | os.PathLike[str] = "report.html"
    ) -> Any:
        """Write one self-contained HTML page on a backtest and the latest forecasts."""
        from consensa.report import forecast

        read = self.read(history, actuals)
        with _progress(True) as show:
            return forecast.write(path, read, backtest.run(read, None, show), self.name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend for `consensa.load`. The file names the series, and holds no truths."""
        check_is_fitted(self)
        saving.write_document(path, record.write(self.columns(), self.model_))

    def __getstate__(self) -> dict[str, Any]:
        tree = record.write(self.columns(), self.model_) if hasattr(self, "model_") else None
        state = pickles.pack(super().__getstate__(), tree)
        state.pop("choice_", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(pickles.attributes(type(self), state))
        if tree := pickles.unpack_forecaster(state):
            self._adopt(record.read(tree)[1])

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.members_ = model.members
        self.choice_ = model.choice
        self.weights_ = model.pool.overall(len(model.members))
        return self

    def columns(self) -> Columns:
        if isinstance(self.members, str):
            raise InputError(f"members must be a list of names, such as [{self.members!r}].")
        members = None if self.members is None else [str(name) for name in self.members]
        names = (self.id_col, self.time_col, self.cutoff_col, self.target_col)
        return Columns(*names, members, self.name)

    def _read(self, table: Any, known: Known) -> Layout:
        columns = self.columns()
        frame = frames.as_frame(table, "the forecasts", columns.keys)
        return (long.Long if long.is_long(frame.columns, columns) else Wide)(frame, columns, known)

    def read_new(self, now: Any, model: Model | None = None) -> Layout:
        if model is None:
            check_is_fitted(self)
            model = self.model_
        return self._read(
            now, Known(model.calendar, model.members, model.unrelated, model.key_columns)
        )

    def read(self, past: Any, actuals: Any = None) -> History:
        """A name that matches nothing is refused here. Later, members may come and go."""
        options = Options(**{name: getattr(self, name) for name in _OPTIONS})
        options.check(Task.REGRESSION, labelled=True)
        columns = self.columns()
        truths = None if actuals is None else Actuals(actuals, columns)
        table = self._read(past, Known(step=None if truths is None else truths.time.step()))
        options.trusted_mask(table.forecasts.members)
        for name in sorted(set(columns.members or ()).difference(table.forecasts.members)):
            raise InputError(f"members names {name!r}, which is not in the table.", member=name)
        if self.cutoff_col != CUTOFF_COLUMNS[0] and columns.cutoff_in(table.frame) is None:
            raise frames.no_column(table.frame, self.cutoff_col, "cutoff_col")
        if truths is not None:
            truths.join(table.forecasts, nearest=table.times_are_counted)
            table.forecasts = replace(table.forecasts, truth=truths.truth())
        elif self.target_col != "y" and columns.truth_in(table.frame) is None:
            raise frames.no_column(table.frame, self.target_col, "target_col")
        if isinstance(table, Wide) and self.members is None:
            table.forecasts = unrelated.leave_out(table.forecasts, self.trusted or ())
            for name in table.forecasts.unrelated:
                table.skipped[f"values of {name}, which is no forecast"] = len(table.forecasts)
        return History(table, options, truths)


def restore(document: dict[str, Any]) -> BlendForecaster:
    """The forecaster of a saved file."""
    columns, model = record.read(document)
    options = {name: getattr(model.options, name) for name in _OPTIONS}
    return BlendForecaster(**vars(columns), **options)._adopt(model)


def _warn(table: Layout, result: results.Result) -> None:
    notes = [
        f"member {name!r} is {health.status}: {health.reason}"
        for name, health in result.health.items()
        if health.status != "healthy"
    ]
    notes += [f"{what}: {count:,}" for what, count in table.skipped.items()]
    if result.unanswered:
        notes.append(f"rows that no member answered, which are left empty: {result.unanswered:,}")
    if notes:
        more = [f"and {len(notes) - MOST_NAMED:,} more"] if len(notes) > MOST_NAMED else []
        details = "; ".join(notes[:MOST_NAMED] + more)
        warnings.warn(f"In these forecasts, {details}.", CorrectionWarning, stacklevel=3)


@contextmanager
def _progress(shown: bool) -> Iterator[backtest.Progress]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    visible = shown and (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, disable=not visible) as bar:
        task = bar.add_task("Backtesting", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
