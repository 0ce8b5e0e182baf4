"""The picture of what each budget buys, beside each member alone."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from consensa.engine import Model
from consensa.panel import Task
from consensa.planning.plans import NAMED_BUDGETS, Line
from consensa.report.charts import BLUE, GREY, ORANGE, address, drawing, short_name

MOST_NAMED = 8  # members; the others are dots, so that the names stay legible
WORST_SHOWN = 1.5  # times the cheapest plan's score; a member that is worse sits at the top edge


@drawing()
def chart(model: Model) -> str | None:
    """None if the members have no costs."""
    if model.plans is None:
        return None
    classify = model.task is Task.CLASSIFICATION
    count = model.fitted
    plans = model.plans.tradeoff[:-count]
    alone = model.plans.tradeoff[-count:]

    def score(line: Line) -> float:
        return line.error if classify else line.loss

    figure = Figure(figsize=(10, 3.2))
    axes = figure.subplots()
    curve = [line for line in plans if line.plan not in NAMED_BUDGETS]
    axes.plot([line.cost for line in curve], list(map(score, curve)), color=BLUE, lw=2.2)
    axes.lines[0].set_label("within a budget")
    for line in plans:
        if not line.plan.startswith("budget="):
            axes.scatter(line.cost, score(line), color=BLUE, zorder=3)
            offset = (4, 6) if line.plan == "everyone" else (-4, -12)
            axes.annotate(
                line.plan, (line.cost, score(line)), offset, textcoords="offset points",
                color=BLUE, ha="right",
            )  # fmt: skip
    top = WORST_SHOWN * max(map(score, plans)) or 1.0
    heights = [min(score(line), top) for line in alone]
    axes.scatter([line.cost for line in alone], heights, color=ORANGE, zorder=3)
    axes.collections[-1].set_label("a member alone")
    for line in sorted(alone, key=score)[:MOST_NAMED]:
        name = short_name(line.plan) + " (off the scale)" * (score(line) > top)
        place = line.cost, min(score(line), top)
        axes.annotate(name, place, (6, 2), textcoords="offset points", color=ORANGE)
    axes.grid(axis="y", color=GREY, alpha=0.15)
    axes.margins(y=0.15)
    if classify:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    measure = "error rate" if classify else model.options.loss.replace("_", " ")
    axes.set(xlabel="mean cost a row", ylabel=measure)
    figure.legend(loc="outside upper right", ncols=2)
    return address(figure)
