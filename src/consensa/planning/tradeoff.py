"""The plans that have names, and the table of what each budget buys."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from consensa.panel import Task
from consensa.planning.chain import ERROR, LOSS
from consensa.planning.plans import Line, Plan
from consensa.planning.trials import Trial, Trials

AUTO_SLACK = 0.01  # of the loss of asking everyone
MARGIN = 0.25  # standard errors; the cheapest plan that seems to keep a promise is a little lucky
SHARES = np.linspace(1, 0, 20, endpoint=False)  # of the rows, that may go to the level below
LINE_STEP = 1.15  # from one listed budget to the next
LEAST_STEP = 0.005  # of the cost of everyone
_COST = attrgetter("cost")


def assess(
    trials: Trials, members: tuple[str, ...], costs: np.ndarray, teams: np.ndarray
) -> tuple[Plan, Plan, tuple[Line, ...]]:
    """The plans for "auto" and "best_member", and the lines of `tradeoff_`."""
    rows = trials.rows
    frugal = trials.at_each_price(ERROR)
    careful = frugal if rows.task is Task.REGRESSION else trials.at_each_price(LOSS)
    measure = LOSS if rows.task is Task.REGRESSION else ERROR

    everyone = trials.score(Plan(LOSS, 0.0, ()), len(trials.stages.places) - 1)
    allowed = everyone.scores[LOSS] * (1 + AUTO_SLACK)
    auto = _cheapest(trials, careful, everyone, _promise(LOSS, allowed, rows.weight))

    alone = [rows.scores_alone(k) for k in range(len(members))]
    best = min(range(len(members)), key=lambda k: (alone[k][measure] @ rows.weight, costs[k]))
    team = int(teams[best])
    nearest = min(frugal, key=lambda trial: abs(trial.cost - trials.costs[team]))
    lone = trials.score(nearest.plan._replace(order=(team,)), 1 << team)
    matched = _cheapest(trials, frugal, lone, _promise(measure, alone[best][measure], rows.weight))

    def line(name: str, cost: float, scores: np.ndarray) -> Line:
        error, loss = np.average(scores, 1, rows.weight).tolist()
        return Line(name, float(cost), loss, error)

    listed = [(f"budget={trial.cost:.3g}", trial) for trial in _spaced(frugal, everyone.cost)]
    listed += [("best_member", matched), ("auto", auto), ("everyone", everyone)]
    lines = [line(name, trial.cost, trial.scores) for name, trial in listed]
    lines.sort(key=_COST)
    lines += [line(*each) for each in zip(members, costs, alone, strict=True)]
    return auto.plan, matched.plan, tuple(lines)


def _promise(measure: int, allowed: np.ndarray, weight: np.ndarray) -> Callable[[Trial], bool]:
    """Whether a trial's score is below `allowed`, compared row by row."""

    def kept(trial: Trial) -> bool:
        excess = (trial.scores[measure] - allowed) * weight
        return excess.mean() + MARGIN * excess.std() / np.sqrt(len(excess)) <= 0

    return kept


def _cheapest(
    trials: Trials, tried: list[Trial], fallback: Trial, kept: Callable[[Trial], bool]
) -> Trial:
    """The cheapest plan that keeps a promise. The cost can leap from one level to the next, so
    plans between two levels are tried too."""
    found = [fallback]
    promising = sorted(filter(kept, tried), key=_COST)
    for order in list(dict.fromkeys(trial.plan.order for trial in promising))[:2]:
        aim, top, _ = next(trial.plan for trial in promising if trial.plan.order == order)
        levels = trials.run(aim, order, np.arange(int(top) + 1))
        first = next(level for level, trial in enumerate(levels) if kept(trial))
        between = (levels[first].towards(levels[max(first - 1, 0)], share) for share in SHARES)
        found.append(next(filter(kept, between), levels[first]))
    return min(found, key=_COST)


def _spaced(tried: list[Trial], most: float) -> list[Trial]:
    """Trials whose costs are far enough apart to list."""
    kept: list[Trial] = []
    least = 0.0
    for trial in sorted(tried, key=_COST):
        if least <= trial.cost < most:
            kept.append(trial)
            least = max(LINE_STEP * trial.cost, trial.cost + LEAST_STEP * most)
    return kept
