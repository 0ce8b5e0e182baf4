"""When reviews are held. Their dates depend on the rows alone, never on a clock or a batch."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from consensa.health.incidents import VERDICT_ROWS, Incident, Verdict

NEVER = 2**62
# Reviews recur at doubling intervals. An alarm that came to nothing is looked at again after a few
# rows, since those may show who is to blame.
SHORTEST_WAIT = 4
# The weight of a member that disagrees and is in use is at stake, so it is never left for long.
LONGEST_WAIT_IN_DOUBT = 1_024
# A member that is excluded or repaired has its own alarm, and reviews only seek a better repair.
# So the wait is this many times the incident's age, up to a limit.
SETTLED, LONGEST_WAIT = 3, 65_536
# A token bucket bounds the time spent on reviews, whose cost grows with the members. In the long
# run there is one for this many rows times the number of members.
ROWS_PER_REVIEW = 8
# So many may come at once, which is enough for several faults from their alarms to their repairs.
BURST = 32


@dataclass(frozen=True)
class Schedule:
    changed: int = 0  # the row of the latest change that raised an alarm
    due: int = NEVER  # the row of the next review
    allowed: int = -NEVER  # the first row on which the bucket allows one

    def after_review(self, row: int, members: int) -> "Schedule":
        cost = ROWS_PER_REVIEW * members
        return replace(self, due=NEVER, allowed=max(self.allowed, row - BURST * cost) + cost)

    def asking(self, due: int, row: int) -> "Schedule":
        """With a review by the row `due`. While the bucket is empty, alarms about distance are not
        heard, so a review falls on the first row on which it is allowed."""
        return replace(self, due=self.allowed if self.allowed > row else min(self.due, due))

    def next_review(self, incidents: Iterable[Incident], row: int) -> int:
        """The row on which these incidents should be looked at again."""
        incidents = [each for each in incidents if each.reviewed]
        if not incidents:
            return NEVER
        age = row - max(self.changed, *(each.since for each in incidents))
        excused = any(each.verdict is Verdict.SOUND for each in incidents)
        in_doubt = any(e.allowance is not None or e.verdict is Verdict.PENDING for e in incidents)
        wait = min(age, LONGEST_WAIT_IN_DOUBT) if in_doubt else min(SETTLED * age, LONGEST_WAIT)
        wait = max(wait, SHORTEST_WAIT if excused else VERDICT_ROWS)
        verdicts = (each.since + VERDICT_ROWS for each in incidents)
        return min([row + wait, *(due for due in verdicts if due > row)])
