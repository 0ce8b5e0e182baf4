"""Accuracy with healthy members: with labels, with 100 of them, with none, and on subsets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

import consensa
from benchmarks import peers
from benchmarks.panels import Panel, load, loss, predict, summary, table

LABELLED = [peers.stacking, peers.greedy, peers.tempered, peers.best_member]
VOTES = ["crowd_bluebird", "ml_apis_imdb", "cifar10_labels", "dream_s1"]


def against(panels: list[Panel], rivals: list, labelled: bool) -> list[str]:
    ours = [loss(predict(p.fit(labelled), p.Q), p.truth) for p in panels]
    return [summary(np.divide(ours, [loss(f(p), p.truth) for p in panels])) for f in rivals]


def first_hundred(panel: Panel) -> Panel:
    return replace(panel, P=panel.P[:100], y=panel.y[:100])


def subsets(panels: list[Panel], method: str, out: int) -> str:
    rng, ratios = np.random.default_rng(0), []
    for panel in (p for p in panels if p.P.shape[1] > out + 1):
        whole = panel.fit(method=method, self_correct=False)
        for _ in range(5):
            gone, gappy = rng.choice(panel.P.shape[1], out, replace=False), panel.Q.copy()
            rest, gappy[:, gone] = panel.without(gone), np.nan
            refit = predict(rest.fit(method=method, self_correct=False), rest.Q)
            ratios.append(loss(predict(whole, gappy), panel.truth) / loss(refit, panel.truth))
    return summary(ratios)


def read_votes(data: Path, name: str) -> tuple[pl.DataFrame, np.ndarray]:
    frame = pl.read_parquet(data / "predictions" / f"{name}.parquet")
    if "worker" in frame.columns:
        frame = frame.pivot("worker", index=["item", "target"], values="answer").drop("item")
    return frame.drop("target", pl.selectors.ends_with("__confidence")), frame["target"].to_numpy()


def dawid_skene(votes: np.ndarray, iterations: int = 100):
    """crowd-kit's model, as a call that fits and predicts."""
    import pandas as pd
    from crowdkit.aggregation import DawidSkene

    task, worker = np.nonzero(~pd.isna(votes))
    long = pd.DataFrame({"task": task, "worker": worker, "label": votes[task, worker]})
    return lambda: DawidSkene(n_iter=iterations).fit_predict(long).sort_index().to_numpy()


def thinned(data: Path, name: str, answers: int, repeats: int) -> list[str]:
    """A crowd made of full votes, by keeping a few at random on each row."""
    frame, truth = read_votes(data, name)
    classes, votes = np.unique(frame.to_numpy(), return_inverse=True)
    errors, truth = [], np.searchsorted(classes, truth)
    for rng in map(np.random.default_rng, range(repeats)):
        kept = np.where(rng.random(frame.shape).argsort(1) < answers, votes, np.nan)
        blends = consensa.BlendClassifier(), consensa.BlendClassifier("vote", self_correct=False)
        labels = [blend.fit(kept).predict(kept) for blend in blends] + [dawid_skene(kept, 30)()]
        errors.append([np.mean(each != truth) for each in labels])
    return [f"{name}, {answers} of {frame.width}", *(f"{e:.4f}" for e in np.mean(errors, 0))]


def main() -> None:
    panels, data = load(__doc__)
    kinds = {kind: [p for p in panels if p.kind == kind] for kind in ("classes", "numbers")}
    print(*(f"{kind}: {', '.join(p.name for p in each)}\n" for kind, each in kinds.items()))
    lines = []
    for kind, each in kinds.items():
        lines.append([kind, *against(each, LABELLED, True)])
        lines.append([f"{kind}, 100 rows", *against([*map(first_hundred, each)], LABELLED, True)])
    table(["auto over", "stacking", "greedy", "greedy, tempered", "best member"], lines)
    rules = [peers.mean, peers.median]
    table(
        ["consensus over", "mean", "median"],
        [[k, *against(v, rules, False)] for k, v in kinds.items()],
    )
    lines = []
    for method in ("auto", "consensus", "confidence", "greedy"):
        usable = kinds["classes"] if method == "confidence" else panels
        lines.append([method, subsets(usable, method, 1), subsets(usable, method, 3)])
    table(["over a refit", "one member out", "three out"], lines)
    if data:
        votes_without_labels(data)


def votes_without_labels(data: Path) -> None:
    lines = []
    for name in VOTES:
        votes, truth = read_votes(data, name)
        labels = [
            consensa.BlendClassifier(m, self_correct=m == "auto").fit(votes).predict(votes)
            for m in ("auto", "vote")
        ]
        labels.append(dawid_skene(votes.to_numpy(), 10 if votes.width > 100 else 100)())
        lines.append([name, *(f"{np.mean(each != truth):.4f}" for each in labels)])
    for crowd in [("crowd_bluebird", 4, 20), ("dream_s1", 3, 1), ("dream_s1", 10, 1)]:
        lines.append(thinned(data, *crowd))
    table(["error", "consensus", "majority vote", "Dawid-Skene"], lines)


if __name__ == "__main__":
    main()
