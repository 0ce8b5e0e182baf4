"""Blends of numbers: with all labels, few or none, and for a quantile."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import consensa
from benchmarks.panels import Panel


def _patch(name: str, value: object) -> object:
    return mock.patch(f"consensa.methods.numbers.{name}", value)


def _nothing(*arguments: object) -> None:
    """Stands in for a step that is skipped, or a test that never passes."""


SWITCHES = {
    "sizes": mock.patch("consensa.stats.sizes.PARAMETERS", np.inf),
    "units": _patch("units.find", _nothing),
    "bounds": _patch("bounds.Bounds.crossed", _nothing),
    "weights_by_skill": _patch("stages.Stages.weigh_by_skill", _nothing),
    "regression": _patch("stages.Stages.regress", _nothing),
    "cautious_ridge": _patch("stages.CAUTIOUS_ROWS", np.inf),
    "margin": _patch("stages.Stages.add_margin", _nothing),
    "line": _patch("stages.Stages.rescale", _nothing),
    "far_ahead": _patch("holdout.Holdout.far_ahead", _nothing),
    "risk_limit": _patch("holdout.RISK", 1e6),
    "drift": _patch("holdout.DRIFT", np.inf),
    "recency": _patch("holdout.RECENCY", 1.0),
    "clips": _patch("labelled.CLIPS", ()),
    "spikes": _patch("labelled.SPIKE_GAIN", np.inf),
    "bounded_leverage": _patch("rows.DISAGREEMENT", 0.0),
    "absurd_labels": _patch("rows.ABSURD", 1e100),
    "clip_without_labels": _patch("agreement.CLIP_BY_INFLATION", ()),
    "drift_without_labels": _patch("agreement.drifts", _nothing),
    "wild_members": _patch("agreement.EQUAL_UP_TO", 1e100),
}
GUARDS = {
    "units": "A member in other units is converted and used.",
    "bounds": "Results keep to the bounds that labels show.",
    "far_ahead": "A far better member is followed from a dozen labels.",
    "spikes": "Spikes that one member gets right are kept.",
    "absurd_labels": "A label that is a mistake does not move the fit.",
    "clip_without_labels": "Members with heavy tails do not ruin the blend.",
    "wild_members": "One member cannot take the answer down.",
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
    steps = {"series_m3": 7, "stations_srft": 5, "cv_tourism": 1, "cv_carparts": 3}
    for name, step in steps.items():
        table = pl.read_parquet(data / f"field/{name}.parquet").gather_every(step)
        points = table.select(pl.selectors.float().exclude("y", "mase_scale", "^.*-(lo|hi)-.*$"))
        yield _halves(name, points.to_numpy(), table["y"].to_numpy())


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
