"""The pictures of a backtest: fans, shares over time, and coverage."""

from typing import Any

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from consensa.forecast import quantiles, scores
from consensa.forecast.backtest import Backtest
from consensa.forecast.table import group_means
from consensa.report.charts import BLUE, GREY, ORANGE, address, drawing, short_name

MOST_SERIES, MOST_FANS = 6, 8  # More series, or more fans for one, would be too small to read.
MOST_BANDS = 9  # The palette has ten colours, and its grey is for the other members.
INK = "#1c2530"


def _clock(tested: Backtest, moments: np.ndarray) -> Any:
    return moments.astype("datetime64[s]") if tested.forecasts.dated else moments


def _label_times(tested: Backtest, axes: Axes) -> None:
    if tested.forecasts.dated:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


@drawing()
def fans(tested: Backtest) -> str:
    """Series of every size, from the largest to the smallest."""
    forecasts = tested.forecasts
    by_size = np.argsort(-forecasts.series_means(np.abs(tested.point)), kind="stable")
    count = min(MOST_SERIES, len(by_size))
    shown = by_size[np.linspace(0, 0.95 * (len(by_size) - 1), count).round().astype(int)]
    shown = by_size if count == len(by_size) else shown
    columns = min(count, 2)
    lines = -(-count // columns)
    figure = Figure(figsize=(10, 0.3 + 2.1 * lines))
    for place, series in enumerate(shown):
        axes = figure.add_subplot(lines, columns, place + 1)
        _fan(tested, np.flatnonzero(forecasts.series == series), axes)
        axes.set_title(short_name(forecasts.keys.spell(series)), loc="left", fontsize=9)
        _label_times(tested, axes)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend, loc="outside upper right", ncols=len(legend))
    return address(figure)


def _fan(tested: Backtest, rows: np.ndarray, axes: Axes) -> None:
    """The latest paths that do not overlap. Paths of a single step are joined into one."""
    forecasts = tested.forecasts
    paths = np.split(rows, np.flatnonzero(np.diff(forecasts.path[rows])) + 1)
    drawn = [paths.pop()]
    for path in reversed(paths):
        if forecasts.time[path[-1]] < forecasts.time[drawn[-1][0]]:
            drawn.append(path)
    single_steps = all(len(path) == 1 for path in drawn)
    drawn = [np.concatenate(drawn[::-1])] if single_steps else drawn[:MOST_FANS]
    for path in drawn:
        when = _clock(tested, forecasts.time[path])
        for percent in tested.percents:
            ends = np.searchsorted(tested.levels, quantiles.bounds_of(percent))
            axes.fill_between(when, *tested.bounds[path][:, ends].T, color=BLUE, alpha=0.16, lw=0)
        marker = "o" if len(path) == 1 else None
        axes.plot(when, tested.point[path], color=BLUE, lw=1.6, marker=marker, label="blend")
    rows = rows[forecasts.time[rows] >= forecasts.time[drawn[-1][0]]]
    rows = rows[~np.isnan(forecasts.truth[rows])]
    moments, first = np.unique(forecasts.time[rows], return_index=True)
    truth = forecasts.truth[rows[first]]
    axes.plot(_clock(tested, moments), truth, ".", color=INK, ms=4, label="truth")


@drawing()
def shares(tested: Backtest) -> str:
    """The shares are stacked, since lines would hide members whose weights nearly coincide."""
    order = np.argsort(-tested.shares.mean(0), kind="stable")
    shown, rest = order[:MOST_BANDS], order[MOST_BANDS:]
    bands = [*tested.shares[:, shown].T]
    labels = [short_name(tested.forecasts.members[member]) for member in shown]
    colours: list[Any] = [colormaps["tab10"](rank + (rank >= 7)) for rank in range(len(shown))]
    if len(rest):
        bands.append(tested.shares[:, rest].sum(1))
        labels.append(f"the other {len(rest):,}")
    figure = Figure(figsize=(10, 2.8))
    axes = figure.subplots()
    when = _clock(tested, tested.cutoffs)
    handles = axes.stackplot(when, bands, colors=[*colours, "#d8dce2"], edgecolor="white", lw=0.5)
    axes.set(xlabel="origin", ylabel="mean share", xlim=(when[0], when[-1]), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _label_times(tested, axes)
    figure.legend(handles[::-1], labels[::-1], loc="outside right upper")
    return address(figure)


@drawing()
def coverage(tested: Backtest) -> str | None:
    rows = tested.scored
    forecasts = tested.forecasts
    if np.isnan(tested.bounds[rows]).all():
        return None
    horizons, horizon = np.unique(forecasts.horizon[rows], return_inverse=True)
    figure = Figure(figsize=(10, 2.6))
    by_horizon, by_origin = figure.subplots(1, 2, sharey=True, width_ratios=(2, 3))
    for percent, colour in zip(
        tested.percents, (GREY, ORANGE, BLUE) * len(tested.percents), strict=False
    ):
        hits = scores.covered(forecasts.truth[rows], tested.bounds[rows], tested.levels, percent)
        style: dict[str, Any] = {"color": colour, "marker": "."}
        covered = group_means(hits, horizon, len(horizons))
        by_horizon.plot(horizons, covered, label=f"{percent:g}% interval", **style)
        covered = group_means(hits, tested.origin[rows], len(tested.cutoffs))
        by_origin.plot(_clock(tested, tested.cutoffs), covered, **style)
        for axes in (by_horizon, by_origin):
            axes.axhline(percent / 100, color=colour, lw=0.8, ls="--")
    by_horizon.set(xlabel="horizon", ylabel="truths inside", ylim=(0, 1.03))
    by_horizon.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    by_horizon.yaxis.set_major_formatter(PercentFormatter(1))
    by_origin.set(xlabel="origin")
    _label_times(tested, by_origin)
    figure.legend(loc="outside upper right", ncols=len(tested.percents))
    return address(figure)
