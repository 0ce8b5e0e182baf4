"""A member joins a live blend, or takes another's place. Each panel is fitted without its best."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import consensa
from benchmarks import panels
from benchmarks.panels import Panel, loss, predict, summary, table

BATCH = 50
FEWEST_ROWS = 1_500  # to serve, so that the second half comes well after a change


def serve(live: Any, Q: np.ndarray, truth: np.ndarray | None = None) -> np.ndarray:
    """With the truth, each batch's labels follow it."""
    outputs = []
    for start in range(0, len(Q), BATCH):
        outputs.append(predict(live, Q[start : start + BATCH]))
        if truth is not None:
            live.learn(Q[start : start + BATCH], truth[start : start + BATCH])
    return np.concatenate(outputs)


class Upgrade:
    """The `best` member is new to the blend, and `k` is the best that it knows."""

    def __init__(self, whole: Panel) -> None:
        best = whole.ranking()[0]
        self.panel = whole.without(best)
        self.best, self.k = whole.Q[:, best], self.panel.ranking()[0]
        self.junk = np.random.default_rng(0).permutation(self.best)
        self.blend = self.panel.fit()
        self.half = len(whole.Q) // 2

    def late(self, output: np.ndarray) -> float:
        return loss(output[self.half :], self.panel.truth[self.half :])

    def refit(self, Q: np.ndarray) -> float:
        """Fitted on the first half of the served rows."""
        panel = replace(self.panel, P=Q[: self.half], y=self.panel.truth[: self.half])
        return self.late(predict(panel.fit(self_correct=False), Q))

    def beside(self, *new: np.ndarray) -> np.ndarray:
        return np.concatenate([self.panel.Q, *(each[:, None] for each in new)], 1)

    def instead(self, new: np.ndarray) -> np.ndarray:
        Q = self.panel.Q.copy()
        Q[:, self.k] = new
        return Q

    def added(self, labels: bool, *new: np.ndarray, retire: bool = False) -> float:
        live = self.blend.live()
        for k in range(len(new)):
            live.add(f"new{k}")
        if retire:
            live.retire(live.members_[self.k])
        return self.late(serve(live, self.beside(*new), self.panel.truth if labels else None))

    def replaced(self, labels: bool, new: np.ndarray, retrained: bool = True) -> float:
        live = self.blend.live().reset(self.blend.members_[self.k], retrained=retrained)
        return self.late(serve(live, self.instead(new), self.panel.truth if labels else None))

    def lost(self) -> float:
        return self.late(predict(self.blend, self.instead(np.nan * self.best)))

    def breaks_later(self) -> np.ndarray:
        return np.concatenate([self.best[: self.half], self.junk[self.half :]])


def ratios(u: Upgrade) -> Iterator[tuple[tuple[str, str, str], float]]:
    """Each change, its labels and what it is set against, with the ratio of the losses."""
    copy, scaled, lost = u.panel.Q[:, u.k], 100 * u.best, u.lost()
    before, added = u.added(True), u.added(True, u.best)
    beside, instead = u.refit(u.beside(u.best)), u.refit(u.instead(u.best))
    yield ("A better member is added", "none", "no change"), u.added(False, u.best) / u.added(False)
    yield ("A better member is added", "all", "no change"), added / before
    yield ("A better member is added", "all", "a refit"), added / beside
    retired = u.added(True, u.best, retire=True)
    yield ("It is added, and the best old one retired", "all", "a refit"), retired / instead
    third = u.added(True, u.junk, copy, u.best)
    yield ("It is added after junk and a copy", "all", "a refit"), third / beside
    for name, new in {"Junk": u.junk, "A copy": copy, "One in other units": scaled}.items():
        yield (f"{name} is added", "all", "no change"), u.added(True, new) / before
    better, plain = "A member is retrained, and better", u.replaced(False, u.best, retrained=False)
    yield (better, "none", "a plain `reset`"), u.replaced(False, u.best) / plain
    yield (better, "all", "a refit"), u.replaced(True, u.best) / instead
    faults = {
        " into junk": u.junk,
        " into other units": scaled,
        ", and breaks later": u.breaks_later(),
    }
    for name, new in faults.items():
        yield (f"It is retrained{name}", "none", "leaving it out"), u.replaced(False, new) / lost


def upgrades(found: list[Panel]) -> Iterator[tuple[str, Upgrade]]:
    long = [panel for panel in found if len(panel.Q) >= FEWEST_ROWS]
    return ((panel.name, Upgrade(panel)) for panel in long or found)


def primes(path: Path) -> None:
    """Two language models, each in its March and June versions. One got better, and one worse."""
    rows = pl.read_parquet(path).sample(fraction=1, shuffle=True, seed=0)
    fit, new = rows[:300], rows[300:]
    names = [column for column in rows.columns if column != "target"]
    march, june = (dict(zip(["3.5", "4"], names[start::2], strict=True)) for start in (0, 1))

    def outputs(part: pl.DataFrame, columns: dict[str, str]) -> dict[str, Any]:
        return {member: part[column] for member, column in columns.items()}

    def error(live: Any, columns: dict[str, str], labels: bool) -> str:
        wrong = []
        for part in new.iter_slices(BATCH):
            wrong += list(live.predict(outputs(part, columns)) != part["target"].to_numpy())
            if labels:
                live.learn(outputs(part, columns), part["target"])
        return f"{np.mean(wrong[len(wrong) // 2 :]):.3f}"

    def fitted(columns: dict[str, str]) -> Any:
        blend = consensa.BlendClassifier(on_empty="missing")
        return blend.fit(outputs(fit, columns), fit["target"]).live()

    both = march | {f"{member} June": column for member, column in june.items()}
    streams = {
        "March": (lambda: fitted(march), march),
        "June, plain reset": (lambda: fitted(march).reset("3.5").reset("4"), june),
        "June, retrained": (lambda: fitted(march).reset("3.5", True).reset("4", True), june),
        "June, refitted": (lambda: fitted(june), june),
        "June added": (lambda: fitted(march).add("3.5 June").add("4 June"), both),
        "All four, refitted": (lambda: fitted(both), both),
    }
    lines = [
        [name, *(error(start(), columns, labels) for labels in (False, True))]
        for name, (start, columns) in streams.items()
    ]
    table(["error rate", "without labels", "with labels"], lines)


def main() -> None:
    found, data = panels.load(__doc__)
    results = [dict(ratios(upgrade)) for _, upgrade in upgrades(found)]
    lines = [[*change, summary([own[change] for own in results])] for change in results[0]]
    table(["change", "labels", "loss over that of", f"{len(results)} panels"], lines)
    if data is not None:
        primes(data / "field" / "upgrade_primes.parquet")


if __name__ == "__main__":
    main()
