"""The factor model's counterpart for hard labels: a true class that each member garbles.

Dawid and Skene, "Maximum Likelihood Estimation of Observer Error-Rates Using the EM Algorithm".
Their members err independently. Here members that err together share out one vote.
"""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import kernel
from consensa.methods.examples import Examples
from consensa.methods.solvers import kernels
from consensa.methods.solvers.scores import softmax
from consensa.panel import answers
from consensa.panel.answers import Answers

MOST_ANSWERS = 3_000_000
MOST_ENTRIES = 2_000_000  # in all members' tables together


class LatentClass(NamedTuple):
    counts: np.ndarray  # as `count` gives them
    totals: np.ndarray  # of rows, by class
    accuracy: np.ndarray
    tables: np.ndarray | None  # (members, true class, label); None where accuracy must do
    votes: np.ndarray
    likeness: np.ndarray  # how far the errors of two compared members go together, from 0 to 1

    @property
    def prior(self) -> np.ndarray:
        return (self.totals + 1) / (self.totals + 1).sum()

    @property
    def seen(self) -> np.ndarray:
        return self.counts.sum((1, 2))

    def evidence(self) -> np.ndarray:
        """For `add_up`."""
        if self.tables is None:
            return (self.votes * self.strength())[:, None, None].copy()
        return (self.votes[:, None, None] * np.log(self.tables)).swapaxes(1, 2).copy()

    def reliance(self) -> np.ndarray:
        """From 1 down to 0 for a member whose table says no more than chance would put in it."""
        assert self.tables is not None
        said = (self.prior @ self.tables)[:, None]
        statistic = 2 * self.seen * ((self.tables * np.log(self.tables / said)).sum(2) @ self.prior)
        reliance = np.maximum(1 - 2 * (len(self.prior) - 1) ** 2 / (statistic + 1e-9), 0)
        return (
            np.minimum(reliance / reliance.max(), 1) if reliance.max() > 0.5 else np.ones(len(said))
        )

    def strength(self) -> np.ndarray:
        """The log-odds that a label carries, judged by accuracy alone."""
        return np.log(self.accuracy / (1 - self.accuracy) * (len(self.prior) - 1))


def fit(examples: Examples, tables: bool, compared: int, crowd: bool = False) -> LatentClass:
    """Copies are looked for among the `compared` busiest members."""
    members, width = len(examples.panel.members), examples.panel.width
    examples = examples.sample(min(MOST_ANSWERS / examples.coverage, 1e7 * members / width) * width)
    starts, who, what = _read(examples)
    weight, known = examples.weight, np.flatnonzero(~np.isnan(examples.target))
    busiest = np.sort(np.argsort(-np.bincount(who, None, members), kind="stable")[:compared])
    pairs = _pairs(*_among(busiest, members, starts, who, what), weight, len(busiest))
    evidence = np.full((members, 1, 1), np.log(0.7 / 0.3 * (width - 1)))
    belief, prior = np.zeros((len(weight), width)), np.ones(width)
    for _ in range(100):
        previous, belief = belief, np.empty(belief.shape)
        scores = add_up(starts, who, what, evidence, np.log(prior))
        softmax(scores.T.astype(np.float32, order="C"), belief)
        belief[known] = examples.target[known, None] == np.arange(width)
        counts = count(starts, who, what, belief * weight[:, None], members, tables)
        model = _share_votes(estimate(counts, weight @ belief, crowd), busiest, *pairs)
        evidence, prior = model.evidence(), model.prior
        if np.abs(belief - previous).sum() < 1e-4 * len(belief):
            break
    if model.tables is None:
        return model
    # Tables estimated without labels lean on independence, and err as far as members copy each
    # other. To that extent, fall back on accuracy alone.
    doubt = (1 - model.votes.mean()) ** 2 * (1 - len(known) / len(weight))
    return model._replace(tables=(1 - doubt) * model.tables + doubt * _even(model.accuracy, width))


def _even(accuracy: np.ndarray, width: int) -> np.ndarray:
    """Tables that spread each member's errors evenly over the wrong labels."""
    accuracy = accuracy[:, None, None]
    return np.where(np.eye(width, dtype=bool), accuracy, (1 - accuracy) / (width - 1))


def labels(given: Answers) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row's answers start, and each answer's member and label."""
    said = kernels.top_class(given.values[None])[0]
    return given.starts, given.who.astype(np.uint16), said.astype(np.uint16)


def _read(examples: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    if examples.panel.is_sparse:
        starts, who, what = zip(
            *(labels(part) for _, part in answers.read(examples.panel)), strict=True
        )
        counts = list(map(np.diff, starts))
    else:  # without copying every answer's ones and zeros
        counts, who, what = [], [], []
        for batch in examples.batches(np.float32):
            counts.append(batch.used.sum(0))
            who.append(batch.used.T.nonzero()[1].astype(np.uint16))
            what.append(kernels.top_class(batch.block).T[batch.used.T].astype(np.uint16))
    return np.r_[0, np.concatenate(counts).cumsum()], np.concatenate(who), np.concatenate(what)


def _among(
    chosen: np.ndarray, members: int, starts: np.ndarray, who: np.ndarray, what: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The answers of some members, who are numbered anew."""
    if len(chosen) == members:
        return starts, who, what
    places = np.full(members, -1)
    places[chosen] = np.arange(len(chosen))
    kept = places[who] >= 0
    return np.r_[0, kept.cumsum()][starts], places[who[kept]].astype(np.uint16), what[kept]


def estimate(counts: np.ndarray, totals: np.ndarray, crowd: bool) -> LatentClass:
    """The model if members err independently."""
    width, full = len(totals), counts.shape[1] > 1
    right = np.einsum("kcc->k", counts) if full else counts[:, 0, 0]
    seen = counts.sum((1, 2))
    # A member with few answers is taken to be like the average one, and a class with few rows to
    # be as hard as the member's others.
    accuracy = (right + 4 * (right.sum() + 1) / (seen.sum() + 2)) / (seen + 4)
    tables = None
    if full:
        own = counts.swapaxes(1, 2)
        tables = own + (_borrowed(own) if crowd else width * _even(accuracy, width))
        tables /= tables.sum(2, keepdims=True)
    return LatentClass(counts, totals, accuracy, tables, np.ones(len(counts)), np.eye(0))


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


def _share_votes(
    model: LatentClass, compared: np.ndarray, shared: np.ndarray, agreed: np.ndarray
) -> LatentClass:
    accuracy, seen, width = model.accuracy[compared], model.seen[compared], len(model.totals)
    if model.tables is None:
        chance = np.outer(accuracy, accuracy) + np.outer(1 - accuracy, 1 - accuracy) / (width - 1)
    else:
        flat = (model.tables[compared] * np.sqrt(model.prior)[:, None]).reshape(-1, width**2)
        chance = flat @ flat.T
    room = np.sqrt(1 - chance.diagonal())
    likeness = (agreed - chance * shared) / np.outer(room, room)
    # Less what chance alone would give, and in proportion to the rows that the two share.
    likeness = (likeness - np.sqrt(shared)) / np.sqrt(np.outer(seen, seen) + 1)
    likeness, votes = likeness.clip(0, 1), model.votes.copy()
    np.fill_diagonal(likeness, 1)
    votes[compared] = 1 / likeness.sum(1)
    return model._replace(votes=votes, likeness=likeness)


@kernel
def _pairs(
    starts: np.ndarray, who: np.ndarray, what: np.ndarray, weight: np.ndarray, members: int
) -> tuple[np.ndarray, np.ndarray]:
    """For two members, the rows that both answered and those on which they agreed."""
    shared, agreed = np.zeros((members, members)), np.zeros((members, members))
    full = 0.0
    for i in range(len(weight)):
        own, said, w = who[starts[i] : starts[i + 1]], what[starts[i] : starts[i + 1]], weight[i]
        full += w * (len(own) == members)
        for a in range(len(own)):
            same, label = agreed[own[a]], said[a]
            if len(own) == members:  # no lookups, so this runs on vector instructions
                for b in range(a):
                    same[b] += w if said[b] == label else 0.0
            else:
                for b in range(a):
                    shared[own[a], own[b]] += w
                    same[own[b]] += w * (said[b] == label)
    for a in range(members):
        for b in range(a):
            shared[b, a] = shared[a, b] = shared[a, b] + full
            agreed[b, a] = agreed[a, b]
    return shared, agreed


@kernel
def add_up(
    starts: np.ndarray, who: np.ndarray, what: np.ndarray, evidence: np.ndarray, base: np.ndarray
) -> np.ndarray:
    """Each row's log-likelihoods. `evidence` is (members, label, class), or (members, 1, 1)."""
    scores = np.empty((len(starts) - 1, len(base)))
    for i in range(len(scores)):
        own, said = who[starts[i] : starts[i + 1]], what[starts[i] : starts[i + 1]]
        for c in range(len(base)):
            total = base[c]
            if evidence.shape[1] > 1:
                for a in range(len(own)):
                    total += evidence[own[a], said[a], c]
            scores[i, c] = total
        if evidence.shape[1] == 1:
            for a in range(len(own)):
                scores[i, said[a]] += evidence[own[a], 0, 0]
    return scores


@kernel
def count(
    starts: np.ndarray,
    who: np.ndarray,
    what: np.ndarray,
    belief: np.ndarray,
    members: int,
    tables: bool,
) -> np.ndarray:
    """Expected counts: (members, label, class), or (members, 1, right and wrong)."""
    width = belief.shape[1]
    counts = np.zeros((members, width, width) if tables else (members, 1, 2))
    for i in range(len(belief)):
        own, said = who[starts[i] : starts[i + 1]], what[starts[i] : starts[i + 1]]
        total = 0.0
        for c in range(width):
            share = belief[i, c]
            total += share
            if tables and abs(share) > 1e-9:
                for a in range(len(own)):
                    counts[own[a], said[a], c] += share
        if not tables:
            for a in range(len(own)):
                counts[own[a], 0, 0] += belief[i, said[a]]
                counts[own[a], 0, 1] += total - belief[i, said[a]]
    return counts
