"""Numbers of mixed sizes and awkward shapes, beside the better of the mean and the median.

With --data, also field/series_m3.parquet and field/hub_*.parquet, as benchmarks.forecasts reads
them. Their rows are given to the blend without any keys.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import consensa
from benchmarks.forecasts import read_hubs
from benchmarks.panels import summary, table
from benchmarks.shapes import SHAPES, draw

HUB_WEEKS = 6, 10, 15  # of the season, before the fit
LEAST_ANSWERED = 0.05  # of the fitting rows, for a team to be a member
FITTED_ROWS = 30, 1_000
NEW_ROWS = 3_000
SEEDS = 5


def ratios(X, y, fitted, scored, loss):
    """With labels and without, over the better plain rule. Also that rule's loss."""
    plain = min(loss(rule(X[scored], 1) - y[scored]) for rule in (np.nanmean, np.nanmedian))
    blends = (consensa.BlendRegressor().fit(X[fitted], labels) for labels in (y[fitted], None))
    return [loss(blend.predict(X[scored]) - y[scored]) / plain for blend in blends], plain


def m3(folder):
    """Each series is put in units of its own. Fitted on every other series."""
    frame = pd.read_parquet(folder / "series_m3.parquet")
    series = pd.factorize(frame.unique_id)[0]
    units = 10 ** np.random.default_rng(0).uniform(-2, 2, series.max() + 1)[series]
    X = frame.drop(columns=["unique_id", "period", "h", "y", "mase_scale"]).to_numpy(float)
    odd = series % 2 == 1
    scale = (frame.mase_scale.to_numpy() * units)[~odd]
    y = frame.y.to_numpy() * units
    found = ratios(X * units[:, None], y, odd, ~odd, lambda errors: np.mean(abs(errors) / scale))
    yield "M3 (MASE)", *found


def hubs(folder):
    """The teams' median forecasts. Fitted once, and scored on the rest of the season."""
    keys = ["reference_date", "target_end_date", "location", "observed"]
    for name, teams, ensemble in read_hubs(folder):
        medians = teams[teams.output_type_id == 0.5].dropna()
        wide = medians.pivot(index=keys, columns="model_id", values="value")
        made, due, _, y = (wide.index.get_level_values(key).to_numpy() for key in keys)
        for week in HUB_WEEKS:
            origin = np.sort(ensemble.reference_date.unique())[week]
            X = wide.loc[:, wide[due < origin].notna().mean() > LEAST_ANSWERED].to_numpy(float)
            heard = ~np.isnan(X).all(1)
            split = heard & (due < origin), heard & (made >= origin)
            found = ratios(X, y.astype(float), *split, lambda errors: np.mean(abs(errors)))
            yield f"{name}, from week {week} (MAE)", *found


def generated(shape, rows, seed):
    X, y, size = draw(shape, rows + NEW_ROWS, seed)
    split = slice(rows), slice(rows, None)
    return ratios(X, y, *split, lambda errors: np.sqrt(np.mean((errors / size[rows:]) ** 2)))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="public data")
    data = parser.parse_args().data
    warnings.simplefilter("ignore", consensa.CorrectionWarning)
    if data:
        lines = [
            [name, f"{plain:.4g}", *(f"{ratio:.3f}" for ratio in found)]
            for name, found, plain in (*m3(data / "field"), *hubs(data / "field"))
        ]
        table(["data", "plain rule's loss", "with labels", "without"], lines)
    lines = []
    for shape, words in SHAPES.items():
        found = np.array(
            [[generated(shape, n, seed) for seed in range(SEEDS)] for n in FITTED_ROWS]
        )
        lines.append([words, *(summary(each[:, k]) for k in (0, 1) for each in found)])
    header = [f"{n:,} rows{kind}" for kind in ("", ", no labels") for n in FITTED_ROWS]
    table(["generated", *header], lines)


if __name__ == "__main__":
    main()
