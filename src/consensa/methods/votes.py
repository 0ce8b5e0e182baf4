"""Open-ended answers as votes for their rows' candidates."""

from typing import NamedTuple

import numpy as np

from consensa.panel.answers import Answers
from consensa.panel.open_ended import MOST_DOUBT

# Each member's accuracy starts from this many answers at the members' mean.
PRIOR_ANSWERS = 4
# Agreement is measured against a consensus that is itself weighted by agreement. A few rounds
# find the better members, and many would let a clique vote itself up.
ROUNDS = 5


class Votes(NamedTuple):
    """The arrays have an entry for each answer."""

    rows: np.ndarray
    who: np.ndarray
    codes: np.ndarray
    ranks: np.ndarray  # of the member's own confidence, from -1 to 1, or 0 if it states none
    shape: tuple[int, int]  # codes and rows

    @classmethod
    def of(cls, given: Answers) -> "Votes":
        codes = given.values.argmax(0)
        doubt = 1 - given.values[codes, np.arange(len(codes))]
        ranks = np.where(doubt > 0, 1 - 2 * doubt / MOST_DOUBT, 0).clip(-1, 1)
        return cls(given.rows, given.who, codes, ranks, (len(given.values), len(given.starts) - 1))

    def part(self, rows: np.ndarray) -> "Votes":
        """For the rows in a mask."""
        kept, places = rows[self.rows], rows.cumsum() - 1
        arrays = places[self.rows[kept]], self.who[kept], self.codes[kept], self.ranks[kept]
        return Votes(*arrays, (self.shape[0], int(rows.sum())))

    def totals(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each candidate's sum of its answers' values, or their number, (codes, rows)."""
        width, length = self.shape
        return np.bincount(self.codes * length + self.rows, values, width * length).reshape(
            self.shape
        )

    def accuracy(self, hits: np.ndarray, weight: np.ndarray, members: int) -> np.ndarray:
        """Each member's mean of `hits`, shrunk towards that of all members."""
        weight = weight[self.rows]
        sums, counts = (np.bincount(self.who, own, members) for own in (hits * weight, weight))
        mean = (sums.sum() + 1) / (counts.sum() + 2)
        return (sums + PRIOR_ANSWERS * mean) / (counts + PRIOR_ANSWERS)

    def agreement(self, weight: np.ndarray, members: int) -> np.ndarray:
        """Whether each answer leads among those of the other members. A tie counts in part."""
        weights, places = np.ones(members), np.arange(len(self.who))
        for _ in range(ROUNDS):
            others = self.totals(weights[self.who])[:, self.rows]
            others[self.codes, places] -= weights[self.who]
            leads = others >= others.max(0) - 1e-9
            hits = leads[self.codes, places] / leads.sum(0)
            weights = self.accuracy(hits, weight, members)
        return hits
