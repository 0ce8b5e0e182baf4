"""BlendForecaster on public forecasts: its accuracy, the time of a fit, and its memory.

    python -m benchmarks.forecasts --data DIR [hubs] [m3] [rolling] [speed] [memory]

DIR/field holds these Parquet files; docs/forecast-method.md says where their data come from.

hub_*.parquet       a hub's long layout with its own ensemble, and the truth as `observed`
series_m3.parquet   unique_id, period, h, y, mase_scale, and a column for each entrant
stations_*.parquet  date, station, a column for each weather model, and y; two days ahead
cv_*.parquet        the output of statsforecast's cross_validation
"""

import argparse
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import consensa
from consensa.losses import pinball

HUB_KEYS = ["reference_date", "location", "target_end_date", "output_type_id"]
HUB_ORGANISERS = "FluSight-|CovidHub-|RSVHub-"
FIRST_HUB_ORIGIN = 10


def read_hubs(data):
    for path in sorted(data.glob("hub_*.parquet")):
        table = pd.read_parquet(path)
        for column in ("reference_date", "target_end_date"):
            table[column] = pd.to_datetime(table[column])
        own = table.model_id.str.match(HUB_ORGANISERS)
        ensemble = table[table.model_id.str.fullmatch(f"({HUB_ORGANISERS})ensemble")]
        yield path.stem, table[~own], ensemble.dropna()


def score_hub(teams, ensemble):
    """Each week is fitted on the weeks whose truth was out."""
    weeks = []
    for origin in np.sort(ensemble.reference_date.unique())[FIRST_HUB_ORIGIN:]:
        blend = consensa.BlendForecaster(target_col="observed")
        blend.fit(teams[teams.target_end_date < origin])
        weeks.append(blend.predict(teams[teams.reference_date == origin]))
    rows = ensemble.set_index(HUB_KEYS)[["observed", "value"]].assign(
        blend=pd.concat(weeks).set_index(HUB_KEYS).value,
        median=teams.groupby(HUB_KEYS).value.median(),
    )
    rows = rows.dropna()
    levels = rows.index.get_level_values("output_type_id")
    loss = {each: pinball(rows.observed, rows[each], levels).mean() for each in rows}
    low, high = (rows.xs(level, level="output_type_id") for level in (0.025, 0.975))
    inside = {
        f"{m} inside": low.observed.between(low[m], high[m]).mean() for m in ("blend", "value")
    }
    return {each: loss[each] / loss["value"] for each in ("blend", "median")} | inside


def hubs(data):
    print("| hub | blend | median | inside the blend's 95% | inside the hub's |")
    print("|---|---|---|---|---|")
    for name, teams, ensemble in read_hubs(data):
        scores = score_hub(teams, ensemble).values()
        print("| {} | {:.3f} | {:.3f} | {:.1%} | {:.1%} |".format(name, *scores))


def score_m3(table):
    """Fitted on every other series and scored on the rest, then the other way round."""
    table = table.rename(columns={"h": "ds"})
    scale = table.pop("mase_scale")
    members = table.drop(columns=["unique_id", "period", "ds", "y"])
    odd = pd.factorize(table.unique_id)[0] % 2 == 1
    halves = []
    for fitted in (odd, ~odd):
        blend = consensa.BlendForecaster(id_col=["period", "unique_id"]).fit(table[fitted])
        halves.append(blend.predict(table[~fitted].drop(columns="y")).consensa)
    scores = {}
    for name, forecast in {
        "blend": pd.concat(halves).sort_index(),
        "mean": members.mean(axis=1),
        "median": members.median(axis=1),
        "Theta, the winner": members.THETA,
    }.items():
        error = (forecast - table.y).abs()
        smape = (200 * error / (forecast.abs() + table.y.abs())).mean()
        scores[name] = smape, (error / scale).mean()
    return scores


def m3(data):
    print("| M3 | sMAPE | MASE |\n|---|---|---|")
    for name, (smape, mase) in score_m3(pd.read_parquet(data / "series_m3.parquet")).items():
        print(f"| {name} | {smape:.2f} | {mase:.3f} |")


def read_rolling(data):
    for path in sorted(data.glob("cv_*.parquet")):
        yield path.stem, pd.read_parquet(path)
    for path in sorted(data.glob("stations_*.parquet")):
        table = pd.read_parquet(path).rename(columns={"station": "unique_id", "date": "ds"})
        yield path.stem, table.assign(cutoff=table.ds - pd.Timedelta(days=2))


def score_rolling(table):
    scores, rows = consensa.BlendForecaster().backtest(table, return_forecasts=True)
    blend, mean = scores.iloc[0], scores.iloc[1]
    totals = {"total": 1 + blend.bias / rows.y.mean(), "mean's": 1 + mean.bias / rows.y.mean()}
    return {"rmse": blend.rmse / mean.rmse, "wis": blend.wis, "80": blend.coverage_80} | totals


def rolling(data):
    print("| data | RMSE over the mean's | inside 80% | total over the truths' | the mean's |")
    print("|---|---|---|---|---|")
    for name, table in read_rolling(data):
        rmse, _, inside, total, means = score_rolling(table).values()
        print(f"| {name} | {rmse:.3f} | {inside:.1%} | {total:.2f} | {means:.2f} |")


def speed(data):
    def fastest(work, *arguments, **options):
        seconds = []
        for _ in range(5):
            start = time.perf_counter()
            work(*arguments, **options)
            seconds.append(time.perf_counter() - start)
        return min(seconds)

    print("| data | rows | fit | pandas' pivot |\n|---|---|---|---|")
    for name, teams, _ in read_hubs(data):
        fit = fastest(consensa.BlendForecaster(target_col="observed").fit, teams)
        pivot = fastest(teams.pivot, index=HUB_KEYS, columns="model_id", values="value")
        print(f"| {name} | {len(teams):,} | {fit:.2f} s | {pivot:.2f} s |")


def memory(_):
    """A large retailer's table. The peak is the whole process's, so this runs first."""
    series, days, members, origins = 30_000, 28, 10, 3
    rng = np.random.default_rng(0)
    item, origin, step = np.indices((series, origins, days), np.int32).reshape(3, -1)
    rate = rng.lognormal(0, 1.5, series)[item] * (1 + 0.3 * np.sin(2 * np.pi * step / 7))
    cutoff = np.datetime64("2024-01-01", "s") + (origin * days).astype("timedelta64[D]")
    names = pd.Index([f"item_{k}" for k in range(series)])
    ds = cutoff + (step + 1).astype("timedelta64[D]")
    table = pd.DataFrame({"unique_id": names[item], "ds": ds, "cutoff": cutoff})
    table["y"] = rng.poisson(rate)
    for member in range(members):
        own_bias = rng.lognormal(0, 0.1 + 0.04 * member, series)[item]
        table[f"m{member}"] = rate * own_bias * rng.lognormal(0, 0.1, len(rate))
    table.loc[(item < 100) & (origin == 1), "m0"] *= 1000
    del item, origin, step, rate, cutoff, ds, own_bias
    start = time.perf_counter()
    blend = consensa.BlendForecaster().fit(table)
    seconds = time.perf_counter() - start
    blend.predict(table[table.cutoff == table.cutoff.max()], level=[80, 95])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB
    print(f"{len(table):,} rows of {members} members: fit {seconds:.1f} s, peak {peak:.2f} GiB")


def main():
    parts = {part.__name__: part for part in (memory, speed, hubs, m3, rolling)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()}")
    warnings.simplefilter("ignore", consensa.CorrectionWarning)
    for name, part in parts.items():
        if name in (arguments.parts or parts):
            part(arguments.data / "field")
            print(flush=True)


if __name__ == "__main__":
    main()
