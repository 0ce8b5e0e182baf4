"""Follow a policy over one batch: each team has a turn, on the rows that need it."""

from collections.abc import Callable

import numpy as np

from consensa.engine import State
from consensa.planning import Plans
from consensa.planning.chain import Policy
from consensa.planning.subsets import combine, last_answers
from consensa.serving.rows import Rows
from consensa.serving.sheet import Sheet

# Each row's level among the policy's prices, given the policy, the level at which it starts, the
# turn, and the rows' cells.
Pace = Callable[[Policy, float, int, np.ndarray], np.ndarray | int]


class Sweep:
    """`output` is the calibrated blend of the answers so far, and `used` says whose count."""

    def __init__(self, plans: Plans, state: State, sheet: Sheet) -> None:
        self.plans = plans
        self.state = state
        self.sheet = sheet
        self.cells = np.zeros(sheet.length, np.intp)
        self.used = np.zeros_like(sheet.asked)
        self.output = np.full((sheet.length, sheet.schema.width), np.nan)

    def run(
        self, budget: float | str, members: np.ndarray, forced: np.ndarray, pace: Pace
    ) -> Policy | None:
        """Ask among `members`, and go round any that fails. On a row with a member in `forced`,
        (members, rows), those are asked whatever the policy says. Returns the first policy."""
        first = None
        while (members := members & ~self.sheet.failed).any():
            chosen = self.plans.policy(budget, members)
            if chosen is None:
                self.ask(members[:, None] | forced)
                break
            first = first or chosen[0]
            if self._take_turns(*chosen, members, forced, pace):
                break
        self.ask(forced)
        for k in np.argsort(self.plans.costs, kind="stable"):
            # A row must not go without an answer because its plan met silence.
            if members[k] and not self.cells.all():
                self.ask((np.arange(len(members)) == k)[:, None] & (self.cells == 0))
        return first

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
            if (members & self.sheet.failed).any():
                return False
        return True

    def ask(self, wanted: np.ndarray) -> None:
        if wanted.any() and len(rows := self.sheet.ask(wanted)):
            self._update(rows)

    def _update(self, rows: Rows) -> None:
        block, answered, used = self.screened(rows)
        self.used[:, rows] = last_answers(used, answered)
        output = self.blend(block, self.used[:, rows])
        self.output[rows] = output
        # A last answer that was set aside is no reason to stop asking.
        self.cells[rows] = self.plans.locate(block, used, output)

    def screened(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows' repaired block, who answered, and whose answers are believed."""
        panel = self.sheet.schema.converted(self.sheet.values[rows])
        block, answered = panel.block(slice(0, len(rows)), self.state.method.precision)
        block, used = self.state.screen(block, answered)
        return block, answered, used

    def blend(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return self.plans.calibrate(combine(self.state.method, block, used), used)
