"""How near the estimates come, when the status changes, and whether promises hold."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.isotonic import IsotonicRegression

from benchmarks.panels import Panel, drifting, load, loss, predict, table

CHUNK = 500  # rows for each estimate
BATCH = 100  # rows for each call of a stream
PROMISE, SPLITS = 0.05, 5


def errors(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's error, (rows, members)."""
    return outputs.argmax(2) != y[:, None] if outputs.ndim == 3 else abs(outputs - y[:, None])


def own_confidence(fitted: np.ndarray, y: np.ndarray, new: np.ndarray) -> np.ndarray:
    """CBPE's estimate of each row's error: the model's own probabilities, calibrated by class."""
    curves = (
        IsotonicRegression(out_of_bounds="clip").fit(fitted[:, c], y == c).predict(new[:, c])
        for c in range(new.shape[1])
    )
    chances = np.column_stack(list(curves)) + 1e-12
    return 1 - chances[np.arange(len(new)), new.argmax(1)] / chances.sum(1)


def with_broken(panel: Panel) -> Panel:
    """Its best member answers for the wrong rows."""
    outputs, best = panel.Q.copy(), panel.ranking()[0]
    outputs[:, best] = np.random.default_rng(0).permutation(outputs[:, best])
    return replace(panel, Q=outputs)


def misses(panel: Panel, blend: Any, every: int | None = None) -> dict[str, np.ndarray]:
    """How far off each estimator is, for the blend and then each member. With `every`, one row in
    so many has a label."""
    served = predict(blend, panel.Q)[:, None]
    new = np.concatenate([served, panel.Q], 1)
    old = np.concatenate([predict(blend, panel.P)[:, None], panel.P], 1)
    chunks = np.array_split(np.arange(len(new)), max(len(new) // CHUNK, 1))
    labels = np.where(np.arange(len(new)) % (every or 1) == 0, panel.truth.astype(object), None)
    frames = [blend.performance(panel.Q[rows], every and labels[rows].tolist()) for rows in chunks]
    guesses = {
        "ours": np.array([frame["estimated"] for frame in frames]),
        "unchanged": errors(old, panel.y).mean(0),
    }
    if panel.kind == "classes":
        own = np.column_stack(
            [own_confidence(old[:, k], panel.y, new[:, k]) for k in range(new.shape[1])]
        )
        guesses["cbpe"] = np.array([own[rows].mean(0) for rows in chunks])
    true = np.array([errors(new[rows], panel.truth[rows]).mean(0) for rows in chunks])
    scale = 100 if panel.kind == "classes" else 100 / true.mean(0)
    return {name: scale * abs(guess - true).mean(0) for name, guess in guesses.items()}


def estimates(panels: list[Panel]) -> None:
    lines = []
    for panel in panels:
        blend, best = panel.fit(), 1 + panel.ranking()[0]
        sound, broken = misses(panel, blend), misses(with_broken(panel), blend)
        helped = misses(panel, blend, every=20)["ours"]
        parts = (sound, slice(1, None)), (sound, 0), (broken, best)
        cells = [
            " / ".join(
                f"{np.mean(found[name][own]):.1f}" if name in found else "–"
                for name in ("ours", "cbpe", "unchanged")
            )
            for found, own in parts
        ]
        lines.append([panel.name, *cells, f"{helped[0]:.1f}"])
    print("Points off, or for numbers percent off: consensa / CBPE / the error at fitting\n")
    table(["data", "members", "the blend", "a broken member", "the blend, 5% labelled"], lines)


def stream(blend: Any, outputs: np.ndarray, y: np.ndarray | None) -> tuple[np.ndarray, list[Any]]:
    """The predictions, and each change of status."""
    changes: list[Any] = []
    live, served = blend.live(on_status=changes.append), []
    for rows in np.array_split(np.arange(len(outputs)), max(len(outputs) // BATCH, 1)):
        served.append(predict(live, outputs[rows]))
        if y is not None:
            live.learn(outputs[rows], y[rows])
    return np.concatenate(served), changes


def shuffled(panel: Panel, seed: int = 0) -> Panel:
    """Both halves from one distribution."""
    outputs, y = np.r_[panel.P, panel.Q], np.r_[panel.y, panel.truth]
    fit, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
    return Panel(panel.name, outputs[fit], y[fit], outputs[test], y[test])


def calm(panels: list[Panel]) -> None:
    """Streams that should raise no alarm."""
    alarms: dict[tuple[str, bool], list[str]] = {}
    for panel in map(shuffled, panels):
        cases = {
            "all labels": (panel.fit(), panel.Q),
            "100 labels": (replace(panel, P=panel.P[:100], y=panel.y[:100]).fit(), panel.Q),
            "no labels": (panel.fit(labelled=False), panel.Q),
        }
        if panel.kind == "classes":
            cases["votes"] = panel.fit(hard=True), panel.Q.argmax(2)
        for name, (blend, outputs) in cases.items():
            for learning in (False, True):
                changes = stream(blend, outputs, panel.truth if learning else None)[1]
                found = f"{panel.name} ({changes[0].cause})" if changes else ""
                alarms.setdefault((name, learning), []).append(found)
    lines = [
        [name, learning, f"{sum(map(bool, own))} of {len(own)}", ", ".join(filter(None, own))]
        for (name, learning), own in alarms.items()
    ]
    table(["calm, fitted on", "learning", "with an alarm", "which"], lines)


def harmed(data: Path) -> None:
    """A feature goes wrong for every member, and the loss rises by 30% or more."""
    delays: dict[bool, list[float]] = {False: [], True: []}
    for path in sorted(data.glob("pipelines/*.npz")):
        stored = dict(np.load(path))
        for name, said in stored.items():
            if said.ndim == 3:
                stored[name] = said / said.sum(2, keepdims=True, dtype=float)
        y, onset = stored["test_y"], len(stored["test_y"]) // 6
        sound = stored["sound"].astype(float)
        blend = Panel(path.stem, stored["fit"].astype(float), stored["fit_y"], sound, y).fit()
        usual = loss(predict(blend, sound)[onset:], y[onset:])
        for fault in ("null", "zero", "units", "lagged", "stale", "some_null"):
            for labels in delays:
                outputs = np.r_[sound[:onset], stored[fault][onset:]]
                served, changes = stream(blend, outputs, y if labels else None)
                if loss(served[onset:], y[onset:]) > 1.3 * usual:
                    delays[labels].append(changes[0].since - onset if changes else np.nan)
    lines = [
        [labels, f"{np.isfinite(own).sum()} of {len(own)}", f"{np.nanmedian(own):.0f}"]
        for labels, own in delays.items()
    ]
    table(["harm, with labels", "announced", "median rows until then"], lines)


def accepted(blend: Any, panel: Panel) -> tuple[float, float]:
    """The share of rows accepted, and the error among them."""
    answer = blend.answer(panel.Q)
    wrong = answer.accepted & (answer.prediction != panel.truth)
    return answer.accepted.mean(), wrong.sum() / max(answer.accepted.sum(), 1)


def promises(panels: list[Panel]) -> None:
    runs = []
    for panel in (shuffled(each, seed) for each in panels for seed in range(SPLITS)):
        if panel.kind == "classes":
            blend = panel.fit(max_error_rate=PROMISE)
            runs.append([accepted(blend, panel), accepted(blend, with_broken(panel))])
    lines = []
    names = "all sound", "the best member broken"
    for name, (shares, wrong) in zip(names, np.transpose(runs, (1, 2, 0)), strict=True):
        above = f"{np.sum(wrong > PROMISE)} of {len(wrong)}"
        lines.append([name, f"{shares.mean():.0%}", above, f"{wrong.max():.1%}"])
    table([f"within {PROMISE:.0%}", "accepted", "runs above it", "worst error"], lines)


if __name__ == "__main__":
    panels, data = load(__doc__)
    estimates(list(drifting(data)) or panels)
    calm(panels)
    if data is not None:
        harmed(data)
    promises(panels)
