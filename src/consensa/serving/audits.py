"""Ask members that the plan would not, so that self-correction has something to compare.

- A *check* puts a row to a second opinion on the team that is asked first.
- An *audit* puts a row to everyone in use.
- A *probe* puts a short run of rows to an excluded member.
- An *inquiry* audits many rows for a while: after an alarm, while a member is under suspicion,
  when an excluded one seems well again, or after one was retrained.
- A *sample* of the rows goes to the members that were added after the fit.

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


CHECK = Allowance(0.1, 1 / 250)  # This gives eight chances to notice a fault within 2,000 rows.
RECHECK = Allowance(0.3, 1 / 25)  # One failed check is followed up ten times as fast.
RECHECK_ROWS = 4  # So many in one batch are enough to settle it.
AUDIT = Allowance(0.005, 0.01)  # Asking everyone is dear, and only has to find slow faults.
PROBE = Allowance(0.05, 0.06)  # A broken member should cost little more than a retired one.
PROBE_ROWS = 24  # Fewer rows could seldom show that a member agrees again.
INQUIRY = Allowance(0.8, 0.5)  # While the first member may be wrong, little else is worth buying.
SHADOW = Allowance(0.1, 1.0)  # No plan knows an added member, so it gets a share of its own.
INQUIRY_MEMBERS = 4  # Three can outvote one, and more would only add cost.
INQUIRY_ROWS = 150  # Self-correction finds a plain fault in fewer rows than this.
# After an inquiry that settled nothing, the pause is this many times as long and at least so many
# rows, which keeps inquiries to a tenth of the budget on traffic that is merely hard.
PAUSE_FACTOR = 8
LEAST_PAUSE = 3000
LEAST_SPARE = 0.3  # Even if the others take the whole budget, an excluded member needs a way back.
GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly, and fall in with no period of the traffic.


class Standing(NamedTuple):
    members: np.ndarray  # those in use
    excluded: dict[int, int]  # those to probe, each with the row since which it is out
    suspected: np.ndarray
    retrained: np.ndarray  # those in use whose new behaviour is being learnt


class Extra(NamedTuple):
    """What a batch asks whatever its plan says."""

    forced: np.ndarray  # (members, rows)
    fair: np.ndarray  # the rows on which self-correction may compare members
    checked: np.ndarray  # the rows that hold a second opinion


class Inquiry:
    """A doubt that many audited rows have not settled is left alone for a while, so that hard
    traffic cannot spend the budget on it."""

    def __init__(self) -> None:
        self._audited = 0
        self._first_row = 0
        self._last_row = 0
        self._quiet_until: dict[str, int] = {}

    def rows(self, numbers: np.ndarray, drawn: np.ndarray, doubts: list[str]) -> np.ndarray:
        """The rows to audit, among those `drawn`."""
        row = int(numbers[0])
        doubts = [doubt for doubt in doubts if row >= self._quiet_until.get(doubt, 0)]
        if not doubts:
            return np.zeros_like(drawn)
        if not self._audited or row > self._last_row + LEAST_PAUSE:
            self._audited = 0
            self._first_row = row
        self._last_row = int(numbers[-1])
        rows = _first(drawn, INQUIRY_ROWS - self._audited)
        self._audited += rows.sum()
        if self._audited == INQUIRY_ROWS:
            pause = max(LEAST_PAUSE, PAUSE_FACTOR * (row - self._first_row))
            self._quiet_until |= dict.fromkeys(doubts, self._last_row + pause)
            self._audited = 0
        return rows


class Auditor:
    def __init__(self, plans: Plans | None, members: int) -> None:
        self.plans = plans
        self.alarms = Alarms(0 if plans is None else len(plans.dissent.checkers))
        self.recovering = np.zeros(members, bool)  # excluded members that seem well again
        self._inquiry = Inquiry()

    def for_everyone(self, numbers: np.ndarray, standing: Standing) -> Extra:
        """Where all members in use are asked about every row."""
        everything = np.ones(len(numbers), bool)
        forced = standing.members[:, None] & everything
        for k, since in standing.excluded.items():
            forced[k] = _probed(numbers, since, PROBE.rows)
        if returning := self._returning(standing):
            forced[returning] |= self._inquiry.rows(numbers, everything, _names("back", returning))
        return Extra(forced, everything, everything)

    def for_plan(
        self, numbers: np.ndarray, standing: Standing, order: tuple[int, ...], budget: float
    ) -> Extra:
        """Where teams are asked in `order`, at a mean cost of `budget` a row."""
        assert self.plans is not None
        members, excluded, suspected, retrained = standing
        costs, teams = self.plans.costs, self.plans.teams
        spare = max(budget - costs[members].min(), LEAST_SPARE * budget if excluded else 0)
        draw = numbers * GOLDEN % 1
        forced = np.zeros((len(members), len(numbers)), bool)

        def rate(allowance: Allowance, group: np.ndarray) -> float:
            cost = costs @ group
            return min(allowance.rows, allowance.budget * spare / cost) if cost else allowance.rows

        forced[members] = draw < rate(AUDIT, members)
        panel = self._panel(members, order) | (members & suspected)
        returning = self._returning(standing)
        doubts = _names("team", self.alarms.alarmed) + _names("back", returning)
        doubts += _names("suspect", np.flatnonzero(suspected).tolist())
        group = panel | np.isin(np.arange(len(members)), returning)
        forced[group] |= self._inquiry.rows(numbers, draw < rate(INQUIRY, group), doubts)
        if retrained.any():  # This ends after a few hundred rows, so it needs no pause.
            forced[panel | retrained] |= draw < rate(INQUIRY, panel | retrained)
        for k, since in excluded.items():  # seldom, since the whole panel is paid for
            group = panel | (np.arange(len(members)) == k)
            forced[group] |= _probed(numbers, since, rate(PROBE, group) / len(excluded))
        fair = np.logical_or.reduce(forced)
        for k, since in excluded.items():  # often, to see whether an inquiry is worth it
            alone = np.arange(len(members)) == k
            forced[k] |= _probed(numbers, since, rate(PROBE, alone) / len(excluded))

        leader = members & (teams == order[0])
        checker = members & (teams == self._checker(members, order))
        checked = 1 - draw < rate(CHECK, checker)
        forced[leader | checker] |= checked
        if warned := self.alarms.warned:
            group = members & np.isin(teams, warned)
            rows = _first(1 - draw < rate(RECHECK, group), RECHECK_ROWS)
            forced[leader | group] |= rows
            checked |= rows
        return Extra(forced, fair, fair | checked)

    def _returning(self, standing: Standing) -> list[int]:
        self.recovering &= ~standing.members
        return [k for k in standing.excluded if self.recovering[k]]

    def _checker(self, members: np.ndarray, order: tuple[int, ...]) -> int:
        assert self.plans is not None
        checker = self.plans.dissent.checkers[order[0]]
        return checker if members[self.plans.teams == checker].any() else order[:2][-1]

    def _panel(self, members: np.ndarray, order: tuple[int, ...]) -> np.ndarray:
        """The first teams, until they hold enough members, and any team that raised an alarm."""
        assert self.plans is not None
        panel = members & np.isin(self.plans.teams, [order[0], *self.alarms.alarmed])
        for team in (*order, *range(self.plans.teams.max() + 1)):
            if np.count_nonzero(panel) < INQUIRY_MEMBERS:
                panel |= members & (self.plans.teams == team)
        return panel


def sample(numbers: np.ndarray, price: float, budget: float, costs: np.ndarray) -> np.ndarray:
    """The rows for added members of this total price, beside members with these costs. They get
    their share of the budget or, if that is more, all that the others cannot spend."""
    amount = max(SHADOW.budget * (budget - costs.min()), budget - costs.sum())
    return numbers * GOLDEN % 1 < (amount / price if price else SHADOW.rows)


def _names(kind: str, numbers: list[int]) -> list[str]:
    return [f"{kind} {number}" for number in numbers]


def _first(rows: np.ndarray, count: int) -> np.ndarray:
    return rows & (rows.cumsum() <= count)


def _probed(numbers: np.ndarray, since: int, rate: float) -> np.ndarray:
    """Runs of rows at a steady distance from the row on which a member's trouble began."""
    if rate <= 0:
        return np.zeros(len(numbers), bool)
    period = int(min(PROBE_ROWS / rate, 2**62))
    return (numbers - since) % period >= period - PROBE_ROWS
