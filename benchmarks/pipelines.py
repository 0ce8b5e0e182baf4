"""A feature that several members read goes wrong, a sixth of the way into the stream."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn import datasets

from benchmarks import panels
from benchmarks.panels import Panel, loss, predict, summary, table

FOLDER = Path("build/pipelines")  # made if it holds no .npz files
ROWS = 6_000  # a third each to train the members, to fit the blend and to serve
# Of `panels.members`: a linear model, nearest neighbours, extra trees, boosting and a network.
CLASSIFIERS, REGRESSORS = (0, 2, 4, 5, 6), (0, 1, 3, 4, 6)
STALE_ROWS = 200
FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "null, and imputed": lambda x: np.full_like(x, np.median(x)),
    "null on a fifth of the rows": lambda x: np.where(np.arange(len(x)) % 5, x, x.min()),
    "ten times as large": lambda x: 10 * x,
    "stale": lambda x: x[np.arange(len(x)) // STALE_ROWS * STALE_ROWS],
}
HITS = {"the best": [0], "the best two": [0, 1], "three of five": [0, 2, 4], "all": [0, 1, 2, 3, 4]}
BEHIND = 1.05


def build(X: np.ndarray, y: np.ndarray, path: Path) -> None:
    """Save the members' outputs with the feature that the trees rely on most sound, and faulty."""
    train, fit, serve = np.array_split(np.random.default_rng(0).permutation(len(y))[:ROWS], 3)
    classify = y.dtype.kind != "f"
    if classify:
        fit, serve = (rows[np.isin(y[rows], y[train])] for rows in (fit, serve))
        y = np.searchsorted(np.unique(y[train]), y)
    models = [panels.members(classify)[k] for k in (CLASSIFIERS if classify else REGRESSORS)]
    models = [model.fit(X[train], y[train]) for model in models]

    def outputs(rows: np.ndarray) -> np.ndarray:
        return np.stack([m.predict_proba(rows) if classify else m.predict(rows) for m in models], 1)

    saved = {"P": outputs(X[fit]), "y": y[fit], "Q": outputs(X[serve]), "truth": y[serve]}
    feature = models[2][-1].feature_importances_.argmax()
    for name, fault in FAULTS.items():
        rows = X[serve]
        rows[:, feature] = fault(rows[:, feature])
        saved[name] = outputs(rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **saved)


def streams(data: Path | None, folder: Path) -> Iterator[tuple[Panel, str, str, Panel, list[int]]]:
    """Each sound panel with a fault's name, whom it hits, the panel under it, and those members."""
    if not any(folder.glob("*.npz")):
        build(*datasets.load_digits(return_X_y=True), folder / "digits")
        for name in panels.FEATURES if data else ():
            build(*panels.read_features(data / f"{name}.parquet"), folder / Path(name).name)
    for path in sorted(folder.glob("*.npz")):
        saved = dict(np.load(path))
        panel = Panel(path.stem, *(saved[name] for name in ("P", "y", "Q", "truth")))
        for fault in FAULTS:
            for who, ranks in HITS.items():
                Q, hit = panel.Q.copy(), panel.ranking()[ranks].tolist()
                Q[after(panel), hit] = saved[fault][after(panel), hit]
                yield panel, fault, who, replace(panel, Q=Q), hit


def after(panel: Panel) -> slice:
    return slice(len(panel.Q) // 6, None)


def score(output: np.ndarray, panel: Panel) -> float:
    return loss(output[after(panel)], panel.truth[after(panel)])


def report(data: Path | None, folder: Path) -> None:
    ratios: dict[str, list[np.ndarray]] = {who: [] for who in HITS}
    blends = {}
    for panel, _, who, struck, hit in streams(data, folder):
        if panel.name not in blends:
            blends[panel.name] = panel.fit(), panel.fit(self_correct=False)
        on, off = blends[panel.name]
        told = struck.Q.copy()
        told[:, hit if who != "all" else []] = np.nan
        peers = struck.Q.mean(1), predict(off, struck.Q), predict(off, told)
        ours = score(predict(on, struck.Q), panel)
        ratios[who].append(ours / np.array([score(output, panel) for output in peers]))
    lines = []
    for who, found in ratios.items():
        mean, off, told = np.transpose(found)
        behind = f"{np.sum(mean > BEHIND)} of {len(mean)}"
        lines.append([who, summary(mean), summary(off), summary(told) * (who != "all"), behind])
    table(["members hit", "over the mean", "over off", "over told", "5% behind the mean"], lines)


def replayed(panel: Panel) -> Panel:
    """The best member sends its answers to the fitting rows again, as from a stale file."""
    Q, place = panel.Q.copy(), (after(panel), panel.ranking()[0])
    Q[place] = np.resize(panel.P[:, place[1]], Q[place].shape)
    return replace(panel, Q=Q)


def drift(data: Path | None) -> None:
    """No feature is wrong, but the rows have changed for all members."""
    lines = []
    for panel in panels.drifting(data):
        blends, ratios = (panel.fit(), panel.fit(self_correct=False)), []
        for Q in panel.Q, replayed(panel).Q:
            ours, off = (loss(predict(blend, Q), panel.truth) for blend in blends)
            ratios += [ours / loss(Q.mean(1), panel.truth), ours / off]
        lines.append([panel.name, *(f"{ratio:.2f}" for ratio in ratios)])
    over = ["over the mean", "over off"]
    table(["drift", *over, *(f"replay, {each}" for each in over)], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="public data; without it, scikit-learn's own")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    report(options.data, FOLDER)
    drift(options.data)


if __name__ == "__main__":
    main()
