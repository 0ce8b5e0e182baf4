"""One HTML page on a backtest of forecasts."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from consensa._utils.atomic import replacing
from consensa.forecast import scores, times
from consensa.forecast.backtest import Backtest
from consensa.forecast.history import History
from consensa.forecast.results import predict
from consensa.report import forecast_charts
from consensa.report.page import templates


class Trouble(NamedTuple):
    member: str
    origins: int
    last: str
    most_series: int


def write(path: str | os.PathLike[str], history: History, tested: Backtest, name: str) -> Path:
    with replacing(path) as draft:
        model, table = history.latest()
        health = predict(model, table, None).health
        lines = scores.score(tested, name) if len(tested.scored) else []
        page = templates.get_template("forecast.html").render(
            series=len(tested.forecasts.keys),
            members=len(tested.forecasts.members),
            origins=len(tested.cutoffs),
            choice=model.choice,
            verdict=_verdict(lines) if lines else ("silent", "No truths were found"),
            notes=history.notes,
            skipped=history.table.skipped,
            unwell={member: each for member, each in health.items() if each.status != "healthy"},
            scores=sorted(lines, key=_rank),
            percents=[f"{percent:g}" for percent in tested.percents],
            fans=forecast_charts.fans(tested),
            shares=forecast_charts.shares(tested) if len(tested.cutoffs) > 1 else None,
            coverage=forecast_charts.coverage(tested),
            troubles=_troubles(tested),
        )
        draft.write_text(page, encoding="utf-8")
    return Path(path)


def _rank(line: dict[str, Any]) -> tuple[int, float]:
    """The blend, the plain rules, and then the members from the best."""
    return ("blend", "rule", "member").index(line["kind"]), np.nan_to_num(line["relative_mae"])


def _verdict(lines: list[dict[str, Any]]) -> tuple[str, str]:
    """A status, for the colour, and the headline."""
    for column, words in (("relative_wis", "interval score"), ("relative_mae", "error")):
        if lines and np.isfinite(relative := lines[0][column]):
            side = "below" if relative <= 1 else "above"
            headline = f"The blend's {words} was {abs(1 - relative):.1%} {side} the median's"
            return "healthy" if relative <= 1 else "suspect", headline
    return "silent", "There are no errors to score the blend by"


def _troubles(tested: Backtest) -> list[Trouble]:
    troubles = []
    for member, counts in zip(tested.forecasts.members, tested.faults.T, strict=True):
        if counts.any():
            last = times.spell(tested.cutoffs[counts > 0][-1], tested.forecasts.dated)
            troubles.append(Trouble(member, int(np.count_nonzero(counts)), last, int(counts.max())))
    return sorted(troubles, key=lambda trouble: (-trouble.most_series, -trouble.origins))
