"""Follow a policy over one batch: each team has a turn, on the rows that need it."""

from collections.abc import Callable

import numpy as np

from consensa.engine import State
from consensa.planning import Plans
from consensa.planning.chain import Policy
from consensa.planning.dissent import distance, opinion
from consensa.planning.subsets import combine, last_answers, verdicts
from consensa.serving.alarms import Dissents
from consensa.serving.rows import Rows
from consensa.serving.sheet import Sheet

# Each row's level, given the policy, the level at which it starts, the turn and the rows' cells.
Pace = Callable[[Policy, float, int, np.ndarray], np.ndarray | int]


class Sweep:
    """`output` is the calibrated blend of the answers so far, and `used` says whose count.

    Its masks have a line for each member of the plans, and none for members added since.
    """

    def __init__(self, plans: Plans, state: State, sheet: Sheet, compare: bool = False) -> None:
        self.plans = plans
        self.state = state
        self.sheet = sheet
        self.found_dissents: list[Dissents] | None = [] if compare else None
        self.cells = np.zeros(sheet.length, np.intp)
        self.used = np.zeros((len(plans.teams), sheet.length), bool)
        self.output = np.full((sheet.length, sheet.schema.width), np.nan)

    def run(self, budget: float | str, members: np.ndarray, forced: np.ndarray, pace: Pace) -> None:
        """Ask among `members`, and go round any that fails. What is `forced`, (members, rows),
        is asked whatever the policy says."""
        while (members := members & ~self._failed).any():
            chosen = self.plans.policy(budget, members)
            if chosen is None:
                self.ask(members[:, None] | forced)
                break
            if self._take_turns(*chosen, members, forced, pace):
                break
        self.ask(forced)
        for k in np.argsort(self.plans.costs, kind="stable"):
            # A row must not go without an answer because its plan met silence.
            if members[k] and not self.cells.all():
                self.ask((np.arange(len(members)) == k)[:, None] & (self.cells == 0))

    def _take_turns(
        self, policy: Policy, start: float, members: np.ndarray, forced: np.ndarray, pace: Pace
    ) -> bool:
        """Whether it got through without a failure, after which another policy may be better."""
        for turn, team in enumerate(policy.order):
            own = (members & (self.plans.teams == team))[:, None]
            needed = policy.ask[turn, self.cells, pace(policy, start, turn, self.cells)]
            # Members that the plan does not use are probed in the first step, beside the others.
            due = own | (~members[:, None] & (turn == 0))
            self.ask((own & needed) | (due & forced))
            if (members & self._failed).any():
                return False
        return True

    @property
    def _failed(self) -> np.ndarray:
        return self.sheet.failed[: len(self.used)]

    def ask(self, wanted: np.ndarray) -> None:
        if added := len(self.sheet.asked) - len(wanted):
            wanted = np.pad(wanted, [(0, added), (0, 0)])
        rows = np.flatnonzero(self.sheet.ask(wanted).any(0)) if wanted.any() else ()
        if len(rows):
            self._update(np.asarray(rows))

    def _update(self, rows: Rows) -> None:
        panel = self.sheet.schema.converted(self.sheet.values[rows])
        block, answered = panel.block(slice(0, len(rows)), self.state.method.precision)
        block, believed = self.state.screen(block, answered)
        output = combine(self.state.method, block, last_answers(believed, answered))
        block, answered, believed = (each[: len(self.used)] for each in (block, answered, believed))
        if self.found_dissents is not None:
            new = believed & ~self.used[:, rows] & (self.cells[rows] > 0)
            for team in np.unique(self.plans.teams[new.any(1)]).tolist():
                own = new & (self.plans.teams == team)[:, None]
                self.found_dissents.append(self._compare(team, rows, block, own))
        used = last_answers(believed, answered)
        output = self.plans.calibrate(output, used)
        self.used[:, rows] = used
        self.output[rows] = output
        # A last answer that was set aside is no reason to stop asking.
        self.cells[rows] = self.plans.locate(block, believed, output)

    def probe(self, member: int) -> Dissents:
        """Set an excluded member's answers against a blend that its team had no part in."""
        team = int(self.plans.teams[member])
        stages = self.plans.chain.stages[self.cells]
        rows = np.flatnonzero(self.sheet.answered[member] & (stages >> team & 1 == 0))
        block = self.sheet.values[rows, member].T[None]
        return self._compare(team, rows, block, np.ones((1, len(rows)), bool))

    def _compare(self, team: int, rows: Rows, block: np.ndarray, own: np.ndarray) -> Dissents:
        """Set a team's answers, marked in `own`, against what is known of their rows."""
        dissent = self.plans.dissent
        cells = self.cells[rows]
        found = distance(opinion(block, own), verdicts(self.output[rows]), block)
        dissents = found > dissent.limits[team, self.plans.chain.stages[cells]]
        given = own.any(0) & (cells > 0)
        return Dissents(team, rows[given], dissents[given], dissent.rates[team, cells[given]])
