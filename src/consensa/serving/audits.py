"""Ask members that the plan would not, so that self-correction has something to compare.

- A *check* puts a row to a second opinion on the team that is asked first.
- An *audit* puts a row to everyone in use.
- A *probe* puts a short run of rows to an excluded member too.
- An *inquiry* audits many rows for a while, after an alarm or while a member is under suspicion.

Their rows are picked by number, before anyone has answered, so they are a fair sample.
"""

from typing import NamedTuple

import numpy as np

from consensa.planning import Plans
from consensa.serving.alarms import Alarms


class Allowance(NamedTuple):
    """The most that one kind of question may take."""

    budget: float  # a share of what is left after the cheapest member
    rows: float


CHECK = Allowance(0.1, 1 / 250)  # eight chances to notice a fault within 2,000 rows
RECHECK = Allowance(0.3, 1 / 25)  # after a check that failed
AUDIT = Allowance(0.005, 0.01)
PROBE = Allowance(0.15, 0.06)
INQUIRY = Allowance(0.8, 0.5)
PROBE_ROWS = 24
INQUIRY_MEMBERS = 4  # enough for a majority; more teams than it takes only add cost
INQUIRY_ROWS = 150  # that are audited before a pause
LEAST_PAUSE = 3000  # rows
PAUSE_FACTOR = 8  # times the rows that the inquiry lasted
GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in with no period of the traffic


class Standing(NamedTuple):
    members: np.ndarray  # those in use
    excluded: dict[int, int]  # those to probe, each with the row since which it is out
    suspected: np.ndarray


class Extra(NamedTuple):
    """What a batch asks whatever its plan says."""

    forced: np.ndarray  # (members, rows)
    fair: np.ndarray  # the rows on which self-correction may compare members
    checked: np.ndarray  # the rows that hold a second opinion


class Auditor:
    def __init__(self, plans: Plans | None) -> None:
        self.plans = plans
        self.alarms = Alarms(0 if plans is None else len(plans.dissent.checkers))
        self._inquired = 0
        self._first_row = 0
        self._last_row = 0
        self._quiet_until: dict[str, int] = {}
        self._owed = 0  # rows, to members that answer again

    def welcome(self) -> None:
        """A member answers again after failed calls, so give it the rows to be taken back on."""
        self._owed = INQUIRY_ROWS

    def for_everyone(self, numbers: np.ndarray, standing: Standing) -> Extra:
        """Where all members in use are asked about every row."""
        everything = np.ones(len(numbers), bool)
        forced = standing.members[:, None] & everything
        welcomed = self._welcomed(everything, standing)
        for k, since in standing.excluded.items():
            forced[k] = welcomed | _probed(numbers, since, PROBE.rows)
        return Extra(forced, everything, everything)

    def for_plan(
        self, numbers: np.ndarray, standing: Standing, order: tuple[int, ...], budget: float
    ) -> Extra:
        """Where teams are asked in `order`, at a mean cost of `budget` a row."""
        assert self.plans is not None
        members, excluded, suspected = standing
        costs, teams = self.plans.costs, self.plans.teams
        cheapest = costs[members].min()
        # Where the budget cannot be held without the excluded members, probes must still go on.
        spare = budget - cheapest if budget >= cheapest else budget
        draw = numbers * GOLDEN % 1
        forced = np.zeros((len(members), len(numbers)), bool)

        def rate(allowance: Allowance, group: np.ndarray) -> float:
            cost = costs @ group
            return min(allowance.rows, allowance.budget * spare / cost) if cost else allowance.rows

        forced[members] = draw < rate(AUDIT, members)
        panel = self._panel(members, order) | (members & suspected)
        if self._inquiring(int(numbers[0]), suspected):
            rows = _first(draw < rate(INQUIRY, panel), INQUIRY_ROWS - self._inquired)
            self._inquired += rows.sum()
            forced[panel] |= rows
        for k, since in excluded.items():
            group = panel | (np.arange(len(members)) == k)
            rows = _probed(numbers, since, rate(PROBE, group) / len(excluded))
            forced[group] |= rows | self._welcomed(draw < rate(INQUIRY, group), standing)
        fair = np.logical_or.reduce(forced)
        checker = members & (teams == self._checker(members, order))
        checked = 1 - draw < rate(RECHECK if self.alarms.uneasy else CHECK, checker)
        forced[checker | (members & (teams == order[0]))] |= checked
        return Extra(forced, fair, fair | checked)

    def _checker(self, members: np.ndarray, order: tuple[int, ...]) -> int:
        assert self.plans is not None
        checker = self.plans.dissent.checkers[order[0]]
        return checker if members[self.plans.teams == checker].any() else order[:2][-1]

    def _panel(self, members: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
        """The first teams, until they hold enough members, and any team that raised an alarm."""
        assert self.plans is not None
        panel = members & np.isin(self.plans.teams, self.alarms.ringing)
        for team in (*order, *range(len(self.alarms.teams))):
            if np.count_nonzero(panel) < INQUIRY_MEMBERS or team == order[0]:
                panel |= members & (self.plans.teams == team)
        return panel

    def _welcomed(self, rows: np.ndarray, standing: Standing) -> np.ndarray:
        rows = _first(rows, self._owed)
        self._owed = self._owed - rows.sum() if standing.excluded else 0
        return rows

    def _inquiring(self, row: int, suspected: np.ndarray) -> bool:
        """A doubt that many audited rows have not settled is left alone for a while, so that hard
        traffic cannot spend the budget on inquiries."""
        doubts = [f"team {team}" for team in self.alarms.ringing]
        doubts += [f"member {k}" for k in np.flatnonzero(suspected)]
        doubts += ["checks"] if self.alarms.checks.rings else []
        doubts = [doubt for doubt in doubts if row >= self._quiet_until.get(doubt, 0)]
        if not doubts:
            return False
        if row > self._last_row + LEAST_PAUSE:
            self._inquired = 0
        if not self._inquired:
            self._first_row = row
        self._last_row = row
        if self._inquired < INQUIRY_ROWS:
            return True
        pause = max(LEAST_PAUSE, PAUSE_FACTOR * (row - self._first_row))
        self._quiet_until |= dict.fromkeys(doubts, row + pause)
        self._inquired = 0
        return False


def _first(rows: np.ndarray, count: int) -> np.ndarray:
    return rows & (rows.cumsum() <= count)


def _probed(numbers: np.ndarray, since: int, rate: float) -> np.ndarray:
    """Runs of rows at a steady distance from the row on which a member's trouble began."""
    if rate <= 0:
        return np.zeros(len(numbers), bool)
    period = int(min(PROBE_ROWS / rate, 2**62))
    return (numbers - since) % period >= period - PROBE_ROWS
