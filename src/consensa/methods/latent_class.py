"""The factor model's counterpart for hard labels: a true class that each member garbles.

Dawid and Skene, "Maximum Likelihood Estimation of Observer Error-Rates Using the EM Algorithm".
Their members err independently. Here members that err together share out one vote.
"""

from typing import NamedTuple

import numpy as np

from consensa.jit import kernel
from consensa.methods import kernels
from consensa.methods.examples import Examples

MOST_ANSWERS = 3_000_000


class LatentClass(NamedTuple):
    prior: np.ndarray
    accuracy: np.ndarray
    seen: np.ndarray  # answers
    tables: np.ndarray | None  # (members, true class, label); None where accuracy must do
    likeness: np.ndarray  # how far two members' errors go together, from 0 to 1

    @property
    def votes(self) -> np.ndarray:
        return 1 / self.likeness.sum(1)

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


def fit(examples: Examples, tables: bool, safeguards: bool) -> LatentClass:
    members, width = len(examples.panel.members), examples.panel.width
    examples = examples.sample(min(MOST_ANSWERS / examples.answers, 1e7 * members / width) * width)
    starts, who, what = _answers(examples)
    weight, known = examples.weight, np.flatnonzero(~np.isnan(examples.target))
    shared, agreed = _pairs(starts, who, what, weight, members) if safeguards else (None, None)
    model = LatentClass(
        np.full(width, 1 / width), np.full(members, 0.7), np.zeros(members), None, np.eye(members)
    )
    belief = np.zeros((len(weight), width))
    for _ in range(100):
        previous, belief = belief, _believe(model, starts, who, what)
        belief[known] = examples.target[known, None] == np.arange(width)
        counts = _count(starts, who, what, belief * weight[:, None], members, tables)
        model = _estimate(counts, weight @ belief, shared, agreed)
        if np.abs(belief - previous).sum(1).mean() < 1e-4:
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


def _answers(examples: Examples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row's answers start, and each answer's member and label."""
    counts, who, what = [], [], []
    for batch in examples.batches(np.float32):
        counts.append(batch.used.sum(0))
        who.append(batch.used.T.nonzero()[1].astype(np.uint16))
        what.append(kernels.top_class(batch.block).T[batch.used.T].astype(np.uint16))
    return np.r_[0, np.concatenate(counts).cumsum()], np.concatenate(who), np.concatenate(what)


def _believe(model: LatentClass, *answers: np.ndarray) -> np.ndarray:
    if model.tables is None:
        evidence = (model.votes * model.strength())[:, None, None]
    else:
        evidence = (model.votes[:, None, None] * np.log(model.tables)).swapaxes(1, 2)
    scores = _add_up(*answers, np.ascontiguousarray(evidence), np.log(model.prior))
    belief = np.empty(scores.shape)
    kernels.softmax(scores.T.astype(np.float32, order="C"), belief)
    return belief


def _estimate(
    counts: np.ndarray, totals: np.ndarray, shared: np.ndarray | None, agreed: np.ndarray | None
) -> LatentClass:
    members, width = len(counts), len(totals)
    prior = (totals + 1) / (totals + 1).sum()
    full = counts.shape[1] > 1
    right = np.einsum("kcc->k", counts) if full else counts[:, 0, 0]
    seen = counts.sum((1, 2))
    # A member with few answers is taken to be like the average one, and a class with few rows to
    # be as hard as the member's others.
    accuracy = (right + 4 * (right.sum() + 1) / (seen.sum() + 2)) / (seen + 4)
    miss = (1 - accuracy) / (width - 1)
    tables = None
    if full:
        tables = counts.swapaxes(1, 2) + width * _even(accuracy, width)
        tables /= tables.sum(2, keepdims=True)
    if shared is None or agreed is None:
        return LatentClass(prior, accuracy, seen, tables, np.eye(members))
    if tables is None:
        chance = np.outer(accuracy, accuracy) + (width - 1) * np.outer(miss, miss)
    else:
        flat = (tables * np.sqrt(prior)[:, None]).reshape(members, -1)
        chance = flat @ flat.T
    room = np.sqrt(1 - chance.diagonal())
    likeness = (agreed - chance * shared) / np.outer(room, room)
    # Less what chance alone would give, and in proportion to the rows that the two share.
    likeness = (likeness - np.sqrt(shared)) / np.sqrt(np.outer(seen, seen) + 1)
    likeness = likeness.clip(0, 1)
    np.fill_diagonal(likeness, 1)
    return LatentClass(prior, accuracy, seen, tables, likeness)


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
def _add_up(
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
def _count(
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
            if tables and share > 1e-9:
                for a in range(len(own)):
                    counts[own[a], said[a], c] += share
        if not tables:
            for a in range(len(own)):
                counts[own[a], 0, 0] += belief[i, said[a]]
                counts[own[a], 0, 1] += total - belief[i, said[a]]
    return counts
