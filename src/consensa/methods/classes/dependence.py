"""How far members' labels go together beyond what the true class explains."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from consensa.methods.classes.ballots import Ballots
from consensa.methods.classes.latent_class import LatentClass

MOST_COMPARED = 200  # the busiest members
LEAST_SHARED = 20  # rows, on which two members can be compared
COPY = 0.05  # a copy differs from its original this much as often as from other members
TESTING_MEMBERS, TESTING_ROWS = 5, 500  # with which dependence would show
ENTANGLED = 0.1  # a correlation of two members' errors
CHANCE = 1.5  # standard errors of agreement that are put down to chance


@dataclass(frozen=True)
class Pairs:
    members: np.ndarray  # those that are compared
    shared: np.ndarray  # rows that both answered
    agreed: np.ndarray

    @classmethod
    def of(cls, ballots: Ballots, weight: np.ndarray, compared: np.ndarray) -> "Pairs":
        """Among the busiest of the members that the mask `compared` allows."""
        answers = np.bincount(ballots.who, None, ballots.members) * compared
        busiest = np.argsort(-answers, kind="stable")[:MOST_COMPARED]
        members = np.sort(busiest[answers[busiest] > 0])
        return cls(members, *ballots.among(members).pairs(weight))

    @cached_property
    def copies(self) -> np.ndarray:
        """No model is asked, since copies would make it take them for the truth."""
        known = self.shared >= LEAST_SHARED
        if not known.any():
            return known
        differing = (self.shared - self.agreed + 1) / (self.shared + 2)
        return known & (differing < COPY * np.quantile(differing[known], 0.75))

    def votes(self, members: int) -> np.ndarray:
        """One for each member, which copies share."""
        votes = np.ones(members)
        overlap = self.shared / (self.shared.max(1, keepdims=True, initial=0) + 1e-9)
        votes[self.members] = 1 / (1 + (self.copies * overlap).sum(1))
        return votes

    def misfit(self, model: LatentClass) -> float:
        """The log-likelihood, over all rows, that a second cause behind some members would gain.
        As in factor analysis, it follows from the largest eigenvalue of the errors' correlations.
        """
        if len(self.members) < 2:
            return 0.0
        correlations = self._correlations(model)
        others = ~np.eye(len(correlations), dtype=bool)
        # Hard rows make everyone err together, and that favours nobody.
        correlations[others] -= max(np.quantile(correlations[others], 0.25), 0)
        root = np.sqrt(model.votes[self.members])
        values, vectors = np.linalg.eigh(correlations * np.outer(root, root))
        rows = vectors[:, -1] ** 2 @ model.seen[self.members]
        return float(rows * (values[-1] - np.log1p(values[-1])) / 2)

    def worth(self, model: LatentClass) -> float:
        """What an answer is worth beside an independent one."""
        alike = np.ones(len(model.votes))
        alike[self.members] += self._correlations(model).clip(0) @ model.votes[self.members]
        return float(np.average(1 / alike, weights=model.seen * model.votes))

    def entangled(self, model: LatentClass) -> np.ndarray:
        """The members that agree with another one beyond what the model explains."""
        found = np.zeros(len(model.votes), bool)
        found[self.members] = (self._correlations(model) > ENTANGLED).any(1)
        return found

    def independence(self, model: LatentClass) -> float:
        """From 0 to 1, how far the rows show that members err independently. It takes many members
        with many rows in common, since a latent class can explain any agreement among a few."""
        testable = (self.shared >= TESTING_ROWS).sum(1) * model.votes[self.members]
        if not len(testable) or np.median(testable) + 1 < TESTING_MEMBERS:
            return 0.0
        return float(np.interp(self.worth(model), (0.9, 0.99), (0, 1)))

    def _correlations(self, model: LatentClass) -> np.ndarray:
        """Of two members' errors, in proportion to the rows that they share; 0 for copies."""
        expected = model.agreement(self.members)
        surplus = self.agreed - expected * self.shared
        by_chance = CHANCE * np.sqrt(self.shared * expected * (1 - expected))
        surplus -= surplus.clip(-by_chance, by_chance)
        spread = np.sqrt((1 - expected.diagonal()) * (model.seen[self.members] + 1))
        return np.where(self.copies, 0, surplus / np.outer(spread, spread)).clip(-1, 1)
