"""The factor model's counterpart for hard labels: a true class that each member garbles.

Dawid and Skene, "Maximum Likelihood Estimation of Observer Error-Rates Using the EM Algorithm".
Members err independently, given the class.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from consensa.methods.classes.ballots import Ballots, Evidence
from consensa.methods.solvers.scores import softmax_rows

MOST_ENTRIES = 2_000_000  # in all members' tables together
PRIOR_ANSWERS = 4  # a member with few answers is taken to be like the average one
MOST_ROUNDS = 50
TOLERANCE = 5e-4  # of the mean change in a row's belief


class Form(Enum):
    """How much is a member's own. The values are for `Choice`."""

    COMMON = "one confusion table for all members"
    ACCURACIES = "each member's accuracy"
    TABLES = "each member's confusion table"


@dataclass(frozen=True)
class LatentClass:
    counts: np.ndarray  # as `Ballots.count` gives them
    totals: np.ndarray  # of rows, by class
    votes: np.ndarray  # how much each member counts: copies share one vote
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

    @cached_property
    def accuracy(self) -> np.ndarray:
        right = np.einsum("kcc->k", self.counts) if self.has_tables else self.counts[:, 0, 0]
        usual = (right.sum() + 1) / (self.seen.sum() + 2)
        if self.form is Form.COMMON:
            return np.full(len(right), usual)
        return (right + PRIOR_ANSWERS * usual) / (self.seen + PRIOR_ANSWERS)

    @property
    def strength(self) -> np.ndarray:
        """The log-odds that a label carries, judged by accuracy alone."""
        return np.log(self.accuracy / (1 - self.accuracy) * (self.width - 1))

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
        if self.form is Form.COMMON:
            common = np.tensordot(self.votes, own, 1) + 1 + np.eye(self.width)
            return np.broadcast_to(common / common.sum(1, keepdims=True), own.shape)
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

    def log_likelihood(self, ballots: Ballots) -> np.ndarray:
        """Of the labels that members gave, for each row."""
        scores = ballots.scores(self.evidence())
        if self.tables is None:  # the scores leave out what is the same for all classes
            wrong = self.votes * np.log((1 - self.accuracy) / (self.width - 1))
            scores += ballots.scores(Evidence.of_votes(wrong, self.width)).sum(1, keepdims=True)
        top = scores.max(1)
        return top + np.log(np.exp(scores - top[:, None]).sum(1))

    def agreement(self, members: np.ndarray) -> np.ndarray:
        """The chance that two of these members give the same label."""
        if self.tables is None:
            right = self.accuracy[members]
            return np.outer(right, right) + np.outer(1 - right, 1 - right) / (self.width - 1)
        flat = (self.tables[members] * np.sqrt(self.prior)[:, None]).reshape(-1, self.width**2)
        return flat @ flat.T

    def with_rows(self, ballots: Ballots, belief: np.ndarray) -> "LatentClass":
        """Add rows with their weighted beliefs. Negative ones take rows out."""
        counts = self.counts + ballots.count(belief, self.has_tables)
        totals = self.totals + belief.sum(0)
        return LatentClass(counts.clip(0), totals.clip(0), self.votes, self.specialists, self.form)


def fit(
    ballots: Ballots,
    target: np.ndarray,
    weight: np.ndarray,
    specialists: np.ndarray,
    votes: np.ndarray,
    form: Form,
) -> tuple[LatentClass, np.ndarray]:
    """Expectation-maximisation from the vote. Returns the model and the rows' weighted beliefs."""
    width = ballots.width
    tables = ballots.members * width**2 <= MOST_ENTRIES
    known = np.flatnonzero(~np.isnan(target))
    belief = ballots.scores(Evidence.of_votes(votes, width))
    previous = np.zeros(belief.shape)
    for _ in range(MOST_ROUNDS):
        belief[known] = target[known, None] == np.arange(width)
        belief *= (weight / (belief @ np.ones(width)))[:, None]
        model = LatentClass(ballots.count(belief, tables), belief.sum(0), votes, specialists, form)
        if len(known) == len(target) or np.abs(belief - previous).sum() < TOLERANCE * weight.sum():
            return model, belief
        previous = belief
        belief = softmax_rows(ballots.scores(model.evidence()))
    return model, previous


def _borrowed(own: np.ndarray) -> np.ndarray:
    """Counts for each member from the crowd's table, bent to its own skill and favourite labels.
    They are the more, the less members stray from that beyond what chance explains."""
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
        odds = [(n + 4 * usual) / (total - n + 4 * (1 - usual)) for n in (right, hits)]
        skill *= odds[0] / odds[1] / skill ** (4 / (total + 4))
        # Without this, a member's favourite label would pass for skill, and one class take all.
        taste *= (said + 0.3) / (expect()[0] + 0.3 * taste)
    expected = common * taste[:, None]
    expected[:, range(width), range(width)] *= skill[:, None]
    expected /= np.einsum("kcl->kc", expected)[..., None]
    scatter = 1 - np.einsum("kcl,kcl->kc", expected, expected)
    excess = ((own - rows[..., None] * expected) ** 2).sum() - (rows * scatter).sum()
    room = (rows * np.maximum(rows - 1, 0) * scatter).sum() + 1e-9
    return expected * max(1 / max(excess / room, 0.02) - 1, width)
