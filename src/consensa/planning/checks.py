"""A second opinion on a team that answers most rows alone.

While a team is alone on a row, nobody can contradict it. So a few rows also go to its *checker*,
and the gap between the two is compared with what was usual in that cell.
"""

import numpy as np

from consensa.planning.chain import LOSS
from consensa.planning.held_out import HeldOut
from consensa.planning.stages import Stages

UNUSUAL = 0.1  # the share of a healthy team's gaps that are wider than the usual one


def gaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(first - second).sum(1)


def fit(rows: HeldOut, stages: Stages, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each team's checker, and each cell's usual gap. `costs` are the teams'."""
    teams = np.arange(len(costs))
    regrets = stages.regret[LOSS] @ rows.weight
    knowledge = np.maximum(regrets[0] - regrets[1 << teams], 0)
    value = knowledge / (costs + 1e-6 * costs.max() + 1e-300)
    # A cheap team that knows next to nothing cannot contradict anyone.
    value = np.where(knowledge >= 0.2 * knowledge.max(), value, -1 / (1 + knowledge))
    checkers = np.array([np.where(teams == team, -np.inf, value).argmax() for team in teams])
    usual = np.full(len(stages.cells), np.inf)
    for team, checker in enumerate(checkers):
        found = gaps(stages.lone_outputs[team], stages.lone_outputs[checker])
        places = stages.places[1 << team] * (stages.places[1 << checker] > 0)
        for cell in np.unique(places[places > 0]):
            usual[cell] = np.quantile(found[places == cell], 1 - UNUSUAL, method="higher")
    return checkers, usual
