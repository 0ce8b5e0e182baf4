"""Try plans on rows that they were not fitted on."""

from dataclasses import dataclass

import numpy as np

from consensa.performance.decisions import least_confidence
from consensa.planning.chain import ERROR, Chain
from consensa.planning.held_out import HeldOut
from consensa.planning.plans import Plan
from consensa.planning.stages import Stages
from consensa.stats.folds import FOLDS

ORDER_STRIDE = 3  # Neighbouring multipliers have much the same best order, so they share one.


@dataclass
class Evaluation:
    """A plan, and how it did."""

    plan: Plan
    cost: float
    scores: np.ndarray  # (2, rows): the error and the loss
    asked: np.ndarray | int  # the stage that each row, or every row, was taken to

    def towards(self, other: "Evaluation", share: float) -> "Evaluation":
        """The plan that hands this share of the rows to another level."""
        level = self.plan.level + share * (other.plan.level - self.plan.level)
        return Evaluation(
            self.plan._replace(level=level),
            self.cost + share * (other.cost - self.cost),
            self.scores + share * (other.scores - self.scores),
            self.asked if share < 0.5 else other.asked,
        )


class CrossValidation:
    """Each fold follows a policy that was fitted on the other folds. `costs` are the teams'."""

    def __init__(
        self,
        rows: HeldOut,
        stages: Stages,
        chain: Chain,
        costs: np.ndarray,
        multipliers: np.ndarray,
    ) -> None:
        self.rows = rows
        self.stages = stages
        self.chain = chain
        self.costs = costs
        self.multipliers = multipliers
        self._chains = [stages.chain(rows.weight * (rows.fold != fold)) for fold in range(FOLDS)]
        teams = np.arange(len(stages.places))[:, None] >> np.arange(len(costs)) & 1
        self._stage_costs = teams @ costs

    def at_each_multiplier(self, aim: int) -> list[Evaluation]:
        """The teams take their turns in the best order for that multiplier."""
        coarse = self.multipliers[::ORDER_STRIDE]
        orders = []
        values = []
        for policy in self.chain.candidates(range(len(self.costs)), self.costs, aim, coarse):
            orders.append(policy.order)
            values.append(policy.regret + coarse * policy.row_cost)
        best = np.argmin(values, axis=0).repeat(ORDER_STRIDE)[: len(self.multipliers)]
        found = [self.run(aim, orders[k], np.flatnonzero(best == k)) for k in np.unique(best)]
        return [each for evaluations in found for each in evaluations]

    def run(self, aim: int, order: tuple[int, ...], levels: np.ndarray) -> list[Evaluation]:
        parts = []
        for fold, chain in enumerate(self._chains):
            policy = chain.solve(order, self.costs, aim, self.multipliers[levels])
            parts.append(self.stages.follow(policy, np.flatnonzero(self.rows.fold == fold)))
        asked = np.concatenate(parts, axis=1)  # the rows are in the order of their folds
        return [
            self.score(Plan(aim, float(level), order), stages)
            for level, stages in zip(levels, asked, strict=True)
        ]

    def score(self, plan: Plan, asked: np.ndarray | int) -> Evaluation:
        """`asked` is the stage that each row, or every row, is taken to."""
        rows = np.arange(len(self.rows.fold))
        cost = np.mean(self._stage_costs[asked] * self.rows.weight)
        return Evaluation(plan, float(cost), self.stages.scores[:, asked, rows], asked)

    def bar(self, evaluation: Evaluation, rate: float) -> float:
        """The least confidence at which a plan's classes keep to this error rate."""
        places = evaluation.asked, np.arange(len(self.rows.fold))
        confidence, wrong = 1 - self.stages.doubts[places], self.stages.scores[ERROR][places] > 0
        return least_confidence(confidence, wrong, self.rows.weight, rate)
