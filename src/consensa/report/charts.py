"""The Matplotlib pictures, each as the address of an SVG image that holds its own data."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from consensa.panel import Task
from consensa.report.agreement import Agreement
from consensa.report.scores import AVERAGE, BLEND, FIRST_MEMBER, Scores
from consensa.report.survey import Survey

BLUE, ORANGE, GREY = "#2563a8", "#c2660a", "#7b8694"
MEMBER_COLOURS = ORANGE, "#1a7046", "#6039b0", "#b3261e", GREY
WASHES = {"shifted": "#fdf1cb", "degraded": "#fadad6"}
LABEL_LENGTH = 28
_STYLE = {
    # Names are text: the browser draws them, in any script, and `$` starts no formula.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "svg.hashsalt": "consensa",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
}


@contextmanager
def drawing() -> Iterator[None]:
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def address(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def short_name(name: str) -> str:
    """A control character would make the SVG invalid. Names often differ only at one end."""
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    half = LABEL_LENGTH // 2
    return name if len(name) <= LABEL_LENGTH else f"{name[: half - 1]}…{name[-half:]}"


@drawing()
def loss_over_rows(survey: Survey, scores: Scores) -> str:
    metric, stretches = survey.metric, len(survey.edges) - 1
    runs = int(np.clip(scores.counts[:, BLEND].sum() // 75, min(4, stretches), 48))
    bounds = np.arange(runs + 1) * stretches // runs
    losses = scores.over_time(metric, bounds[:-1])
    losses[~(losses < 1e100)] = np.nan
    best = scores.duel(metric).member
    figure = Figure(figsize=(10, 2.3))
    axes = figure.subplots()
    for column, label, colour, width in (
        (FIRST_MEMBER + best, f"best member ({short_name(survey.members[best])})", GREY, 1.2),
        (AVERAGE, survey.plain_rule, ORANGE, 1.2),
        (BLEND, "blend", BLUE, 2.2),
    ):
        edges = survey.edges[bounds]
        axes.stairs(losses[:, column], edges, baseline=None, label=label, color=colour, lw=width)
    _lay_out_rows(axes, survey, metric, losses[:, [BLEND, AVERAGE, FIRST_MEMBER + best]])
    figure.legend(loc="outside upper right", ncols=3, reverse=True)
    return address(figure)


@drawing()
def estimates_over_rows(survey: Survey) -> str:
    course = survey.course
    edges, estimated, measured = course.over_time()
    for losses in (estimated, measured):
        losses[~(losses < 1e100)] = np.nan
    figure = Figure(figsize=(10, 2.8))
    axes = figure.subplots()
    starts = [max(row - survey.first_row, 0) for row, _ in course.statuses]
    for (_, health), start, stop in zip(
        course.statuses, starts, [*starts[1:], survey.rows], strict=True
    ):
        if health.status != "healthy":
            axes.axvspan(start, stop, color=WASHES[health.status], lw=0)
    # Members that were ever unwell come first, and then those with the largest shares.
    shown = 1 + np.lexsort([-survey.share, survey.worst.max(axis=0) == 0])[: len(MEMBER_COLOURS)]
    line = partial(axes.stairs, edges=edges, baseline=None)
    handles = [line(estimated[:, 0], color=BLUE, lw=2.2, ls="--", zorder=3)]
    labels = ["blend, estimated"]
    if not np.isnan(measured[:, 0]).all():
        handles.append(line(measured[:, 0], color=BLUE, lw=2.2, zorder=3))
        labels.append("blend, measured")
    for k, colour in zip(shown, MEMBER_COLOURS, strict=False):
        handles.append(line(estimated[:, k], color=colour, lw=1, ls="--"))
        labels.append(f"{short_name(survey.members[k - 1])}, estimated")
    _lay_out_rows(axes, survey, course.measure, np.c_[estimated[:, [0, *shown]], measured[:, 0]])
    figure.legend(handles, labels, loc="outside right upper")
    return address(figure)


def _lay_out_rows(axes: Any, survey: Survey, metric: str, drawn: np.ndarray) -> None:
    positive = drawn[drawn > 0]
    # A broken member can cost a thousand times the rest, which would flatten the other lines.
    if survey.task is Task.REGRESSION and len(positive) and positive.max() > 30 * positive.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    else:
        axes.set_ylim(bottom=0)
    if metric == "error rate":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="row", ylabel=metric, xlim=(0, survey.rows))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter("{x:,.0f}")


@drawing()
def acceptance(survey: Survey) -> str:
    course, model = survey.course, survey.course.model
    figure = Figure(figsize=(10, 2.4))
    axes = figure.subplots()
    axes.axhline(model.options.max_error_rate or 0, color=ORANGE, lw=1, ls="--", label="promised")
    axes.plot(*model.bars.curve, color=GREY, label="held out at fitting")
    axes.scatter(model.bars.answered, model.bars.error, color=GREY, zorder=3, clip_on=False)
    sample = course.sample
    known = ~np.isnan(sample.target) & ~np.isnan(sample.output[:, 0])
    if known.any():
        output, target = sample.output[known], sample.target[known]
        wrong = (output.argmax(1) != target)[np.argsort(-output.max(1), kind="stable")].cumsum()
        rows = np.unique(np.ceil(np.linspace(0.025, 1, 40) * len(wrong)).astype(int))
        axes.plot(rows / len(wrong), wrong[rows - 1] / rows, color=BLUE, lw=2.2, label="these rows")
    if course.checked:
        place = course.accepted / survey.rows, course.wrong / course.checked
        axes.scatter(*place, color=BLUE, zorder=3, clip_on=False)
    axes.set(xlabel="share answered, from the most confident", ylabel="error rate", xlim=(0, 1))
    axes.set_ylim(bottom=0)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=3)
    return address(figure)


@drawing()
def heat_map(agreement: Agreement, *, classify: bool) -> str:
    gaps, count = agreement.gaps, len(agreement.names)
    labels = [short_name(name) for name in agreement.names]
    few = count <= 12
    size = (3.6 + 0.55 * count, 1.3 + 0.36 * count) if few else (10, 1.2 + 0.13 * count)
    figure = Figure(figsize=size)
    axes = figure.subplots()
    # One wild member must not wash out the differences between the rest.
    known = gaps[np.isfinite(gaps)]
    top = (known.max() if classify else min(known.max(), 5 * np.median(known) or np.inf)) or 1.0
    norm = Normalize(0, 1.5 * top) if few else PowerNorm(0.5, 0, top)
    image = axes.imshow(gaps, cmap="Blues", norm=norm, aspect="auto", interpolation="none")
    axes.set_yticks(range(count), labels, fontsize=9 if few else 7.5)
    axes.set_xticks(range(count) if few else [], labels if few else [], rotation=30, ha="right")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if few:
        for row, column in np.argwhere(np.isfinite(gaps)):
            gap = gaps[row, column]
            text = f"{gap:.1%}" if classify else f"{gap:,.0f}" if 100 <= gap < 1e6 else f"{gap:.3g}"
            colour = "white" if gap > 0.9 * top else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=8)
    else:
        axes.set_xlabel("the same members, in the same order")
        scale: Any = PercentFormatter(1) if classify else None
        extend = "max" if top < known.max() else "neither"
        figure.colorbar(image, location="top", format=scale, extend=extend, aspect=60, pad=0.01)
    return address(figure)


@drawing()
def calibration(survey: Survey) -> str | None:
    known = np.isfinite(survey.forecasts) & np.isfinite(survey.outcomes)
    forecasts, outcomes = survey.forecasts[known], survey.outcomes[known]
    if len(forecasts) < 20:
        return None
    if survey.classes is None:
        cuts = np.quantile(forecasts, np.linspace(0.1, 0.9, 9))
        names = "predicted", "actual"
    else:
        cuts = np.linspace(0.1, 0.9, 9)
        if len(survey.classes) == 2:
            names = f"probability of {short_name(str(survey.classes[1]))}", "how often it came true"
        else:
            claim = "confidence" if survey.open_ended else "probability of the predicted class"
            names = claim, "how often it was right"
    group = np.unique(np.digitize(forecasts, cuts), return_inverse=True)[1]
    counts = np.bincount(group)
    said, seen = (np.bincount(group, values) / counts for values in (forecasts, outcomes))

    figure = Figure(figsize=(4.2, 3.6))
    axes = figure.subplots()
    ends = (0, 1) if survey.task is Task.CLASSIFICATION else (said.min(), said.max())
    axes.plot(ends, ends, color=GREY, lw=1, ls="--")
    axes.scatter(said, seen, s=10 + 90 * np.sqrt(counts / counts.max()), color=BLUE, zorder=3)
    axes.set(xlabel=names[0], ylabel=names[1])
    axes.locator_params(nbins=5)
    return address(figure)
