"""90% prediction intervals, beside split conformal ones around scikit-learn's stacking."""

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import cross_val_predict

from benchmarks.panels import Panel, load, table

MISSES = 0.1


def judge(bounds: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Gneiting and Raftery's interval score, and the coverage."""
    low, high = bounds.T
    outside = np.abs(truth - truth.clip(low, high))
    return float(np.mean(high - low + 2 / MISSES * outside)), float(np.mean(outside == 0))


def conformal(panel: Panel, scaled: bool) -> np.ndarray:
    """Of one width, or of a width that grows with the members' standard deviation."""

    def scale(outputs: np.ndarray) -> np.ndarray:
        spread = outputs.std(1) + np.median(panel.P.std(1)) / 2
        return spread if scaled else np.ones(len(outputs))

    errors = np.abs(cross_val_predict(RidgeCV(), panel.P, panel.y) - panel.y)
    reach = np.quantile(errors / scale(panel.P), 1 - MISSES) * scale(panel.Q)
    return RidgeCV().fit(panel.P, panel.y).predict(panel.Q)[:, None] + np.outer(reach, [-1, 1])


def line(panel: Panel) -> list[str]:
    blend = panel.fit()
    score, coverage = judge(blend.predict_interval(panel.Q), panel.truth)
    peers = [judge(conformal(panel, scaled), panel.truth)[0] for scaled in (False, True)]
    faulty, best = panel.Q.copy(), panel.ranking()[0]
    faulty[:, best] = np.random.default_rng(0).permutation(faulty[:, best])
    broken = judge(blend.predict_interval(faulty), panel.truth)[1]
    ratios = [f"{score / peer:.3f}" for peer in peers]
    return [panel.name, f"{len(panel.y):,}", *ratios, f"{coverage:.1%}", f"{broken:.1%}"]


def main() -> None:
    header = ["panel", "fitting rows", "score over even widths", "over scaled widths"]
    panels = [panel for panel in load(__doc__)[0] if panel.kind == "numbers"]
    table([*header, "coverage", "with the best member broken"], [line(each) for each in panels])


if __name__ == "__main__":
    main()
