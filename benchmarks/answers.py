"""Open-ended answers of language models: against the vote, the best member and a plain cascade."""

import argparse
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import consensa
from benchmarks.panels import summary, table

SIZES, DRAWS = (5, 12), 8  # members in a panel, and random panels of each size
FEW_LABELS = 50
BEST_PRICE = 10  # The data have no prices. Every other member costs 1.


class Panel:
    """Some members' answers, cut at random into rows to fit on and new rows."""

    def __init__(self, frame: pl.DataFrame, members: list[str], seed: int) -> None:
        self.answers = {name: frame[name].to_numpy() for name in members}
        given = frame["target"].to_list()
        self.truths = [own if isinstance(own, list) else [own] for own in given]
        order = np.random.default_rng(seed).permutation(len(frame))
        self.old, self.new = np.split(order, [len(frame) // 2])
        self.ranked = sorted(members, key=lambda name: self.error(self.answers[name], self.old))

    def error(self, answers: np.ndarray, rows: np.ndarray) -> float:
        """`answers` has one for every row. They are judged to the letter."""
        return float(np.mean([answers[row] not in self.truths[row] for row in rows]))

    def right(self, predictions: np.ndarray) -> np.ndarray:
        pairs = zip(predictions, self.new, strict=True)
        return np.array([said in self.truths[row] for said, row in pairs])

    def fit(self, labels: int | None = None, **options):
        """With so many labels, or by default all."""
        y = [self.truths[row] for row in self.old[:labels]]
        y += [None] * (len(self.old) - len(y))
        blend = consensa.BlendAnswers(on_empty="missing", **options)
        return blend.fit(self.take(self.old), None if labels == 0 else y)

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: own[rows] for name, own in self.answers.items()}

    def blend_error(self, labels: int | None = None) -> float:
        return 1 - self.right(self.fit(labels).predict(self.take(self.new))).mean()

    def vote_error(self) -> float:
        """Ties are broken at random, on average."""
        hits = []
        for row in self.new:
            counts = Counter(own[row] for own in self.answers.values() if own[row] is not None)
            leaders = [said for said, count in counts.items() if count == max(counts.values())]
            hits.append(np.mean([said in self.truths[row] for said in leaders or [None]]))
        return 1 - float(np.mean(hits))

    def cascade(self) -> tuple[float, float]:
        """The error and the mean cost where the two best cheap members answer if they agree, and
        the best member if not."""
        best, first, second = (self.answers[name] for name in self.ranked[:3])
        agree = (first == second) & (first != np.array(None))
        cost = 2 + BEST_PRICE * np.mean(~agree[self.new])
        return self.error(np.where(agree, first, best), self.new), cost

    def serve(self, blend, budget) -> tuple[float, float]:
        """The error and the mean cost. A request is a row's number, which each member looks up."""
        calls = {name: own.take for name, own in self.answers.items()}
        service = blend.connect(calls, budget=budget)
        error = 1 - self.right(service.predict(self.new)).mean()
        return error, sum(own["cost"] for own in service.usage().values()) / len(self.new)


def panels(data: Path, draws: int = DRAWS) -> Iterator[tuple[str, list[Panel]]]:
    for path in sorted(data.glob("field/answers_*.parquet")):
        frame = pl.read_parquet(path)
        everyone = frame.drop("target").columns
        for size in SIZES:
            drawn = (np.random.default_rng(seed).permutation(everyone) for seed in range(draws))
            found = [Panel(frame, own[:size].tolist(), seed) for seed, own in enumerate(drawn)]
            yield f"{path.stem.removeprefix('answers_')}, {min(size, len(everyone))}", found


def samples(data: Path) -> Iterator[tuple[str, list[Panel]]]:
    """Sixteen samples of one model at a time, in twelve splits."""
    for path in sorted(data.glob("field/samples_*.parquet")):
        frame = pl.read_parquet(path)
        models = sorted({name.partition("#")[0] for name in frame.drop("target").columns})
        found = [
            Panel(frame, [name for name in frame.columns if name.startswith(f"{model}#")], seed)
            for seed, model in enumerate(models * (12 // len(models)))
        ]
        yield path.stem.removeprefix("samples_"), found


def sampled(panel: Panel, budget) -> tuple[float, float]:
    """Without labels: the error, and the share of the samples that was used."""
    error, cost = panel.serve(panel.fit(0, costs=dict.fromkeys(panel.answers, 1)), budget)
    return error, cost / len(panel.answers)


def _figures(panel: Panel) -> list[float]:
    best = panel.ranked[0]
    blend = panel.fit(costs=dict.fromkeys(panel.answers, 1) | {best: BEST_PRICE})
    answer = blend.answer(panel.take(panel.new))
    right, confidence = panel.right(answer.prediction), np.nan_to_num(answer.confidence)
    fifths = np.array_split(np.argsort(confidence), 5)
    calibration = sum(abs((confidence - right)[rows].sum()) for rows in fifths) / len(right)
    error, cost = panel.cascade()
    return [
        *(panel.vote_error(), panel.error(panel.answers[best], panel.new)),
        *(panel.blend_error(0), panel.blend_error(FEW_LABELS), 1 - right.mean(), calibration),
        *(error, cost, *panel.serve(blend, cost)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    data = parser.parse_args().data
    warnings.simplefilter("ignore", consensa.CorrectionWarning)
    found = {name: np.mean(list(map(_figures, own)), 0) for name, own in panels(data)}
    header = ["vote", "best member", "no labels", f"{FEW_LABELS} labels", "all labels"]
    lines = [[name, *(f"{each:.1%}" for each in own[:6])] for name, own in found.items()]
    table(["data, members", *header, "calibration error"], lines)
    for column, title in enumerate(header[2:], 2):
        ratios = [own[column] / own[0] for own in found.values()]
        print(f"With {title}, over the vote: {summary(ratios)}")
    lines = [
        [name, *(f"{error:.1%} for {cost:.1f}" for error, cost in own[6:].reshape(2, 2))]
        for name, own in found.items()
    ]
    table(["data, members", "cascade", "blend at that budget"], lines)
    lines = []
    for name, own in samples(data):
        error, used, vote = np.mean(
            [[*sampled(each, "auto"), each.vote_error()] for each in own], 0
        )
        lines.append([name, f"{used:.2f}", f"{error:.1%}", f"{vote:.1%}"])
    table(["data", "share of the samples used", "error", "vote of all 16"], lines)


if __name__ == "__main__":
    main()
