"""The plans that have names, and the table of what each budget buys."""

from collections.abc import Callable
from itertools import takewhile
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from consensa.panel import Task
from consensa.planning.chain import ERROR, LOSS
from consensa.planning.held_out import HeldOut
from consensa.planning.plans import Floor, Line, Plan
from consensa.planning.validation import CrossValidation, Evaluation
from consensa.stats.gain import Gain

# "auto" may lose this share of the loss of asking everyone, which few users could measure. Without
# labels that loss is unknown. For numbers the members' spread stands in for it, and for classes the
# slack is one wrong answer in a hundred.
AUTO_SLACK = 0.01
# The cheapest plan that seems to keep a promise is a little lucky, so it must keep it by this many
# standard errors.
PROMISE_ERRORS = 0.25
# Plans replace the best member only if asking everyone leads it by this many standard errors. The
# member was picked for its score on the same rows, which already favours it.
LEAD_ERRORS = 1.0
SHARES = np.linspace(1, 0, 20, endpoint=False)  # So many of the rows may go to the level below.
# Listed budgets are this factor apart, and at least this share of the cost of everyone, which
# keeps the table to a screenful.
LINE_STEP = 1.15
LEAST_STEP = 0.005
_COST = attrgetter("cost")


class Tradeoff(NamedTuple):
    auto: Plan
    best_member: Plan
    floor: Floor | None
    lines: tuple[Line, ...]
    listed: list[Evaluation]  # of the plans, which are the first lines


def assess(
    validation: CrossValidation, members: tuple[str, ...], costs: np.ndarray, teams: np.ndarray
) -> Tradeoff:
    """Each named plan is the cheapest whose held-out gain over what it promises is positive."""
    rows = validation.rows
    for_errors = validation.at_each_multiplier(ERROR)
    measure = LOSS if rows.task is Task.REGRESSION else ERROR
    everyone = validation.score(Plan(LOSS, 0.0, ()), len(validation.stages.places) - 1)
    alone = [rows.scores_alone(k) for k in range(len(members))]

    if rows.labelled:
        tried = for_errors if measure == LOSS else validation.at_each_multiplier(LOSS)
        promise = _gains(LOSS, everyone.scores[LOSS] * (1 + AUTO_SLACK), rows, PROMISE_ERRORS)
    else:
        spread = np.median([scores[LOSS] @ rows.weight for scores in alone]) / len(rows.weight)
        slack = AUTO_SLACK * (float(spread) if measure == LOSS else 1.0)
        tried, promise = for_errors, _gains(measure, slack, rows, PROMISE_ERRORS)
    auto = _cheapest(validation, tried, everyone, promise)

    best = min(range(len(members)), key=lambda k: (alone[k][measure] @ rows.weight, costs[k]))
    team = int(teams[best])
    nearest = min(for_errors, key=lambda each: abs(each.cost - validation.costs[team]))
    lone = validation.score(nearest.plan._replace(order=(team,)), 1 << team)
    promise = _gains(measure, alone[best][measure], rows, PROMISE_ERRORS)
    matched = _cheapest(validation, for_errors, lone, promise)

    floor = None
    if rows.labelled:
        # Testing from the dearest plan down, until one fails, keeps a lucky one from counting.
        leads = _gains(measure, alone[best][measure], rows, LEAD_ERRORS)(everyone)
        ranked = [everyone, *sorted(for_errors, key=_COST, reverse=True)] if leads else []
        floor = Floor(best, min(map(_COST, takewhile(promise, ranked)), default=np.inf))
        for_errors = [each for each in for_errors if not lone.cost <= each.cost < floor.until]
        for_errors += [lone] * (lone.cost < floor.until)

    def line(name: str, cost: float, scores: np.ndarray) -> Line:
        error, loss = np.average(scores, 1, rows.weight).tolist()
        return Line(name, float(cost), loss, error)

    listed = [(f"budget={each.cost:.3g}", each) for each in _spaced(for_errors, everyone.cost)]
    listed += [("best_member", matched), ("auto", auto), ("everyone", everyone)]
    listed.sort(key=lambda pair: pair[1].cost)
    lines = [line(name, each.cost, each.scores) for name, each in listed]
    lines += [line(*each) for each in zip(members, costs, alone, strict=True)]
    return Tradeoff(auto.plan, matched.plan, floor, tuple(lines), [each for _, each in listed])


def _gains(
    measure: int, reference: np.ndarray | float, rows: HeldOut, errors: float
) -> Callable[[Evaluation], bool]:
    """A test of whether a plan's score is below `reference` by so many standard errors."""

    def test(each: Evaluation) -> bool:
        gain = Gain.of(reference - each.scores[measure], rows.weight, rows.origin)
        return gain.total >= errors * gain.error

    return test


def _cheapest(
    validation: CrossValidation,
    tried: list[Evaluation],
    fallback: Evaluation,
    kept: Callable[[Evaluation], bool],
) -> Evaluation:
    """The cheapest plan that keeps a promise. The cost can leap from one level to the next, so
    plans between two levels are tried too."""
    found = [fallback]
    promising = sorted(filter(kept, tried), key=_COST)
    for order in list(dict.fromkeys(each.plan.order for each in promising))[:2]:
        aim, top, _ = next(each.plan for each in promising if each.plan.order == order)
        levels = validation.run(aim, order, np.arange(int(top) + 1))
        first = next(level for level, each in enumerate(levels) if kept(each))
        between = (levels[first].towards(levels[max(first - 1, 0)], share) for share in SHARES)
        found.append(next(filter(kept, between), levels[first]))
    return min(found, key=_COST)


def _spaced(tried: list[Evaluation], most: float) -> list[Evaluation]:
    """Plans whose costs are far enough apart to list."""
    kept: list[Evaluation] = []
    least = 0.0
    for each in sorted(tried, key=_COST):
        if least <= each.cost < most:
            kept.append(each)
            least = max(LINE_STEP * each.cost, each.cost + LEAST_STEP * most)
    return kept
