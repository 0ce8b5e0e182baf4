"""What a budget buys: on paid services, on language models, and in an ensemble's time."""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import ensemble, linear_model, neighbors, neural_network
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import consensa
from benchmarks.panels import loss, read_features, summary, table

SEEDS = (1, 5, 10)  # of the halves; the figures of FrugalML in prices.json are for these
BATCH = 250
TABLES = [
    "tables/adult",
    "tables/noaa_weather",
    "paper/chess_krvk",
    "paper/electricity",
    "paper/letter",
    "paper/penbased",
    "paper/skin_nonskin",
]
MOST_ROWS = 20_000
REPEATS = 3


def serve(blend, frame: pl.DataFrame, rows: np.ndarray, budget) -> tuple[np.ndarray, float]:
    """The labels, and the mean cost. A request is a row's number, which each member looks up."""

    def member(name: str):
        columns = {part: frame[f"{name}__{part}"].to_numpy() for part in ("label", "confidence")}
        return lambda asked: {part: column[asked] for part, column in columns.items()}

    service = blend.connect({name: member(name) for name in blend.members_}, budget=budget)
    labels = [service.predict(batch) for batch in np.array_split(rows, len(rows) // BATCH)]
    return np.concatenate(labels), sum(own["cost"] for own in service.usage().values()) / len(rows)


def services(data: Path) -> None:
    """Budgets are shares of the best service's price."""
    lines, ratios, matches = [], [], []
    for name, known in json.loads((data / "field/prices.json").read_text()).items():
        frame = pl.read_parquet(data / f"field/{name}.parquet")
        y = frame.drop_in_place("target").to_numpy()
        price = known["prices"][known["best"]]
        budgets = [float(share) * price for share in known["frugalml_error"]] + ["best_member"]
        errors, costs, alone = [], [], []
        for seed in SEEDS:
            fit, test = halves(len(y), seed)
            blend = consensa.BlendClassifier(costs=known["prices"]).fit(frame[fit], y[fit])
            served = [serve(blend, frame, test, budget) for budget in budgets]
            errors.append([np.mean(labels != y[test]) for labels, _ in served])
            costs.append(served[-1][1] / price)
            alone.append(np.mean(frame[f"{known['best']}__label"].to_numpy()[test] != y[test]))
        *ours, matched = np.mean(errors, 0)
        pairs = list(zip(ours, known["frugalml_error"].values(), strict=True))
        ratios += [own / peer for own, peer in pairs]
        matches.append(np.mean(costs))
        cells = [f"{own:.1%} ({peer:.1%})" for own, peer in pairs]
        cells += [f"{np.mean(alone):.1%}", f"{matched:.1%} for {matches[-1]:.2f}"]
        lines.append([name.removeprefix("apis_"), *cells])
    header = ["error (FrugalML's)", "at 0.25", "at 0.5", "at 1", "best service", '"best_member"']
    table(header, lines)
    print(f"Error over FrugalML's: {summary(ratios)}. Price to match: {summary(matches)}.\n")


def halves(rows: int, seed: int) -> list[np.ndarray]:
    return np.split(np.random.RandomState(seed).permutation(rows), [rows // 2])


def metered(path: Path, share: float) -> tuple[float, float, float]:
    """With each call's real cost, at a share of the best model's price: the error, that model's
    error, and the bill over the budget. The new rows are served five times, 20 at a time."""
    frame = pl.read_parquet(path)
    y = frame.drop_in_place("target").to_numpy()
    said = {name: frame[name].to_numpy() for name in frame.columns if "__" not in name}
    paid = {name: frame[f"{name}__cost"].to_numpy() for name in said}
    calls = {n: lambda rows, n=n: consensa.Reply(said[n][rows], paid[n][rows]) for n in said}
    runs = []
    for fit, test in (halves(len(y), seed) for seed in range(10)):
        prices = {name: own[fit].mean() for name, own in paid.items()}
        best = max(said, key=lambda name: np.mean(said[name][fit] == y[fit]))
        blend = consensa.BlendClassifier(costs=prices, on_empty="missing")
        blend.fit({name: own[fit] for name, own in said.items()}, y[fit])
        service, rows = blend.connect(calls, budget=share * prices[best]), np.tile(test, 5)
        labels = [service.predict(batch) for batch in np.array_split(rows, len(rows) // 20)]
        bill = sum(own["cost"] for own in service.usage().values()) / len(rows)
        errors = np.concatenate(labels) != y[rows], said[best][test] != y[test]
        runs.append([*map(np.mean, errors), bill / (share * prices[best])])
    return tuple(np.mean(runs, 0))


def language_models(data: Path) -> None:
    lines = []
    for path in sorted(data.glob("field/priced_*.parquet")):
        for share in (0.5, 1.1):
            error, best, bill = metered(path, share)
            lines.append([f"{path.stem} at {share}", f"{error:.1%}", f"{best:.1%}", f"{bill:.2f}"])
    table(["", "error", "best model's", "bill over budget"], lines)


def members() -> list:
    def scaled(model):
        return make_pipeline(StandardScaler(), model)

    network = neural_network.MLPClassifier(
        (64,), early_stopping=True, learning_rate_init=0.01, random_state=0
    )
    boosting = ensemble.HistGradientBoostingClassifier(l2_regularization=1, random_state=0)
    return [
        ("logistic", scaled(linear_model.LogisticRegression(max_iter=300))),
        ("neighbours", scaled(neighbors.KNeighborsClassifier(10))),
        ("forest", ensemble.RandomForestClassifier(random_state=0)),
        ("boosting", boosting),
        ("network", scaled(network)),
    ]


def timed(model, X: np.ndarray, clock) -> float:
    seconds = []
    for _ in range(REPEATS):
        start = clock()
        model.predict_proba(X)
        seconds.append(clock() - start)
    return min(seconds)


def ensembles(data: Path, clock) -> None:
    """Both are fitted on one half, with the same members and folds, and predict the other."""
    lines, speeds, ratios = [], [], []
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    for name in TABLES:
        X, y = read_features(data / f"{name}.parquet")
        half = min(len(y), MOST_ROWS) // 2
        X, new, y, truth = train_test_split(
            X, y, train_size=half, test_size=half, stratify=y, random_state=0
        )
        ours = consensa.EnsembleClassifier(members(), cv=folds, costs="time", budget="auto")
        stack = ensemble.StackingClassifier(members(), cv=folds)
        models = [model.fit(X, y) for model in (ours, stack)]
        losses = [loss(model.predict_proba(new), truth) for model in models]
        seconds = [timed(model, new, clock) for model in models]
        everyone = loss(ours.set_params(budget=None).predict_proba(new), truth)
        speeds.append(seconds[1] / seconds[0])
        ratios.append(losses[0] / losses[1])
        cells = [f"{1000 * each:.0f} ms" for each in seconds] + [f"{speeds[-1]:.1f}"]
        lines.append([Path(name).name, *cells, *(f"{each:.4f}" for each in (*losses, everyone))])
    header = ["", "time", "stacking's", "times as fast", "log-loss", "stacking's", "no budget"]
    table(header, lines)
    speed = np.exp(np.log(speeds).mean())
    print(f"{speed:.1f} times as fast, with {summary(ratios)} of stacking's log-loss.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--only", choices=["services", "language_models", "ensembles"])
    parser.add_argument("--cpu", action="store_true", help="time by CPU, for a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    if options.only in (None, "services"):
        services(options.data)
    if options.only in (None, "language_models"):
        language_models(options.data)
    if options.only in (None, "ensembles"):
        ensembles(options.data, time.process_time if options.cpu else time.perf_counter)


if __name__ == "__main__":
    main()
