"""Notice from single answers that a member may have broken, or recovered.

An answer dissents with the fitted rate `r` of its row's cell or, under a fault that spoils a share
`s` of agreement, with the rate `r + s (1 - r)`. The log-likelihood ratios of these two Bernoulli
laws are summed as in Page, "Continuous inspection schemes". An alarm only starts an inquiry, and
self-correction then decides.
"""

from typing import NamedTuple

import numpy as np

# Checks are few, and mostly fall on sure rows, where a fault is plain: it spoils half of the
# agreement, and two or three dissents reach the limit. About one of them earns a second look.
FAULT_SHARE = 0.5
CHECK_LIMIT = 4.0
WARNING_LIMIT = 0.7
# The plan's own questions are many and fall on doubtful rows, where a fault shows less, and where
# harder traffic also raises dissent a little.
QUESTION_FAULT_SHARE = 0.3
QUESTION_LIMIT = 15.0
RECOVERY_LIMIT = 3.0  # Odds of twenty to one suffice, since an inquiry then confirms it.


class Dissents(NamedTuple):
    """One team's answers, each set against what was known of its row before."""

    team: int
    rows: np.ndarray
    dissents: np.ndarray
    rates: np.ndarray  # of dissent at fitting, on such rows

    def evidence(self, share: float) -> np.ndarray:
        """Each answer's log-likelihood ratio for a fault that spoils this share of agreement."""
        faulty = self.rates + share * (1 - self.rates)
        return np.log(np.where(self.dissents, faulty / self.rates, 1 - share))


class Cusum:
    """Page's test, which signals at a log-likelihood ratio of `limit`."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.evidence = 0.0

    @property
    def signals(self) -> bool:
        return self.evidence >= self.limit

    def add(self, steps: np.ndarray) -> None:
        totals = np.r_[self.evidence, steps].cumsum()
        # The evidence is capped, so that it falls soon after a fault has ended.
        self.evidence = min(totals[-1] - min(totals.min(), 0), 2 * self.limit)


class Alarms:
    """Three tests for each team. Dissent may be its own fault or that of the teams before it."""

    def __init__(self, teams: int) -> None:
        self._checks = [Cusum(CHECK_LIMIT) for _ in range(teams)]
        self._questions = [Cusum(QUESTION_LIMIT) for _ in range(teams)]
        self._probes = [Cusum(RECOVERY_LIMIT) for _ in range(teams)]

    @property
    def alarmed(self) -> list[int]:
        tests = enumerate(zip(self._checks, self._questions, strict=True))
        return [team for team, (checks, questions) in tests if checks.signals or questions.signals]

    @property
    def warned(self) -> list[int]:
        """The teams whose latest checks lean towards a fault."""
        return [team for team, test in enumerate(self._checks) if test.evidence > WARNING_LIMIT]

    def add(self, found: Dissents, checked: np.ndarray) -> None:
        self._questions[found.team].add(found.evidence(QUESTION_FAULT_SHARE))
        self._checks[found.team].add(found.evidence(FAULT_SHARE)[checked[found.rows]])

    def recovered(self, probe: Dissents, recovering: bool) -> bool:
        """Take the answers of a team that is excluded, and say if they agree as they used to.
        Where it was `recovering` already, it is enough that they do not speak against it."""
        test = self._probes[probe.team]
        test.add(-probe.evidence(FAULT_SHARE))
        return test.evidence > 0 if recovering else test.signals
