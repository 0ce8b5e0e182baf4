"""Hold the mean cost of a row to the budget, however hard the traffic is."""

import logging

import numpy as np

from consensa.planning.chain import Policy, level_for

logger = logging.getLogger("consensa")

# A surplus or a debt is spread over this share of the rows seen so far. It bounds how far the total
# can run over, and the longer it is, the less the plan changes from one small batch to the next.
HORIZON_SHARE = 0.04
HORIZONS = (100, 2000)  # rows, at least and at most
RECENT_ROWS = 1000  # Costs are averaged over about this many, which evens out single dear rows.
DECLARED_ROWS = 10  # A declared price counts as this many rows, so one dear row does not decide.
REPRICE_SHARE = 0.1  # Planning anew is slow, and the balance absorbs a price that is off by less.
NEGLIGIBLE_SHARE = 0.001  # Less of the budget is no change, or a fall to 0 would never end.


class RealPrices:
    """Each member's mean cost on the rows that it was lately asked about."""

    def __init__(self, declared: np.ndarray, budget: float) -> None:
        self._negligible = NEGLIGIBLE_SHARE * budget
        self.prices = declared  # They move only when the mean has left them by `REPRICE_SHARE`.
        self._rows = np.full(len(declared), float(DECLARED_ROWS))
        self._costs = declared * DECLARED_ROWS

    def add_member(self, declared: float) -> None:
        self.prices = np.append(self.prices, declared)
        self._rows = np.append(self._rows, DECLARED_ROWS)
        self._costs = np.append(self._costs, declared * DECLARED_ROWS)

    def add(self, member: int, rows: int, cost: float) -> None:
        kept = np.exp(-rows / RECENT_ROWS)
        self._rows[member] = kept * self._rows[member] + rows
        self._costs[member] = kept * self._costs[member] + cost
        mean = self._costs[member] / self._rows[member]
        if abs(mean - self.prices[member]) > REPRICE_SHARE * self.prices[member] + self._negligible:
            self.prices = self.prices.copy()
            self.prices[member] = mean


class Account:
    """A feedback controller, whose state is the `balance` of budget less spending so far."""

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
        kept = np.exp(-rows / RECENT_ROWS)
        self._spent = kept * self._spent + spent
        self._expected = kept * self._expected + expected
