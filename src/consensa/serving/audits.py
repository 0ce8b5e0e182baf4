"""Ask members that the plan would not, so that self-correction has something to compare.

- A *check* puts a row to a second opinion on the team that is asked first.
- An *audit* puts a row to everyone in use.
- A *probe* puts a short run of rows to an excluded member too.
- An *inquiry* audits many rows for a while, when checks fail or a member's status is in doubt.

Their rows are picked by number, before anyone has answered, so they are a fair sample.
"""

from typing import NamedTuple

import numpy as np

from consensa.planning import Plans
from consensa.planning.checks import UNUSUAL

# Each has a share of the spare budget, and a highest share of the rows.
CHECK = (0.02, 0.02)
AUDIT = (0.01, 0.01)
PROBE = (0.15, 0.06)
INQUIRY = (0.8, 0.5)
LEAST_CHECKS = (0.1, 0.01)  # a tight budget gives up to a tenth, to find a fault in 2,000 rows
PROBE_ROWS = 24
INQUIRY_TEAMS = 4  # enough for a majority; the others only add cost
INQUIRY_ROWS = 200  # audited, after which a doubt that remains is left alone for a while
PAUSE_ROWS = 3000
FAULTY = 0.6  # the share of a broken team's gaps that are taken to be unusually wide
ALARM = 4.0  # log-likelihood ratio of a fault, which three wide gaps in a row exceed
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in with no period of the traffic


class Extra(NamedTuple):
    """What a batch asks beyond its plan."""

    forced: np.ndarray  # (members, rows)
    fair: np.ndarray  # the rows on which self-correction may compare members
    checked: np.ndarray  # the rows that hold a second opinion


def probed_rows(numbers: np.ndarray, since: int, rate: float) -> np.ndarray:
    """Runs of rows, at a steady distance from the row on which a member's trouble began."""
    if rate <= 0:
        return np.zeros(len(numbers), bool)
    period = int(min(PROBE_ROWS / rate, 2**62))
    return (numbers - since) % period >= period - PROBE_ROWS


class Auditor:
    def __init__(self, plans: Plans | None, amount: float | None) -> None:
        self.plans = plans
        self.amount = amount  # the budget, if it is a number
        self._evidence = 0.0  # CUSUM of the checks
        self._inquired = 0
        self._quiet_until = 0
        self._welcome = 0  # rows that a member which came back is still owed

    def choose(
        self,
        numbers: np.ndarray,
        members: np.ndarray,
        order: tuple[int, ...],
        excluded: dict[int, int],
        in_doubt: bool,
    ) -> Extra:
        """`members` are in use, and are asked in `order`, or all at once if that is empty.
        `excluded` has those that can be probed, each with the row since which it is out."""
        forced = np.zeros((len(members), len(numbers)), bool)
        draw = numbers * GOLDEN % 1
        panel = members
        if order and self.plans is not None:
            panel = members & np.isin(self.plans.teams, order[:INQUIRY_TEAMS])
            if np.count_nonzero(panel) < INQUIRY_TEAMS:
                panel = members
        returning = np.isin(np.arange(len(members)), list(excluded)) & (self._welcome > 0)
        fair = draw < self._rate(AUDIT, members, members) if order else np.ones(len(draw), bool)
        forced[members] = fair
        if returning.any() or (order and self._inquiring(int(numbers[0]), in_doubt)):
            rows = draw < (self._rate(INQUIRY, panel | returning, members) if order else 1)
            rows &= rows.cumsum() <= (self._welcome if returning.any() else INQUIRY_ROWS)
            self._inquired += rows.sum()
            self._welcome -= rows.sum()
            forced[panel | returning] |= rows
            fair = fair | rows
        for k, since in excluded.items():
            group = panel | (np.arange(len(members)) == k)
            rate = self._rate(PROBE, group, members) / len(excluded) if order else PROBE[1]
            rows = probed_rows(numbers, since, rate)
            forced[group] |= rows
            fair = fair | rows
        checked = fair.copy()
        if (pair := self.pair(members, order)) is not None:
            group = pair[0] | pair[1]
            rates = (self._rate(kind, pair[1], members) for kind in (CHECK, LEAST_CHECKS))
            checked |= draw > 1 - max(rates)
            forced[group] |= checked
        return Extra(forced, fair, checked)

    def pair(self, members: np.ndarray, order: tuple[int, ...]) -> np.ndarray | None:
        """The members of the first team and of its checker, (2, members), if both are in use."""
        if len(order) < 1 or self.plans is None:
            return None
        teams = np.array([order[0], self.plans.checkers[order[0]]])
        pair = members & (self.plans.teams == teams[:, None])
        return pair if teams[0] != teams[1] and pair.any(1).all() else None

    def hear(self, unusual: np.ndarray) -> None:
        """Take the outcome of some checks: whether each gap was wider than usual."""
        steps = np.log(np.where(unusual, FAULTY / UNUSUAL, (1 - FAULTY) / (1 - UNUSUAL)))
        for step in steps.tolist():
            self._evidence = min(max(self._evidence + step, 0), 2 * ALARM)

    def welcome(self) -> None:
        """A member answers again after failed calls, so give it the rows to be taken back on."""
        self._welcome = INQUIRY_ROWS

    def _inquiring(self, row: int, in_doubt: bool) -> bool:
        if not in_doubt and self._evidence < ALARM:
            self._inquired = 0
            self._quiet_until = 0
            return False
        if self._inquired >= INQUIRY_ROWS:
            self._inquired = 0
            self._quiet_until = row + PAUSE_ROWS
        return row >= self._quiet_until

    def _rate(self, kind: tuple[float, float], group: np.ndarray, members: np.ndarray) -> float:
        """The share of the rows that can be put to a group of members."""
        share, most = kind
        if self.amount is None or self.plans is None:
            return most
        cheapest = self.plans.costs[members].min()
        # Where the budget cannot be held without the excluded members, probes must still go on.
        spare = self.amount - cheapest if self.amount >= cheapest else self.amount
        cost = self.plans.costs @ group
        return min(most, share * spare / cost) if cost else most
