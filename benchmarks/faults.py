"""Break the best members a third of the way into the stream, and see what it costs."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks import peers
from benchmarks.panels import Panel, load, loss, predict, summary, table

Fault = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def some_rows(share: Callable[[int], np.ndarray]) -> Fault:
    def fault(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        hit, result = rng.random(len(x)) < share(len(x)), x.copy()
        result[hit] = rng.permutation(x)[hit]
        return result

    return fault


def noisy(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if x.ndim == 1:
        return x + x.std() * rng.standard_t(5, len(x))
    scrambled = (x + 0.01) * np.exp(4 * rng.normal(size=x.shape))
    return scrambled / scrambled.sum(1, keepdims=True)


def biased(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if x.ndim == 1:
        return x - 0.7 * x.std()
    leaning = x * np.r_[100, np.ones(x.shape[1] - 1)]
    return leaning / leaning.sum(1, keepdims=True)


FAULTS: dict[str, list[Fault]] = {
    "silent": [lambda x, rng: x * np.nan],
    "stuck": [lambda x, rng: x[[0] * len(x)]],
    "noisy": [noisy],
    "wrong rows": [lambda x, rng: np.roll(x, 7, axis=0)],
    "fails on 15% of rows": [some_rows(lambda n: np.full(n, 0.15))],
    "decays slowly": [some_rows(lambda n: np.linspace(0, 1, n))],
    "new units or classes": [lambda x, rng: 1.8 * x + 32 if x.ndim == 1 else x[:, ::-1]],
    "biased": [biased],
}
FAULTS["three at once"] = [*FAULTS["wrong rows"], noisy, *FAULTS["stuck"]]


SEEDS = 6  # for three faults at once: each moves the onset, and who gets which fault


def strike(panel: Panel, faults: list[Fault], seed: int = 0) -> tuple[np.ndarray, list[int], slice]:
    rng, after = np.random.default_rng(seed), slice(len(panel.Q) // 3 + seed, None)
    culprits, Q = panel.ranking()[: min(len(faults), (panel.P.shape[1] - 1) // 2)], panel.Q.copy()
    for k, fault in zip(np.roll(culprits, seed), faults, strict=False):
        Q[after, k] = fault(Q[after, k], rng)
    return Q, culprits.tolist(), after


def by_fault(panels: list[Panel]) -> None:
    fitted = {panel.name: panel.fit() for panel in panels}
    lines = []
    for name, faults in FAULTS.items():
        ratios, named = [], 0
        streams = list(product(panels, range(SEEDS if len(faults) > 1 else 1)))
        for panel, seed in streams:
            Q, culprits, after = strike(panel, faults, seed)
            live, struck = fitted[panel.name].live(), replace(panel, Q=Q)
            outputs = predict(live, Q), peers.greedy(struck), peers.median(struck)
            told = loss(peers.greedy(panel.without(culprits))[after], panel.truth[after])
            ratios.append([loss(output[after], panel.truth[after]) / told for output in outputs])
            named += ill(live) == set(culprits)
        cells = [summary(each).replace("nan (nan)", "fails") for each in np.transpose(ratios)]
        lines.append([name, *cells, f"{named} of {len(streams)}"])
    table([panels[0].kind, "consensa", "greedy, not told", "median", "named rightly"], lines)


def ill(live) -> set[int]:
    return {k for k, each in enumerate(live.health().values()) if each.status != "healthy"}


def by_setting(panels: list[Panel]) -> None:
    """Against the same blend: told the culprit, healthy, or with self-correction off."""
    lines = []
    for setting in ("all labels", "100 labels", "no labels", "hard labels"):
        hard, ratios, alarms = setting == "hard labels", {}, []
        for panel in (p for p in panels if p.kind == "classes" or not hard):
            size = 100 if setting == "100 labels" else None
            small, form = replace(panel, P=panel.P[:size], y=panel.y[:size]), _form(hard)
            if hard and len(set(small.y)) < panel.P.shape[2]:
                continue
            on, off = (
                small.fit(setting != "no labels", hard, self_correct=c) for c in (True, False)
            )
            for column in ("wrong rows", "new units or classes"):
                Q, culprits, after = strike(panel, FAULTS[column])
                ideal = form(panel.Q).astype(float)
                ideal[:, culprits if column == "wrong rows" else []] = np.nan
                ours, goal = (x[after] for x in (predict(on, form(Q)), predict(off, ideal)))
                ratio = loss(ours, panel.truth[after]) / loss(goal, panel.truth[after])
                ratios.setdefault(column, []).append(ratio)
            for column, order in (
                ("calm", slice(None)),
                ("sorted", panel.truth.argsort(kind="stable")),
            ):
                Q, truth = form(panel.Q[order]), panel.truth[order]
                seen = set()
                output = predict(on.live(lambda _, health, seen=seen: seen.add(health.status)), Q)
                ratios.setdefault(column, []).append(
                    loss(output, truth) / loss(predict(off, Q), truth)
                )
                alarms.append(bool(seen & {"excluded", "repaired"}))
        lines.append([setting, *map(summary, ratios.values()), f"{sum(alarms)} of {len(alarms)}"])
    columns = [
        "wrong rows, over told",
        "repair, over healthy",
        "calm, over off",
        "sorted, over off",
    ]
    table(["fitted with", *columns, "false exclusions"], lines)


def by_dissent(panels: list[Panel]) -> None:
    """Members part ways, and the majority is not the one to follow."""
    ratios: dict[str, list[float]] = {}
    for panel in panels:
        on, off = (panel.fit(self_correct=flag) for flag in (True, False))
        ranking, after = panel.ranking(), slice(len(panel.Q) // 3, None)
        ideal = panel.truth if panel.kind == "numbers" else np.eye(panel.Q.shape[2])[panel.truth]
        better = panel.Q.copy()
        better[after, ranking[0]] = (better[:, ranking[0]] + ideal)[after] / 2
        cases = {"the best member moves halfway to the truth, over off": (better, better)}
        if panel.kind == "numbers":
            majority = ranking[::-1][: len(ranking) // 2 + 1]
            for name, factor in (("fall to 0", 0), ("are multiplied by 1,000", 1000)):
                Q, told = panel.Q.copy(), panel.Q.copy()
                Q[after, majority] *= factor
                told[after, majority] = np.nan
                cases[f"most members {name}, over told"] = Q, told
        late = slice(after.start + 30, None)
        for name, (Q, goal) in cases.items():
            ours, theirs = (
                loss(predict(*pair)[late], panel.truth[late]) for pair in ((on, Q), (off, goal))
            )
            ratios.setdefault(name, []).append(ours / theirs)
    table(["case", "loss ratio"], [[name, summary(each)] for name, each in ratios.items()])


def _form(hard: bool) -> Callable[[np.ndarray], np.ndarray]:
    return (lambda x: x.argmax(2)) if hard else (lambda x: x)


def main() -> None:
    panels = [panel for panel in load(__doc__)[0] if len(panel.Q) >= 100]
    for kind in ("classes", "numbers"):
        by_fault([panel for panel in panels if panel.kind == kind])
    by_setting(panels)
    by_dissent(panels)


if __name__ == "__main__":
    main()
