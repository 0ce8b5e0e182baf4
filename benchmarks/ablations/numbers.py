"""Blends of numbers: with all labels, few or none, and for a quantile."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import consensa
from benchmarks.panels import Panel

NUMBERS = "consensa.methods.numbers"
SWITCHES = {
    "sizes": mock.patch("consensa.stats.sizes.PARAMETERS", np.inf),
}


def _hub(path: Path) -> Panel:
    """The teams' medians, cut in two by the date on which they were made."""
    table = pl.read_parquet(path).filter(
        pl.col("output_type_id") == 0.5, ~pl.col("model_id").str.contains("^(FluSight|.*Hub)-")
    )
    keys = ["reference_date", "target_end_date", "location", "observed"]
    wide = table.drop_nulls().pivot("model_id", index=keys, values="value").sort(keys)
    return _halves(path.stem, wide.drop(keys).to_numpy(), wide["observed"].to_numpy())


def _halves(name: str, outputs: np.ndarray, y: np.ndarray) -> Panel:
    outputs, y, half = outputs.astype(float), y.astype(float), len(y) // 2
    outputs = outputs[:, np.isfinite(outputs[:half]).mean(0) > 0.05]
    return Panel(name, outputs[:half], y[:half], outputs[half:], y[half:])


def _public(data: Path) -> Iterator[Panel]:
    yield from map(_hub, sorted(data.glob("field/hub_*.parquet")))
    for path in sorted(data.glob("pipelines/*.npz")):
        stored = np.load(path)
        if stored["fit"].ndim == 2:
            outputs = np.r_[stored["fit"], stored["sound"]]
            yield _halves(path.stem, outputs, np.r_[stored["fit_y"], stored["test_y"]])
    for name, step in (
        ("series_m3", 7),
        ("stations_srft", 5),
        ("cv_tourism", 1),
        ("cv_carparts", 3),
    ):
        table = pl.read_parquet(data / f"field/{name}.parquet").gather_every(step)
        outputs = table.select(pl.selectors.float()).select(
            pl.exclude("y", "mase_scale", "^.*-(lo|hi)-.*$")
        )
        yield _halves(name, outputs.to_numpy(), table["y"].to_numpy())


def _loss(panel: Panel, rows: np.ndarray | slice, labelled: bool, **options: object) -> float:
    """The loss that was asked for; the root of it, if it is the squared error."""
    blend = consensa.BlendRegressor(self_correct=False, **options)
    blend.fit(panel.P[rows], panel.y[rows] if labelled else None)
    miss = panel.truth - blend.predict(panel.Q)
    if level := blend.quantile:
        return float(np.maximum(level * miss, (level - 1) * miss).mean())
    return float(np.sqrt(np.mean(miss**2)))


def number_panels(panels: list[Panel], data: Path | None) -> list[Panel]:
    return [p for p in panels if p.kind == "numbers"] + list(_public(data) if data else ())


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    for panel in number_panels(panels, data):
        count, every = len(panel.y), slice(None)
        yield panel.name, partial(_loss, panel, every, True)
        yield f"{panel.name}, no labels", partial(_loss, panel, every, False)
        yield (
            f"{panel.name}, 90%",
            partial(_loss, panel, every, True, loss="quantile", quantile=0.9),
        )
        for few in (30, 200):
            rows = np.sort(np.random.default_rng(0).permutation(count)[:few])
            yield f"{panel.name}, {few} labels", partial(_loss, panel, rows, True)
