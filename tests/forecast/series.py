"""Simulated forecasts whose best blend is known."""

import numpy as np
import pandas as pd
from scipy.stats import norm

KEYS = ["unique_id", "ds", "cutoff"]
HUB_KEYS = ["location", "reference_date", "target_end_date"]


def wide(errors=(0.04, 0.05, 0.06, 0.05), series=30, origins=6, steps=8, noise=0.03, seed=0):
    """Seasonal series of many sizes. Members a, b, ... err by these shares of the level."""
    rng = np.random.default_rng(seed)
    item, origin, step = np.indices((series, origins, steps)).reshape(3, -1)
    day = origin * steps + step + 1
    season = 1 + 0.4 * np.sin(2 * np.pi * day / 7 + rng.uniform(0, 6, series)[item])
    level = 10 ** rng.uniform(1, 4, series)[item] * season
    start = pd.Timestamp("2024-01-01")
    table = {
        "unique_id": [f"s{k:02}" for k in item],
        "ds": start + pd.to_timedelta(day, "D"),
        "cutoff": start + pd.to_timedelta(origin * steps, "D"),
        "y": level * (1 + rng.normal(0, noise, len(day))),
    }
    for name, error in zip("abcdefgh", errors, strict=False):
        table[name] = level * (1 + rng.normal(0, error, len(day)))
    return pd.DataFrame(table)


def long(table, levels=(0.05, 0.25, 0.5, 0.75, 0.95), width=0.05):
    """The same as a hub has it, with normal quantiles about each point."""
    names = {"unique_id": "location", "cutoff": "reference_date", "ds": "target_end_date"}
    rows = table.melt([*KEYS, "y"], var_name="model_id").rename(columns=names)
    rows["horizon"] = (rows.target_end_date - rows.reference_date).dt.days
    rows = rows.merge(pd.DataFrame({"output_type": "quantile", "output_type_id": levels}), "cross")
    return rows.assign(value=rows.value * (1 + width * norm.ppf(rows.output_type_id)))


def split(table):
    """The earlier origins, and the last."""
    cutoff = table.get("cutoff", table.get("reference_date"))
    last = cutoff == cutoff.max()
    return table[~last], table[last].reset_index(drop=True)


def error(forecast, table):
    """Root mean square, in shares of the truth."""
    return np.sqrt(np.mean((np.asarray(forecast) / table.y - 1) ** 2))
