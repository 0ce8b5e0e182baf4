"""Forecasts of hubs, competitions, weather stations and demand, each from a rolling origin."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks import forecasts
from benchmarks.panels import Panel
from consensa.forecast.widths import Widths

FORECAST = "consensa.forecast"
SWITCHES = {
    "weights from skill": mock.patch(f"{FORECAST}.skill.POWER", 0.0),
    "weights within groups": mock.patch(f"{FORECAST}.skill.GROUP_POWER", 0.0),
    "faster forgetting": mock.patch(f"{FORECAST}.skill.FADES", (0.97,)),
    "few origins are short": mock.patch(f"{FORECAST}.skill.PRIOR_ORIGINS", 1e-9),
    "choice of trim": mock.patch(f"{FORECAST}.skill.TRIMS", ()),
    "biases": mock.patch(f"{FORECAST}.bias.fit", lambda data, point: ([], point)),
    "calm origins count more": mock.patch(f"{FORECAST}.bias.PRECISION_PRIOR", 1e12),
    "totals": mock.patch(f"{FORECAST}.bias.fit_total", lambda data, point: None),
    "stacking": mock.patch(f"{FORECAST}.stacking.MOST_MEMBERS", 0),
    "waves": mock.patch(f"{FORECAST}.fitting.WAVE", np.inf),
    "widths": mock.patch(f"{FORECAST}.widths.fit", lambda *_: Widths()),
    "scales within groups": mock.patch(f"{FORECAST}.intervals.LIKELY", 1.0),
    "chance of zero": mock.patch(f"{FORECAST}.intervals.ZERO_PRIOR", np.inf),
    "recent origins count more": mock.patch(f"{FORECAST}.trial.RECENCY", 1.0),
    "burn-in": mock.patch(f"{FORECAST}.holdout.BURN_IN", 0),
    "self-correction": mock.patch(f"{FORECAST}.findings.Findings.apply", lambda _, x, **__: x),
}
GUARDS = {
    "weights within groups": "A group or series can have its own best member.",
    "faster forgetting": "The weights follow a change in which member is best.",
    "waves": "What was learnt on the rise of a wave does no harm at its peak.",
    "totals": "Under squared error, the forecasts add up to the truths' total.",
    "widths": "Intervals cover as often as they promise.",
    "self-correction": "One broken member cannot take the answer down.",
}


def _score(run: Callable[[], dict[str, float]], name: str) -> float:
    return run()[name]


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    if data is None:
        return
    for name, teams, ensemble in forecasts.read_hubs(data / "field"):
        yield name, partial(_score, partial(forecasts.score_hub, teams, ensemble), "blend")
    table = pd.read_parquet(data / "field/series_m3.parquet")
    yield "m3", lambda: forecasts.score_m3(table)["blend"][1]
    for name, rows in forecasts.read_rolling(data / "field"):
        for score in ("rmse", "wis"):
            yield f"{name}, {score}", partial(_score, partial(forecasts.score_rolling, rows), score)
