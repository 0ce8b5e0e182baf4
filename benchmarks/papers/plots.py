"""The study's pictures."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from consensa._utils.atomic import replacing

from .confidence import BATCH_SIZES, FIVE_EPOCHS
from .corruption import DEPLOYED, INFORMED, REFITTED, SHARES
from .pools import POOLS, PROBLEMS
from .published import PAPER, title

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
LINES = {
    REFITTED: {"color": BLUE, "linewidth": 2.2, "zorder": 3},
    DEPLOYED: {"color": ORANGE, "linewidth": 2.2, "zorder": 4},
    "mean": {"color": GREY},
    "median": {"color": "#009e73"},
    "vote": {"color": "#cc79a7"},
    "stacking": {"color": "#e69f00"},
    INFORMED: {"color": "black", "linestyle": ":", "zorder": 5},
}


def _grid(count: int, columns: int, height: float = 2.1) -> tuple[Figure, list]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(11, height * rows + 0.6), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=90)


def batch_size(errors: dict[str, np.ndarray]) -> Figure:
    figure, axes = _grid(len(errors), 5)
    ticks = [0, 2, 5, 8, len(BATCH_SIZES) - 1]
    for panel, (name, values) in zip(axes, errors.items(), strict=True):
        panel.plot(values, ".-", color=BLUE)
        panel.set_xticks(ticks, [str(BATCH_SIZES[tick] or "all") for tick in ticks])
        panel.set_ylim(0, 1.1 * values.max() or 0.01)
        panel.set_title(title(name), fontsize=11)
    figure.supxlabel("batch size")
    figure.supylabel("error")
    return figure


def epochs(errors: dict[str, dict[str, np.ndarray]]) -> Figure:
    figure, [panel] = _grid(1, 1, height=3.4)
    places = np.arange(len(errors))
    bars = ((FIVE_EPOCHS, "5 epochs", -0.2, GREY), (PAPER, "50 epochs", 0.2, BLUE))
    for column, label, shift, color in bars:
        means = [columns[column].mean() for columns in errors.values()]
        drawn = panel.bar(places + shift, means, 0.4, label=label, color=color)
        panel.bar_label(drawn, fmt="%.4f", rotation=90, padding=2, fontsize=8)
    panel.margins(x=0.01, y=0.18)
    panel.set_xticks(places, map(title, errors), rotation=30, ha="right")
    panel.set_ylabel("error")
    panel.legend(frameon=False)
    return figure


def convergence(curves: dict[str, dict[str, list[float]]]) -> Figure:
    figure, axes = _grid(len(curves), 5, height=2.6)
    for panel, (name, solvers) in zip(axes, curves.items(), strict=True):
        for (solver, losses), color in zip(solvers.items(), (BLUE, ORANGE), strict=True):
            panel.plot(losses, color=color, label=solver, marker="o", markevery=[-1], markersize=4)
        panel.set_title(title(name), fontsize=11)
    figure.supxlabel("passes over the training rows")
    figure.supylabel("training loss")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def one_row_loss(threshold: np.ndarray) -> np.ndarray:
    """Equations 1 to 5 for one member that says (0.8, 0.2) on one row of the first class."""
    p = np.array([0.8, 0.2])
    scores = np.maximum(0, p[0] - p[1] - threshold)[:, None] * p
    return np.logaddexp.reduce(scores, axis=1) - scores[:, 0]


def counterexample() -> Figure:
    figure, [panel] = _grid(1, 1, height=2.4)
    figure.set_figwidth(6)
    thresholds, ends = np.linspace(-1, 2, 301), np.array([-0.4, 1.6])
    panel.plot(thresholds, one_row_loss(thresholds), color=BLUE, label="loss")
    panel.plot(ends, one_row_loss(ends), "o--", color=ORANGE, label="a chord, below the loss")
    panel.set(xlabel="threshold", ylabel="loss")
    panel.legend(frameon=False, loc="lower right")
    return figure


def corruption(curves: dict[tuple[str, str], dict[str, np.ndarray]]) -> Figure:
    figure, axes = _grid(len(curves), len(curves) // len(POOLS), height=2.7)
    for panel, ((pool, problem), methods) in zip(axes, curves.items(), strict=True):
        for method, style in LINES.items():
            if method in methods:
                panel.plot(100 * SHARES, methods[method], label=method, **style)
        panel.set_title(f"{problem}, {pool}", fontsize=11)
        panel.set_ylabel("error" if PROBLEMS[problem][0] else "RMSE / target's spread")
        panel.set_ylim(bottom=0)
    figure.supxlabel("members corrupted (%)")
    figure.legend(*axes[-1].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
