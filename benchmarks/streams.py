"""Learning from late labels, beside online peers and the frozen blend."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.special import softmax
from sklearn.model_selection import KFold, cross_val_predict

from benchmarks.panels import Panel, load, loss, members, predict, read_features, summary, table

Learner = tuple[Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray, np.ndarray], object]]


def serve(panel: Panel, learner: Learner, size: int, late: int = 0) -> float:
    """Predict each batch, then learn from the labels that are `late` rows old."""
    outputs, learnt = [], 0
    for start in range(0, len(panel.Q), size):
        outputs.append(learner[0](panel.Q[start : start + size]))
        known = min(start + size, len(panel.Q)) - late
        if known > learnt:
            learner[1](panel.Q[learnt:known], panel.truth[learnt:known])
            learnt = known
    return loss(np.concatenate(outputs), panel.truth)


def live(panel: Panel, labelled: bool = True) -> Learner:
    stream = panel.fit(labelled).live()
    return lambda batch: predict(stream, batch), stream.learn


def ml_poly(panel: Panel, warm: bool) -> Learner:
    """Gaillard, Stoltz and van Erven, "A second-order bound with excess losses", on gradients."""
    regret, squares = np.zeros((2, panel.P.shape[1]))

    def weights() -> np.ndarray:
        raw = np.maximum(regret, 0) / (1 + squares)
        return raw / raw.sum() if raw.any() else np.full(len(raw), 1 / len(raw))

    def learn(batch: np.ndarray, y: np.ndarray) -> None:
        guess = (batch @ weights())[:, None]  # what was served
        excess = (2 * (guess - y[:, None]) * (guess - batch)).sum(0)
        regret[:], squares[:] = regret + excess, squares + excess**2

    for start in range(0, len(panel.P) * warm, 24):
        learn(panel.P[start : start + 24], panel.y[start : start + 24])
    return lambda batch: batch @ weights(), learn


def river_ewa(panel: Panel, rate: float) -> Learner:
    from river import base, ensemble

    class Column(base.Regressor):
        def __init__(self, k: int) -> None:
            self.k = k

        def learn_one(self, x, y) -> None:
            pass

        def predict_one(self, x):
            return x[self.k]

    model = ensemble.EWARegressor([Column(k) for k in range(panel.P.shape[1])], learning_rate=rate)

    def learn(batch: np.ndarray, y: np.ndarray) -> None:
        for row, truth in zip(batch, y, strict=True):
            model.learn_one(dict(enumerate(row)), truth)

    learn(panel.P, panel.y)
    return lambda batch: np.array([model.predict_one(dict(enumerate(x))) for x in batch]), learn


def exponential_weights(panel: Panel, rate: float) -> Learner:
    losses = np.zeros(panel.P.shape[1])

    def learn(batch: np.ndarray, y: np.ndarray) -> None:
        losses[:] -= np.log(np.maximum(batch[np.arange(len(y)), :, y], 1e-6)).sum(0)

    return lambda batch: np.tensordot(batch, softmax(-rate * losses), (1, 0)), learn


def in_time_order(path: Path) -> Panel:
    """Members are trained once, on the first fifth."""
    X, y = read_features(path)
    old, folds = len(y) // 5, KFold(5, shuffle=True, random_state=0)
    P = [
        cross_val_predict(m, X[:old], y[:old], cv=folds, method="predict_proba")
        for m in members(True)
    ]
    Q = [m.fit(X[:old], y[:old]).predict_proba(X[old:]) for m in members(True)]
    return Panel(path.stem, np.stack(P, 1), y[:old], np.stack(Q, 1), y[old:])


def compare(panel: Panel, size: int, late: int, rivals: list[list[Learner]]) -> list[str]:
    """A rival with a setting to tune gets its best one, in hindsight."""
    losses = [serve(panel, live(panel, labelled), size, late) for labelled in (True, False)]
    losses.append(loss(predict(panel.fit(), panel.Q), panel.truth))
    losses.append(loss(panel.Q.mean(1), panel.truth))
    losses.append(min(loss(panel.Q[:, k], panel.truth) for k in range(panel.Q.shape[1])))
    losses += [min(serve(panel, learner, size, late) for learner in each) for each in rivals]
    return [panel.name, *(f"{value:.3f}" for value in losses)]


def main() -> None:
    panels, data = load(__doc__)
    ours = ["learning", "learning, fitted without labels", "frozen", "mean", "best member"]
    for panel in (p for p in panels if p.name == "epf_germany"):
        rivals = [
            [ml_poly(panel, warm) for warm in (True, False)],
            [river_ewa(panel, 10.0**-power) for power in range(2, 8)],
        ]
        table(["RMSE", *ours, "ML-Poly", "river's EWARegressor"], [compare(panel, 24, 0, rivals)])
    lines = []
    for name in ("paper/electricity", "tables/noaa_weather") if data else ():
        panel = in_time_order(data / f"{name}.parquet")
        rivals = [[exponential_weights(panel, 10.0**-power) for power in range(5)]]
        lines.append(compare(panel, 10, 50, rivals))
    table(["log-loss", *ours, "exponential weights"], lines)
    steady = [p for p in panels if p.name not in ("epf_germany", "uk_electricity_supply")]
    ratios = [serve(p, live(p), 24) / loss(predict(p.fit(), p.Q), p.truth) for p in steady]
    print(f"Learning over frozen, on {len(steady)} panels without drift: {summary(ratios)}")


if __name__ == "__main__":
    main()
