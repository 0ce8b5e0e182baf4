"""Sort members into a few teams, whose subsets can be listed however many members there are.

A team is asked as one. A *stage* is a set of teams that have answered, with a bit for each.
"""

from collections.abc import Callable

import numpy as np

MOST_TEAMS = 6  # These make 63 stages, each of which has to be combined and calibrated.
SINGLES = 2  # Most rows stop early, so the most useful members are never tied to others.
MOST_RANKED = 12  # Forward selection is slow, and later members land in one large team anyway.


def stages_of(teams: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each row's stage, from a (members, rows) mask."""
    return np.bitwise_or.reduce(members * (1 << teams)[:, None], axis=0)


def members_of(teams: np.ndarray, stage: int) -> np.ndarray:
    return (stage >> teams) & 1 > 0


def form(costs: np.ndarray, regret: Callable[[list[int]], float]) -> np.ndarray:
    """Each member's team. `regret` is what is lost by asking only the members given."""
    if len(costs) <= MOST_TEAMS:
        return np.argsort(np.argsort(costs, kind="stable"))
    free = np.flatnonzero(costs == 0).tolist()
    ranked = _rank(costs, regret, free)
    teams = np.zeros(len(costs), int)  # free members are always worth asking, so they share team 0
    first = int(bool(free))
    for team, members in enumerate(_split(ranked, MOST_TEAMS - first), first):
        teams[members] = team
    by_cost = np.argsort(np.bincount(teams, costs), kind="stable")
    return np.argsort(by_cost)[teams]


def _rank(costs: np.ndarray, regret: Callable[[list[int]], float], free: list[int]) -> list[int]:
    """Forward selection by gain for the money. The cheapest member and the best one come first,
    since they are the plans for the smallest budget and the mark for the others."""
    paid = np.flatnonzero(costs > 0)
    if not len(paid):
        return []
    alone = {int(k): regret([int(k)]) for k in paid}
    nobody = regret([])
    waiting = sorted(alone, key=lambda k: (alone[k] - nobody) / costs[k])
    cheapest = min(alone, key=lambda k: (costs[k], alone[k]))
    best = min(alone, key=alone.__getitem__)
    ranked = [best] if free or best == cheapest else [cheapest, best]
    waiting = [k for k in waiting if k not in ranked]
    while waiting and len(ranked) < MOST_RANKED:
        chosen = free + ranked
        now = regret(chosen)
        candidates = waiting[: 2 * MOST_RANKED]
        pick = max(candidates, key=lambda k: (now - regret([*chosen, k])) / costs[k])
        waiting.remove(pick)
        ranked.append(pick)
    return ranked + waiting


def _split(ranked: list[int], count: int) -> list[list[int]]:
    """Single members, and then teams that grow geometrically, as the gain from one more falls."""
    if len(ranked) <= count:
        return [[k] for k in ranked]
    growing = np.geomspace(SINGLES, len(ranked), count - SINGLES + 1).round().astype(int)
    ends = np.maximum(np.r_[np.arange(SINGLES), growing], np.arange(count + 1))
    return [ranked[start:stop] for start, stop in zip(ends[:-1], ends[1:], strict=True)]
