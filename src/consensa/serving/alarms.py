"""Notice from single answers that a member may have broken, or mended."""

from typing import NamedTuple

import numpy as np

UNEASY = 0.7  # evidence from checks, about that of one dissent on a row that seemed sure
MENDED = 3.0  # evidence from a probe that a fault has ended
FAULT_SHARE = 0.5  # of its agreement, that a plain fault turns into dissent


class Heard(NamedTuple):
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
    """Page's test, which rings at a log-likelihood ratio of `limit`."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.evidence = 0.0

    @property
    def rings(self) -> bool:
        return self.evidence >= self.limit

    def add(self, steps: np.ndarray) -> None:
        totals = np.r_[self.evidence, steps].cumsum()
        # The evidence is capped, so that it falls soon after a fault has ended.
        self.evidence = min(totals[-1] - min(totals.min(), 0), 2 * self.limit)


class Alarms:
    """Three tests for each team. Dissent may be its own fault or that of the teams before it."""

    def __init__(self, teams: int) -> None:
        # Checks are few, and mostly fall on sure rows, where a fault is plain.
        self._checks = [Cusum(4) for _ in range(teams)]
        # The plan's own questions are many and fall on doubtful rows, where a fault shows less, and
        # where harder traffic also raises dissent a little.
        self._questions = [Cusum(15) for _ in range(teams)]
        self._probes = [Cusum(MENDED) for _ in range(teams)]

    @property
    def ringing(self) -> list[int]:
        tests = enumerate(zip(self._checks, self._questions, strict=True))
        return [team for team, (checks, questions) in tests if checks.rings or questions.rings]

    @property
    def uneasy(self) -> list[int]:
        """The teams whose latest checks lean towards a fault."""
        return [team for team, test in enumerate(self._checks) if test.evidence > UNEASY]

    def hear(self, heard: Heard, checked: np.ndarray) -> None:
        self._questions[heard.team].add(heard.evidence(0.6 * FAULT_SHARE))
        self._checks[heard.team].add(heard.evidence(FAULT_SHARE)[checked[heard.rows]])

    def mended(self, probe: Heard, hoped: bool) -> bool:
        """Take the answers of a team that is excluded, and say if they agree as they used to.
        Where that was `hoped` already, it is enough that they do not speak against it."""
        test = self._probes[probe.team]
        test.add(-probe.evidence(FAULT_SHARE))
        return test.evidence > 0 if hoped else test.rings
