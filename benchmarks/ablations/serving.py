"""Plans and services: within a budget, with few labels or none, and with a broken member."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import consensa
from benchmarks import answers, costs
from benchmarks.panels import Panel

PLANNING, SERVING = "consensa.planning", "consensa.serving"
MOST_ROWS = 8000
SWITCHES = {
    "stage calibration": mock.patch(
        f"{PLANNING}.calibration.fit_probabilities", lambda p, *_: np.zeros(2 + p.shape[1])
    ),
    "smoothed gains": mock.patch(f"{PLANNING}.chain.BORROWED_ROWS", 1e-9),
    "choice of order": mock.patch(f"{PLANNING}.chain.LEADERS", 0),
    "regret against everyone": mock.patch(f"{PLANNING}.held_out.LABEL_SHARE", 1.0),
    "cells by class": mock.patch(f"{PLANNING}.cells.GROUP_ROWS", 10**9),
    "best member as floor": mock.patch(f"{PLANNING}.plans.Plans._is_at_floor", lambda *_: False),
    "exchangeable members": mock.patch(f"{PLANNING}.exchange.groups", lambda *_: []),
    "alarms": mock.patch(f"{SERVING}.alarms.Alarms.add", lambda *_: None),
}
GUARDS = {
    "stage calibration": "Probabilities are reliable whichever members were asked.",
    "best member as floor": "A budget that affords the best member does no worse than it.",
    "alarms": "A first member that turns wrong is found and gone round.",
}


def _error(frame: pl.DataFrame, y: np.ndarray, prices: dict, budget: float, broken: bool) -> float:
    half = len(y) // 2
    blend = consensa.BlendClassifier(costs=prices).fit(frame[:half], y[:half])
    if broken:
        frame = frame.with_columns(pl.col(f"^{min(prices, key=prices.get)}__.*$").reverse())
    labels, _ = costs.serve(blend, frame, np.arange(half, len(y)), budget)
    return float(np.mean(labels != y[half:]))


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    if data is None:
        return
    for name, known in json.loads((data / "field/prices.json").read_text()).items():
        frame = pl.read_parquet(data / f"field/{name}.parquet")
        frame = frame.sample(fraction=1, shuffle=True, seed=0).head(MOST_ROWS)
        y = frame.drop_in_place("target").to_numpy()
        error = partial(_error, frame, y, known["prices"], known["prices"][known["best"]] / 2)
        yield name, partial(error, False)
        yield f"{name}, cheapest broken", partial(error, True)
    for path in sorted(data.glob("field/priced_*.parquet")):
        yield path.stem, lambda path=path: costs.metered(path, 1.1)[0]
    for name, drawn in answers.samples(data):
        yield name, lambda drawn=drawn: np.mean([answers.sampled(each, 4.0)[0] for each in drawn])
