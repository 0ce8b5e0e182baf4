"""Hold the mean cost of a row to the budget, however hard the traffic is."""

import logging

import numpy as np

from consensa.planning.chain import Policy, level_for

logger = logging.getLogger("consensa")

# A surplus or a debt is spread over this share of the rows seen so far. It bounds how far the total
# can run over, and the longer it is, the less the plan changes from one small batch to the next.
HORIZON_SHARE = 0.04
HORIZONS = (100, 2000)  # rows, at least and at most
MEMORY = 1000  # rows, over which the cost of recent traffic is compared with what was expected


class Account:
    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.rows = 0
        self.balance = 0.0
        self._least = 0.0
        self._spent = budget * HORIZONS[0]  # both fade, and start as if all were as expected
        self._expected = self._spent

    @property
    def horizon(self) -> float:
        return min(max(HORIZON_SHARE * self.rows, HORIZONS[0]), HORIZONS[1])

    def level(self, policy: Policy, turn: int, cells: np.ndarray, committed: float) -> float:
        """The highest level at which these rows, and a horizon of rows like recent ones, can be
        paid for. `committed` is what the batch has cost, or will cost whatever the level."""
        occupied, counts = np.unique(cells, return_counts=True)
        hardness = self._spent / self._expected if self._expected else 1.0
        needed = counts @ policy.cost[turn, occupied] + self.horizon * hardness * policy.row_cost
        at_hand = self.budget * (len(cells) + self.horizon) + self.balance - committed
        return level_for(at_hand, needed)

    def settle(self, rows: int, spent: float, expected: float, least: float) -> None:
        """`least` is the cost of the cheapest member in service. Where that is over the budget,
        the excess cannot be helped, and is not taken out of later rows."""
        if least > self.budget >= self._least:
            logger.warning("the budget cannot be held: the members in use cost at least %g", least)
        self._least = least
        self.rows += rows
        self.balance += rows * max(self.budget, least) - spent
        self.balance = min(self.balance, self.budget * self.horizon)
        kept = np.exp(-rows / MEMORY)
        self._spent = kept * self._spent + spent
        self._expected = kept * self._expected + expected
