"""How far members' labels go together beyond what the true class explains.

Members whose errors are correlated confirm each other, and a model of independent errors takes
them for the best. So each member's evidence is discounted by its design effect::

    vote_k = (1 + sum_j max(correlation_kj, 0)) ** -DAMPING

Undamped, `n` members whose errors all have the correlation `r` count as `n / (1 + (n - 1) r)`
independent ones, which is the effective sample size of Kish, "Survey Sampling".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consensa.methods.classes.ballots import Ballots
from consensa.methods.classes.latent_class import LatentClass

# Pairs cost the square of the members, so only this many of the busiest are compared.
MOST_COMPARED = 200
# On fewer rows in common, two sound members may never differ by chance.
LEAST_SHARED = 20
# A copy differs from its original at most this share as often as most pairs of members differ.
COPY = 0.05
# This many standard errors of two members' agreement are put down to chance. Otherwise noise alone,
# summed over many pairs, would discount independent members.
CHANCE_ERRORS = 1.5
# The discount feeds itself: the less a group counts, the more its members seem to err together.
# At a power of 1 that tips the fit towards one of two equally good groups, and below 0.7 a group
# that errs together can still win.
DAMPING = 0.75


@dataclass(frozen=True)
class Pairs:
    """Counts for each two of the members that are compared."""

    members: np.ndarray  # their places among all members
    shared: np.ndarray  # rows that both answered
    agreed: np.ndarray
    size: int  # of all members

    @classmethod
    def of(cls, ballots: Ballots, weight: np.ndarray, compared: np.ndarray) -> "Pairs":
        """Among the busiest of the members that the mask `compared` allows."""
        answers = np.bincount(ballots.who, None, ballots.members) * compared
        busiest = np.argsort(-answers, kind="stable")[:MOST_COMPARED]
        members = np.sort(busiest[answers[busiest] > 0])
        return cls(members, *ballots.among(members).pairs(weight), ballots.members)

    @cached_property
    def copies(self) -> np.ndarray:
        """No model is asked, since copies would make it take them for the truth."""
        known = self.shared >= LEAST_SHARED
        if not known.any():
            return known
        differing = (self.shared - self.agreed + 1) / (self.shared + 2)
        return known & (differing < COPY * np.quantile(differing[known], 0.75))

    @cached_property
    def votes(self) -> np.ndarray:
        """One for each member, which copies share."""
        votes = np.ones(self.size)
        overlap = self.shared / (self.shared.max(1, keepdims=True, initial=0) + 1e-9)
        votes[self.members] = 1 / (1 + (self.copies * overlap).sum(1))
        return votes

    def discounted(self, model: LatentClass) -> np.ndarray:
        """`votes`, discounted by each member's design effect under this model."""
        votes = self.votes.copy()
        votes[self.members] /= (1 + self._correlations(model) @ votes[self.members]) ** DAMPING
        return votes

    def _correlations(self, model: LatentClass) -> np.ndarray:
        """Of two members' errors, in proportion to the rows that they share: their agreement
        beyond the model's, over what is possible. It is 0 for copies, who share a vote already."""
        expected = model.agreement(self.members)
        by_chance = CHANCE_ERRORS * np.sqrt(self.shared * expected * (1 - expected))
        surplus = self.agreed - expected * self.shared - by_chance
        spread = np.sqrt((1 - expected.diagonal()) * (model.seen[self.members] + 1))
        return np.where(self.copies, 0, surplus / np.outer(spread, spread)).clip(0, 1)
