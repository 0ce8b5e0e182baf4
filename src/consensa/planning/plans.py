"""The fitted plans, and the policy that follows from them for a budget."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from consensa._utils.memo import Memo
from consensa.errors import InputError
from consensa.planning import calibration
from consensa.planning.cells import Cells
from consensa.planning.chain import ERROR, Chain, Policy, level_for
from consensa.planning.dissent import Dissent
from consensa.planning.teams import stages_of

Budget = float | Literal["auto", "best_member"] | None
NAMED_BUDGETS = ("auto", "best_member")
# A stand-in for the best member costs at most this share of the budget, so few rows need go to it.
SUBSTITUTE_SHARE = 0.5


class Plan(NamedTuple):
    """One policy. Without an `order`, everyone is asked at once."""

    aim: int
    level: float  # a place among the multipliers; between two, rows are shared out
    order: tuple[int, ...]


class Floor(NamedTuple):
    """The best single member. Any budget from its price up to `until` is spent on it alone, since
    no plan that cheap was shown to beat it on held-out rows."""

    member: int
    until: float


class Line(NamedTuple):
    """A line of `tradeoff_`."""

    plan: str
    cost: float
    loss: float
    error: float


def check_budget(budget: Any, costs: np.ndarray | None) -> None:
    """`costs` are the members', if they have any."""
    if budget is None:
        return
    named = isinstance(budget, str) and budget in NAMED_BUDGETS
    number = isinstance(budget, Real) and not isinstance(budget, bool) and not math.isnan(budget)
    if not named and not number:
        raise InputError(
            f"budget is {budget!r}; it must be a mean cost a row, 'auto', 'best_member' or None."
        )
    if costs is None:
        raise InputError("a budget needs each member's cost; fit with costs={name: cost, ...}.")
    if number and budget < costs.min():
        raise InputError(
            f"budget is {budget:g}, and the cheapest member costs {costs.min():g} a row."
        )


@dataclass(eq=False)
class Plans(Memo):
    """Holds averages over the fitting rows, and no row or label."""

    costs: np.ndarray  # each member's, for one row
    teams: np.ndarray  # each member's
    cells: Cells
    corrections: np.ndarray  # (stages, coefficients); there may be no coefficients
    chain: Chain
    multipliers: np.ndarray  # of a unit of cost in units of regret, from high to low
    dissent: Dissent
    auto: Plan
    best_member: Plan
    tradeoff: tuple[Line, ...]
    floor: Floor | None = None  # Without labels, no member is known to be the best.
    # With `max_error_rate`, the least confidence to accept under each plan of `tradeoff`. A plan
    # stops on easy rows and goes on with hard ones, so the bars for sets of members do not suffice.
    bars: np.ndarray | None = None

    def table(self) -> Any:
        """The trade-off as a frame."""
        import polars as pl  # which a service has no need to load

        return pl.DataFrame(self.tradeoff, schema=Line._fields, orient="row")

    def lines_for(self, budget: float | str) -> list[int]:
        """The place in `tradeoff` of a named plan, or those of the plans around an amount."""
        plans = list(enumerate(self.tradeoff[: -len(self.costs)]))
        if isinstance(budget, str):
            return [k for k, line in plans if line.plan == budget]
        plans = [(k, line) for k, line in plans if line.plan not in NAMED_BUDGETS]
        below = [k for k, line in plans if line.cost <= budget]
        above = [k for k, line in plans if line.cost >= budget]
        return below[-1:] + above[:1]

    def accepts(self, budget: float | str, confidence: np.ndarray | None) -> np.ndarray | bool:
        """Whether calibrated confidences reach the bar of this budget's plan."""
        if self.bars is None or confidence is None:
            return True
        return confidence >= self.bars[self.lines_for(budget)].max()

    def team_costs(self, members: np.ndarray) -> np.ndarray:
        """What each team costs when only these members are called."""
        return np.bincount(self.teams, self.costs * members)

    def calibrate(self, output: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Correct a method's output, (rows, classes), for who is in use on each row."""
        if not self.corrections.size:
            return output
        stages = stages_of(self.teams, used)
        partial = np.flatnonzero(stages < len(self.corrections) - 1)
        output = output.copy()
        output[partial] = calibration.apply(
            output[partial], self.corrections[stages[partial]], self.cells.bounds
        )
        return output

    def locate(self, block: np.ndarray, used: np.ndarray, output: np.ndarray) -> np.ndarray:
        """Each row's cell, from its calibrated output."""
        return self.cells.find(self.cells.keys(stages_of(self.teams, used), block, used, output))

    def policy(self, budget: float | str, members: np.ndarray) -> tuple[Policy, float] | None:
        """The policy when only these members are called, and the level at which it starts.
        None is to ask them all."""
        if isinstance(budget, str):
            if not getattr(self, budget).order:
                return None
            choose = self._for_name
        elif self._is_at_floor(budget, members):
            choose = self._for_floor
        elif budget >= self.costs @ members:
            return None
        else:
            choose = self._for_amount
        return self.recall((budget, members.tobytes()), lambda: choose(budget, members))

    def _is_at_floor(self, budget: float, members: np.ndarray) -> bool:
        """A service replaces `costs` with real ones, and a run of dear rows must not end this."""
        if self.floor is None or not members[self.floor.member]:
            return False
        best, until = self.floor
        declared = self.tradeoff[best - len(self.costs)].cost  # The members' lines come last.
        return min(declared, self.costs[best]) <= budget < until

    def _for_floor(self, budget: Any, members: np.ndarray) -> tuple[Policy, float]:
        """The best member at the top level. The level below asks a far cheaper one instead, so
        that audits and dear rows can be paid for."""
        assert self.floor is not None
        costs = self.team_costs(members)
        lines = self.tradeoff[-len(self.costs) :]
        cheap = max(SUBSTITUTE_SHARE * budget, costs[self.teams[members]].min())
        affordable = np.flatnonzero(members & (costs[self.teams] <= cheap)).tolist()
        substitute = int(self.teams[min(affordable, key=lambda k: lines[k].error)])
        best = int(self.teams[self.floor.member])
        # As in any plan, the other teams have a turn too, in which they answer their audits.
        order = tuple(dict.fromkeys([substitute, best, *np.unique(self.teams[members]).tolist()]))
        turn = order.index(best)
        ask = np.zeros((len(order), len(self.cells), 2), bool)
        ask[turn, 0] = True  # Cell 0 holds the rows that nobody has answered.
        ask[turn, :, 1] = self.chain.stages >> best & 1 == 0  # No audit replaces its answer.
        cost = np.zeros(ask.shape)
        cost[: turn + 1] = ask[turn] * costs[best]
        ask[0, 0, 0], cost[0, 0, 0] = True, costs[substitute]
        policy = Policy(order, ask, cost, np.zeros(2))
        return policy, level_for(budget, policy.row_cost)

    def _for_name(self, budget: Any, members: np.ndarray) -> tuple[Policy, float]:
        aim, level, order = getattr(self, budget)
        costs = self.team_costs(members)
        teams = np.unique(self.teams[members]).tolist()
        if not members[np.isin(self.teams, order)].all():
            multiplier = self.multipliers[round(level)]
            policies = self.chain.candidates(teams, costs, aim, multiplier[None])
            order = min(
                policies, key=lambda each: each.regret[0] + multiplier * each.row_cost[0]
            ).order
        return self.chain.solve(order, costs, aim, self.multipliers[int(level) :][:2]), level % 1

    def _for_amount(self, budget: Any, members: np.ndarray) -> tuple[Policy, float]:
        def regret(policy: Policy) -> tuple[float, float]:
            excess = max(policy.row_cost[0] / budget - 1, 0) if budget else policy.row_cost[0]
            spending = np.maximum.accumulate(policy.row_cost)
            return round(excess, 6), np.interp(budget, spending, policy.regret)

        costs = self.team_costs(members)
        teams = np.unique(self.teams[members]).tolist()
        coarse = self.chain.candidates(teams, costs, ERROR, self.multipliers[::2])
        policy = self.chain.solve(min(coarse, key=regret).order, costs, ERROR, self.multipliers)
        return policy, level_for(budget, policy.row_cost)
