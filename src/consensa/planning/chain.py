"""How rows move between cells as teams answer, and the best policy for that Markov chain.

Teams take turns in a fixed order, so each is called once for a batch. The least regret within a
budget is a constrained Markov decision problem (Altman, "Constrained Markov Decision Processes").
With a Lagrange multiplier `m` for the cost, backward induction over the turns solves it::

    value[turn](cell) = min(value[turn + 1](cell),
                            m * cost(team) + sum P(next | cell, team) * value[turn + 1](next))

After the last turn a cell's value is its regret. All multipliers are solved at once, and a *level*
is a place in their falling list: the higher the level, the more is spent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np

ERROR, LOSS = 0, 1  # the aims, as rows of `Chain.regret`
# A cell holds a few dozen rows, so its gain is noisy. It is shrunk towards that of its neighbours,
# which count as this many rows.
BORROWED_ROWS = 40
# Neighbours are weighted by a Gaussian kernel over rows sorted by their doubt. It is two cells
# wide, or this share of the rows where that is more, and is cut off where it has fallen to 4%.
NEAR_ROWS = 60
NEAR_SHARE = 0.025
NEAR_WIDTHS = 2.5
# Most rows stop after two turns, so every choice is tried for those. The rest go cheapest first.
LEADERS = 2


@dataclass
class Policy:
    """Arrays are (turns, cells, multipliers). Multipliers fall, so later ones spend more."""

    order: tuple[int, ...]
    ask: np.ndarray
    cost: np.ndarray  # expected from this turn on
    regret: np.ndarray  # (multipliers,), expected for a new row

    @property
    def row_cost(self) -> np.ndarray:
        """What a new row is expected to cost at each multiplier."""
        return self.cost[0, 0]

    def cost_at(self, level: float) -> float:
        return float(np.interp(level, np.arange(len(self.row_cost)), self.row_cost))


@dataclass
class Chain:
    """Averages over the fitting rows. *Regret* is the loss beyond that of asking everyone."""

    stages: np.ndarray  # each cell's
    regret: np.ndarray  # (aims, cells), if nobody else is asked
    sizes: np.ndarray  # the rows in each cell
    doubts: np.ndarray  # their mean
    moves: np.ndarray  # (moves, 3): a team, the cell before its answer and the cell after
    chances: np.ndarray  # of each move

    @classmethod
    def fit(
        cls,
        stages: np.ndarray,
        cells: np.ndarray,
        regret: np.ndarray,
        doubts: np.ndarray,
        weight: np.ndarray,
    ) -> "Chain":
        """`cells` are (stages, rows): where each row is when that stage's teams were asked.
        `doubts` have the same shape, and `regret` has it for each aim."""
        size = len(stages)
        # A row that a team left unanswered stays at an earlier stage, and is counted there.
        weights = weight * (stages[cells] == np.arange(len(cells))[:, None])
        totals = np.bincount(cells.ravel(), weights.ravel(), size)
        sums = [
            np.bincount(cells.ravel(), (each * weights).ravel(), size) for each in (*regret, doubts)
        ]
        means = np.array(sums) / np.where(totals > 0, totals, 1)
        means[:, totals == 0] = means[:, :1]  # a cell that no row reached is like no answer
        moves = []
        chances = []
        for team in range(len(cells).bit_length() - 1):
            before = np.flatnonzero(np.arange(len(cells)) >> team & 1 == 0)
            places = cells[before].ravel(), cells[before | 1 << team].ravel()
            counts = _matrix(weights[before].ravel(), *places, size)
            counts.eliminate_zeros()
            found = counts.tocoo()
            moves.append(np.c_[np.full(found.nnz, team), found.row, found.col])
            chances.append((found.data / totals[found.row]).astype(np.float32))
        return cls(
            stages, means[:-1], totals, means[-1], np.concatenate(moves), np.concatenate(chances)
        )

    @cached_property
    def _transitions(self) -> list[Any]:
        teams, before, after = self.moves.T
        own = [teams == team for team in range(int(self.stages.max()).bit_length())]
        return [
            _matrix(self.chances[k].astype(float), before[k], after[k], len(self.stages))
            for k in own
        ]

    @cached_property
    def _smoothing(self) -> Any:
        """Shrinks a cell's gain towards that of the stage's cells with about as much doubt."""
        entries = []
        for stage in range(self.stages.max() + 1):
            sizes = self.sizes[self.stages == stage]
            order = np.argsort(self.doubts[self.stages == stage], kind="stable")
            ranks = np.empty(len(sizes))
            ranks[order] = sizes[order].cumsum() - sizes[order] / 2
            apart = np.abs(ranks[:, None] - ranks) / max(NEAR_ROWS, NEAR_SHARE * sizes.sum())
            near = np.where(apart < NEAR_WIDTHS, np.exp(-(apart**2) / 2), 0) * sizes
            near /= np.maximum(near.sum(1, keepdims=True), 1e-300)
            own = np.where(sizes > 0, sizes / (sizes + BORROWED_ROWS), 1)
            block = np.diag(own) + (1 - own)[:, None] * near
            places = np.array(block.nonzero()) + np.searchsorted(self.stages, stage)
            entries.append((block[block != 0], *places))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return _matrix(values, rows, columns, len(self.stages))

    def solve(
        self, order: tuple[int, ...], costs: np.ndarray, aim: int, multipliers: np.ndarray
    ) -> Policy:
        """`costs` are the teams'. Only those in `order` are asked."""
        shape = len(order), len(self.stages), len(multipliers)
        ask = np.empty(shape, bool)
        costs_to_come = np.empty(shape, np.float32)
        regret = np.repeat(self.regret[aim][:, None], len(multipliers), 1)
        cost = np.zeros(shape[1:])
        for turn, team in reversed(list(enumerate(order))):
            regret_if_asked = self._transitions[team] @ regret
            cost_if_asked = self._transitions[team] @ cost + costs[team]
            gain = regret - regret_if_asked - multipliers * (cost_if_asked - cost)
            worth_it = self._smoothing @ gain > 0
            worth_it |= costs[team] == 0
            worth_it[self.stages >> team & 1 > 0] = False
            worth_it[0] |= turn == len(order) - 1  # every row needs an answer, at any multiplier
            ask[turn] = worth_it
            regret = np.where(worth_it, regret_if_asked, regret)
            cost = np.where(worth_it, cost_if_asked, cost)
            costs_to_come[turn] = cost
        return Policy(order, ask, costs_to_come, regret[0])

    def candidates(
        self, teams: Sequence[int], costs: np.ndarray, aim: int, multipliers: np.ndarray
    ) -> Iterator[Policy]:
        """A policy for each order that is worth a try. Free teams always come first."""
        free = [team for team in teams if costs[team] == 0]
        paid = sorted((team for team in teams if costs[team] > 0), key=costs.__getitem__)
        for leaders in permutations(paid, min(LEADERS, len(paid))):
            rest = [team for team in paid if team not in leaders]
            yield self.solve((*free, *leaders, *rest), costs, aim, multipliers)


def level_for(amount: float, costs: np.ndarray) -> float:
    """The highest level that `amount` pays for, where `costs` has the cost of each whole level."""
    return float(np.interp(amount, np.maximum.accumulate(costs), np.arange(len(costs))))


def _matrix(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, size: int) -> Any:
    """A sparse square matrix. Values at one place add up."""
    from scipy import sparse  # slow to import, and of no use to a blend without a budget

    return sparse.csr_array((values, (rows, columns)), (size, size))
