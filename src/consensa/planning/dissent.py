"""How often a team contradicts the answer so far, when all is well.

Under a budget self-correction sees few rows with everyone's answer. But each answer that the plan
asks for can be set against the fitted rate for its cell, at no cost, and that says when to look.
"""

from dataclasses import dataclass

import numpy as np

from consensa.planning.chain import LOSS
from consensa.planning.held_out import HeldOut
from consensa.planning.stages import Stages
from consensa.planning.teams import members_of

CLOSE = 0.85  # This share of a team's numbers counts as agreeing, about as many as of its classes.
RATES = (0.01, 0.99)  # Rates are kept within these, so that no one answer is overwhelming.
LEAST_KNOWLEDGE = 0.2  # A team with less of the best one's gain dissents too often to check others.


@dataclass
class Dissent:
    checkers: np.ndarray  # for each team, the one that gives a second opinion on it
    limits: np.ndarray  # (teams, stages): a `distance` beyond this is dissent
    rates: np.ndarray  # (teams, cells)

    @classmethod
    def fit(cls, rows: HeldOut, stages: Stages, teams: np.ndarray, costs: np.ndarray) -> "Dissent":
        """`costs` are the teams'."""
        limits = np.zeros((len(costs), len(stages.places)))
        rates = np.full((len(costs), len(stages.cells)), 0.5, np.float32)
        cell_stages = stages.cells.stages
        for team in range(len(costs)):
            used = rows.used & members_of(teams, 1 << team)[:, None]
            own = opinion(rows.block, used)
            for stage in range(1, len(stages.places)):
                places = stages.places[stage]
                counted = used.any(0) & (cell_stages[places] == stage)
                if stage >> team & 1 or not counted.any():
                    continue
                found = distance(own, stages.verdicts[stage], rows.block)[counted]
                if rows.block.shape[1] == 1:
                    limits[team, stage] = np.quantile(found, CLOSE)
                dissents = found > limits[team, stage]
                counts = np.bincount(places[counted], minlength=len(stages.cells))
                sums = np.bincount(places[counted], dissents, len(stages.cells))
                np.copyto(rates[team], _high_estimate(sums, counts), where=cell_stages == stage)
        return cls(_checkers(rows, stages, costs), limits, rates)


def opinion(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    """The mean number, or the likeliest class, of the members in use."""
    members = np.flatnonzero(used.any(1))
    total = np.where(used[members, None], block[members], 0).sum(0)
    return total[0] / np.maximum(used.sum(0), 1) if len(total) == 1 else total.argmax(0)


def distance(opinions: np.ndarray, verdicts: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Between numbers; or 1 where classes differ. `block` tells which they are."""
    return np.abs(opinions - verdicts) if block.shape[1] == 1 else 1.0 * (opinions != verdicts)


def _high_estimate(events: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A rate that is too low would raise alarms for as long as the service runs."""
    rate = (events + 0.5) / (rows + 1)
    return np.clip(rate + np.sqrt(rate * (1 - rate) / (rows + 1)), *RATES)


def _checkers(rows: HeldOut, stages: Stages, costs: np.ndarray) -> np.ndarray:
    """The other team that knows most for its cost."""
    teams = np.arange(len(costs))
    regrets = stages.regret[LOSS] @ rows.weight
    knowledge = np.maximum(regrets[0] - regrets[1 << teams], 1e-300)
    ranked = np.lexsort([costs / knowledge, knowledge < LEAST_KNOWLEDGE * knowledge.max()])
    return np.where(teams == ranked[0], ranked[min(1, len(teams) - 1)], ranked[0])
