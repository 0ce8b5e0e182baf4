"""The factor model's counterpart for hard labels: a true class that each member garbles.

Given the class `c`, member `k` says `l` with probability `table_k[c, l]`, so that::

    log P(c | labels) = log prior[c] + sum_k vote_k * log table_k[c, l_k] + constant

With all votes at 1 this is Dawid and Skene, "Maximum Likelihood Estimation of Observer Error-Rates
Using the EM Algorithm", whose members err independently. `dependence` lowers the votes of those
that do not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

import numpy as np

from consensa.methods.classes.ballots import Ballots, Evidence
from consensa.methods.solvers.scores import softmax_rows

# Past this many entries in all members' tables, only accuracies are kept, to bound the memory.
MOST_ENTRIES = 2_000_000
# A member is taken to be like the average one until it has more answers than this.
PRIOR_ANSWERS = 4
# Likewise for how often it gives a label. This is weak, since many members do have favourites.
PRIOR_LABELS = 0.3
# However alike the members are, the common table counts for at most this many answers in a class.
MOST_BORROWED = 49
# EM stops after so many rounds, or once a row's belief changes by less than this on average. Later
# rounds move hardly any row to another class.
MOST_ROUNDS, TOLERANCE = 50, 5e-4


class Form(Enum):
    """How much is a member's own."""

    ACCURACIES = "each member's accuracy"
    TABLES = "each member's confusion table"


@dataclass(frozen=True)
class LatentClass:
    counts: np.ndarray  # as `Ballots.count` gives them
    totals: np.ndarray  # of rows, by class
    votes: np.ndarray  # the power of each member's likelihood
    specialists: np.ndarray  # the members whose answering at all depends on the class
    form: Form

    @property
    def width(self) -> int:
        return len(self.totals)

    @property
    def has_tables(self) -> bool:
        return self.counts.shape[1] > 1

    @property
    def prior(self) -> np.ndarray:
        return (self.totals + 1) / (self.totals + 1).sum()

    @cached_property
    def seen(self) -> np.ndarray:
        return self.counts.sum((1, 2))

    @property
    def right(self) -> np.ndarray:
        return np.einsum("kcc->k", self.counts) if self.has_tables else self.counts[:, 0, 0]

    @property
    def mean_accuracy(self) -> float:
        return float((self.right.sum() + 1) / (self.seen.sum() + 2))

    @cached_property
    def accuracy(self) -> np.ndarray:
        return (self.right + PRIOR_ANSWERS * self.mean_accuracy) / (self.seen + PRIOR_ANSWERS)

    @property
    def strength(self) -> np.ndarray:
        return log_odds(self.accuracy, self.width)

    @property
    def loadings(self) -> np.ndarray:
        return (self.accuracy - 1 / self.width) / (1 - 1 / self.width)

    @property
    def noise(self) -> np.ndarray:
        return 1 - self.accuracy

    def spread(self, table: np.ndarray) -> np.ndarray:
        """How far each member's answers move the scores apart, given a table of evidence."""
        said = self.counts.sum(2) + 1e-9
        table = table - table.mean(2, keepdims=True)
        # The same label on every row moves nothing, but a specialist's stands against its silence.
        rows = np.where(self.specialists, self.totals.sum(), said.sum(1))[:, None]
        usual = np.einsum("kl,klc->kc", said / rows, table)
        squares = np.einsum("kl,klc->k", said / rows, table**2) - (usual**2).sum(1)
        return np.sqrt(squares.clip(0)) + 1e-6

    def silence(self, evidence: Evidence) -> np.ndarray | None:
        """What each specialist's silence adds to the scores, beside its average answer."""
        if not self.has_tables or not self.specialists.any():
            return None
        said = self.counts.sum(2) * self.specialists[:, None] / self.totals.sum()
        return -np.einsum("kl,klc->kc", said, evidence.in_full())

    @cached_property
    def tables(self) -> np.ndarray | None:
        """(members, true class, label), or None where errors are taken to be evenly spread."""
        if self.form is Form.ACCURACIES or not self.has_tables:
            return None
        own = self.counts.swapaxes(1, 2)
        tables = own + _borrowed(own)
        return tables / tables.sum(2, keepdims=True)

    def evidence(self) -> Evidence:
        if self.tables is None:
            # Uneven class shares would let a member with a favourite label pass for the truth.
            even = self.form is Form.ACCURACIES and self.has_tables
            base = np.full(self.width, -np.log(self.width)) if even else np.log(self.prior)
            return Evidence((self.votes * self.strength)[:, None, None].copy(), base)
        table = np.log(self.tables).swapaxes(1, 2).copy()
        base = np.log(self.prior)
        if self.form is Form.TABLES and self.specialists.any():
            answering, silence = self._answering()
            table[self.specialists] += (answering - silence)[:, None]
            base += self.votes[self.specialists] @ silence
        return Evidence(self.votes[:, None, None] * table, base)

    def _answering(self) -> tuple[np.ndarray, np.ndarray]:
        """For specialists, by class: the log-likelihood ratios of an answer and of silence."""
        answered = self.counts[self.specialists].sum(1)
        usual = (answered.sum(1, keepdims=True) + 0.5) / (self.totals.sum() + 1)
        prior_rows = 1 / np.minimum(usual, 1 - usual)  # in which one of the rarer is expected
        rate = (answered + prior_rows * usual) / (self.totals + prior_rows)
        return np.log(rate / usual), np.log((1 - rate) / (1 - usual))

    def agreement(self, members: np.ndarray) -> np.ndarray:
        """The chance that two of these members give the same label."""
        if self.tables is None:
            right = self.accuracy[members]
            return np.outer(right, right) + np.outer(1 - right, 1 - right) / (self.width - 1)
        flat = (self.tables[members] * np.sqrt(self.prior)[:, None]).reshape(-1, self.width**2)
        return flat @ flat.T

    def with_votes(self, votes: np.ndarray) -> "LatentClass":
        """It keeps the tables, which take time to work out and do not depend on the votes."""
        model = replace(self, votes=votes)
        vars(model)["tables"] = self.tables
        return model

    def with_rows(self, ballots: Ballots, belief: np.ndarray) -> "LatentClass":
        """Add rows with their weighted beliefs. Negative ones take rows out."""
        counts = self.counts + ballots.count(belief, self.has_tables)
        totals = self.totals + belief.sum(0)
        return LatentClass(counts.clip(0), totals.clip(0), self.votes, self.specialists, self.form)


def log_odds(accuracy: Any, width: int) -> Any:
    """What a label says for its class, where errors are spread evenly over the other classes."""
    return np.log(accuracy / (1 - accuracy) * (width - 1))


def fit(
    ballots: Ballots,
    target: np.ndarray,
    weight: np.ndarray,
    specialists: np.ndarray,
    form: Form,
    votes: np.ndarray,
    discount: Callable[[LatentClass], np.ndarray],
) -> tuple[LatentClass, np.ndarray]:
    """Expectation-maximisation from the majority by `votes`, with labelled rows held at their
    class. Returns the model and the rows' weighted beliefs.

    `discount` sets the votes in every round. Were it applied only at the end, members that err
    together would by then have made their common answer the truth.
    """
    width = ballots.width
    tables = ballots.members * width**2 <= MOST_ENTRIES
    known = np.flatnonzero(~np.isnan(target))
    tally = ballots.scores(Evidence.of_votes(votes, width))
    belief = 1.0 * (tally >= tally.max(1, keepdims=True) - 1e-9)
    previous = np.zeros(belief.shape)
    for _ in range(MOST_ROUNDS):
        belief[known] = target[known, None] == np.arange(width)
        belief *= (weight / (belief @ np.ones(width)))[:, None]
        model = LatentClass(ballots.count(belief, tables), belief.sum(0), votes, specialists, form)
        model = model.with_votes(discount(model))
        if len(known) == len(target) or np.abs(belief - previous).sum() < TOLERANCE * weight.sum():
            return model, belief
        previous = belief
        belief = softmax_rows(ballots.scores(model.evidence()))
    return model, previous


def _borrowed(own: np.ndarray) -> np.ndarray:
    """A Dirichlet prior for each member's table, as counts, (members, true class, label).

    Its mean is the table of all members, bent by iterative proportional fitting to the member's
    own skill and taste for each label. Its strength is estimated by the method of moments: the
    less members stray from those means beyond what chance explains, the more counts they borrow.
    """
    width, rows, said = own.shape[1], np.einsum("kcl->kc", own), np.einsum("kcl->kl", own)
    common, right, total = own.sum(0) + 1 + np.eye(width), np.einsum("kcc->k", own), rows.sum(1)
    usual, skill, taste = common.trace() / common.sum(), np.ones(len(own)), np.ones(said.shape)

    def expect() -> tuple[np.ndarray, np.ndarray]:
        """How often each member would give each label, and how often rightly."""
        extra = (skill - 1)[:, None] * common.diagonal() * taste
        scale = rows / (taste @ common.T + extra)
        return scale @ common * taste + scale * extra, scale * (common.diagonal() * taste + extra)

    for _ in range(4):
        hits = expect()[1].sum(1)
        smoothed = [(n + PRIOR_ANSWERS * usual) / (total + PRIOR_ANSWERS) for n in (right, hits)]
        odds = [share / (1 - share) for share in smoothed]
        skill *= odds[0] / odds[1] / skill ** (PRIOR_ANSWERS / (total + PRIOR_ANSWERS))
        # Without this, a member's favourite label would pass for skill, and one class take all.
        taste *= (said + PRIOR_LABELS) / (expect()[0] + PRIOR_LABELS * taste)
    expected = common * taste[:, None]
    expected[:, range(width), range(width)] *= skill[:, None]
    expected /= np.einsum("kcl->kc", expected)[..., None]
    scatter = 1 - np.einsum("kcl,kcl->kc", expected, expected)
    excess = ((own - rows[..., None] * expected) ** 2).sum() - (rows * scatter).sum()
    room = (rows * np.maximum(rows - 1, 0) * scatter).sum() + 1e-9
    return expected * max(1 / max(excess / room, 1 / (MOST_BORROWED + 1)) - 1, width)
