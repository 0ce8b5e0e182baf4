"""Notice, from the answers that were asked for anyway, that a member may have broken."""

from typing import NamedTuple

import numpy as np


class Heard(NamedTuple):
    """One team's answers, each set against what was known of its row before."""

    team: int
    rows: np.ndarray
    dissents: np.ndarray
    rates: np.ndarray  # of dissent at fitting, on such rows


class Cusum:
    """Page's test for a rise in dissent. A fault is taken to turn `share` of the agreement into
    dissent, and `limit` is the log-likelihood ratio at which it rings."""

    def __init__(self, share: float, limit: float) -> None:
        self.share = share
        self.limit = limit
        self.evidence = 0.0

    @property
    def rings(self) -> bool:
        return self.evidence >= self.limit

    def add(self, dissents: np.ndarray, rates: np.ndarray) -> None:
        faulty = rates + self.share * (1 - rates)
        steps = np.log(np.where(dissents, faulty / rates, 1 - self.share))
        totals = np.r_[self.evidence, steps].cumsum()
        # The evidence is capped, so that it falls soon after a fault has ended.
        self.evidence = min(totals[-1] - min(totals.min(), 0), 2 * self.limit)


class Alarms:
    def __init__(self, teams: int) -> None:
        # Checks are few, and fall on sure rows, where a fault is plain. The plan's own questions
        # are many and fall on doubtful rows, and harder traffic also raises their dissent a little.
        self.checks = Cusum(share=0.5, limit=4)
        self.teams = [Cusum(share=0.3, limit=15) for _ in range(teams)]

    @property
    def ringing(self) -> list[int]:
        """The teams whose own answers raised an alarm."""
        return [team for team, test in enumerate(self.teams) if test.rings]

    @property
    def uneasy(self) -> bool:
        """Whether the latest checks lean towards a fault."""
        return self.checks.evidence > 0

    def hear(self, heard: list[Heard], checked: np.ndarray) -> None:
        """On each row that is `checked`, the first team to follow another gives the check."""
        checked = checked.copy()
        for team, rows, dissents, rates in heard:
            self.teams[team].add(dissents, rates)
            self.checks.add(dissents[checked[rows]], rates[checked[rows]])
            checked[rows] = False
