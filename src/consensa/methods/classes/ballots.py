"""Hard labels as a list of who said what, and the sums over it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from consensa._jit import kernel
from consensa.methods.examples import Examples
from consensa.methods.solvers import kernels
from consensa.panel import answers
from consensa.panel.answers import Answers


class Evidence(NamedTuple):
    """A row's class scores are `base` plus a line of `table` for each of its answers."""

    table: np.ndarray  # (members, label, class), or (members, 1, 1) to score the label alone
    base: np.ndarray

    @classmethod
    def of_votes(cls, votes: np.ndarray, width: int) -> "Evidence":
        return cls(votes[:, None, None].copy(), np.zeros(width))

    def plus(self, other: "Evidence") -> "Evidence":
        if self.table.shape == other.table.shape:
            return Evidence(self.table + other.table, self.base + other.base)
        return Evidence(self.in_full() + other.in_full(), self.base + other.base)

    def in_full(self) -> np.ndarray:
        return self.table if self.table.shape[1] > 1 else self.table * np.eye(len(self.base))


def weighted_sum(weights: Iterable[float], parts: Iterable[Evidence]) -> Evidence:
    pairs = zip(weights, parts, strict=True)
    return reduce(
        Evidence.plus, (Evidence(w * part.table, w * part.base) for w, part in pairs if w)
    )


@dataclass(frozen=True)
class Ballots:
    """Ordered by row, and within a row by member."""

    starts: np.ndarray  # where each row's answers begin, and where the last one's end
    who: np.ndarray
    label: np.ndarray
    members: int
    width: int

    @classmethod
    def of(cls, given: Answers, members: int) -> "Ballots":
        label = kernels.top_class(given.values[None])[0].astype(np.uint16)
        return cls(given.starts, given.who.astype(np.uint16), label, members, len(given.values))

    @classmethod
    def read(cls, examples: Examples) -> "Ballots":
        members = len(examples.panel.members)
        counts, who, label = [], [], []
        if examples.panel.is_sparse:
            for _, given in answers.read(examples.panel):
                part = cls.of(given, members)
                counts.append(given.counts)
                who.append(part.who)
                label.append(part.label)
        else:  # without copying every answer's ones and zeros
            everyone = np.arange(members, dtype=np.uint16)
            for batch in examples.batches(np.float32):
                used = np.ascontiguousarray(batch.used.T)
                counts.append(used.sum(1))
                who.append(np.broadcast_to(everyone, used.shape)[used])
                label.append(kernels.top_class(batch.block).astype(np.uint16).T[used])
        starts = np.r_[0, np.concatenate(counts).cumsum()]
        return cls(
            starts, np.concatenate(who), np.concatenate(label), members, examples.panel.width
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: np.ndarray) -> "Ballots":
        """The rows that a mask selects."""
        if rows.all():
            return self
        counts = np.diff(self.starts)
        kept = rows.repeat(counts)
        starts = np.r_[0, counts[rows].cumsum()]
        return replace(self, starts=starts, who=self.who[kept], label=self.label[kept])

    def among(self, chosen: np.ndarray) -> "Ballots":
        """The answers of some members, given in order, who are numbered anew."""
        if len(chosen) == self.members:
            return self
        places = np.full(self.members, -1)
        places[chosen] = np.arange(len(chosen))
        kept = places[self.who] >= 0
        starts = np.r_[0, kept.cumsum()][self.starts]
        who = places[self.who[kept]].astype(np.uint16)
        return Ballots(starts, who, self.label[kept], len(chosen), self.width)

    def scores(self, evidence: Evidence) -> np.ndarray:
        """(rows, classes)."""
        if not evidence.table.any():
            return np.tile(evidence.base, (len(self), 1))
        table = evidence.in_full() if self.width == 2 else evidence.table
        return _add_up(
            self.starts, self.who, self.label, np.ascontiguousarray(table), evidence.base
        )

    def shares(self, votes: np.ndarray) -> np.ndarray:
        """The plain vote as probabilities, with one more vote spread over all classes."""
        totals = self.scores(Evidence(votes.reshape(-1, 1, 1), np.full(self.width, 1 / self.width)))
        return totals / totals.sum(1, keepdims=True)

    def count(self, belief: np.ndarray, tables: bool) -> np.ndarray:
        """Sums of the rows' beliefs: (members, label, class), or (members, 1, right and wrong)."""
        return _count(self.starts, self.who, self.label, belief, self.members, tables)

    def pairs(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For two members, the rows that both answered and those on which they agreed."""
        return _pairs(self.starts, self.who, self.label, np.array(weight), self.members)


@kernel
def _pairs(
    starts: np.ndarray, who: np.ndarray, label: np.ndarray, weight: np.ndarray, members: int
) -> tuple[np.ndarray, np.ndarray]:
    shared = np.zeros((members, members))
    agreed = np.zeros((members, members))
    complete = 0.0
    for i in range(len(weight)):
        own = who[starts[i] : starts[i + 1]]
        said = label[starts[i] : starts[i + 1]]
        counted = weight[i]
        complete += counted * (len(own) == members)
        for a in range(len(own)):
            same = agreed[own[a]]
            first = said[a]
            if len(own) == members:  # no lookups, so this runs on vector instructions
                for b in range(a):
                    same[b] += counted if said[b] == first else 0.0
            else:
                for b in range(a):
                    shared[own[a], own[b]] += counted
                    same[own[b]] += counted * (said[b] == first)
    for a in range(members):
        for b in range(a):
            shared[b, a] = shared[a, b] = shared[a, b] + complete
            agreed[b, a] = agreed[a, b]
    return shared, agreed


@kernel
def _add_up(
    starts: np.ndarray, who: np.ndarray, label: np.ndarray, table: np.ndarray, base: np.ndarray
) -> np.ndarray:
    width = len(base)
    scores = np.empty((len(starts) - 1, width))
    for i in range(len(scores)):
        own = who[starts[i] : starts[i + 1]]
        said = label[starts[i] : starts[i + 1]]
        if table.shape[1] == 1:
            for c in range(width):
                scores[i, c] = base[c]
            for a in range(len(own)):
                scores[i, said[a]] += table[own[a], 0, 0]
            continue
        for c in range(width):
            total = base[c]
            for a in range(len(own)):
                total += table[np.uint32(own[a]), np.uint32(said[a]), c]
            scores[i, c] = total
    return scores


@kernel
def _count(
    starts: np.ndarray,
    who: np.ndarray,
    label: np.ndarray,
    belief: np.ndarray,
    members: int,
    tables: bool,
) -> np.ndarray:
    width = belief.shape[1]
    counts = np.zeros((members, width, width) if tables else (members, 1, 2))
    flat = counts.ravel()
    for i in range(len(belief)):
        own = who[starts[i] : starts[i + 1]]
        said = label[starts[i] : starts[i + 1]]
        total = 0.0
        for c in range(0, width, 2):
            d = min(c + 1, width - 1)
            first = belief[i, c]
            second = belief[i, d] if d > c else 0.0
            total += first + second
            if tables and max(abs(first), abs(second)) > 1e-9:
                for a in range(len(own)):
                    line = (own[a] * width + said[a]) * width
                    flat[np.uint64(line + c)] += first
                    flat[np.uint64(line + d)] += second
        if not tables:
            for a in range(len(own)):
                right = belief[i, said[a]]
                counts[own[a], 0, 0] += right
                counts[own[a], 0, 1] += total - right
    return counts
