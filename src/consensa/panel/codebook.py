"""Each row's distinct open-ended answers, numbered so that the engine can take them for classes.

An answer's code is a digest of its key, modulo the number of codes. If another answer on its row
has that code, it takes the next free one (linear probing). So two answers on a row share a code
only if they are the same, no code is special, and a member that repeats itself mostly repeats its
code. A right answer that no member gave has a code too, which is one that its row does not use.
"""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from consensa._jit import kernel

UNUSED = 0  # in place of a digest


def digest(key: Hashable) -> int:
    """A positive 63-bit number, which is the same for equal keys in every process."""
    content = _spelt(key).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest()) >> 1 or 1


def _spelt(key: Any) -> str:
    if isinstance(key, str):
        return "'" + key
    if isinstance(key, tuple):
        return repr([_spelt(part) for part in key])
    if isinstance(key, frozenset):  # Its order differs from one process to the next.
        return "set" + repr(sorted(map(_spelt, key)))
    if isinstance(key, np.generic):
        key = key.item()
    # 2, 2.0 and 4/2 are one key.
    if isinstance(key, Real | Decimal) and abs(key) < np.inf:  # type: ignore[operator]
        return "/".join(map(hex, Fraction(key).as_integer_ratio()))  # type: ignore[arg-type]
    return repr(key)


def credited(target: np.ndarray, right: np.ndarray, output: np.ndarray) -> np.ndarray:
    """The target to score an output against: its own choice, where that is one of those that are
    `right`, which is as `Panel.own_right` gives it."""
    if not right.size:
        return target
    chosen = output.argmax(1)
    return np.where(right[np.arange(len(chosen)), chosen], chosen, target)


class Truths(NamedTuple):
    """The answers that count as right, in the order of their rows. A row may have several."""

    rows: np.ndarray
    digests: np.ndarray


class Replies(NamedTuple):
    """Answers as their members gave them."""

    rows: np.ndarray
    who: np.ndarray
    codes: np.ndarray
    texts: np.ndarray


@dataclass
class Codebook:
    """What each code stands for on each row."""

    digests: np.ndarray  # (rows, codes)
    replies: list[Replies] = field(default_factory=list)  # Only a prediction needs them.

    @classmethod
    def blank(cls, rows: int, width: int) -> "Codebook":
        return cls(np.full((rows, width), UNUSED, np.int64))

    def take(self, rows: np.ndarray) -> "Codebook":
        """For some of the rows, each at most once."""
        places = np.full(len(self.digests), -1)
        places[rows] = np.arange(len(rows))
        moved = (own._replace(rows=places[own.rows]) for own in self.replies)
        kept = [Replies(*(array[own.rows >= 0] for array in own)) for own in moved]
        return Codebook(self.digests[rows], kept)

    def enter(self, rows: np.ndarray, digests: np.ndarray) -> np.ndarray:
        """Add answers, and return their codes. Codes that were given out earlier stay as they are.

        The commoner answers of a row go first. One that finds its row full gets -1.
        """
        order = np.lexsort([digests, rows])
        firsts = _run_starts(rows[order], digests[order])
        support, distinct = np.diff(firsts, append=len(order)), order[firsts]
        turns = np.lexsort([-support, rows[distinct]])
        given, codes = np.empty(len(distinct), np.intp), np.empty(len(order), np.intp)
        # One code on each row stays free, for a right answer that nobody gave.
        given[turns] = _probe(self.digests, rows[distinct[turns]], digests[distinct[turns]], 1)
        codes[order] = given.repeat(support)
        return codes

    def right(self, truths: Truths) -> np.ndarray:
        """Which codes are right, (rows, codes). Where no member is, that is one unused code."""
        right = np.zeros(self.digests.shape, bool)
        matches, codes = np.nonzero(self.digests[truths.rows] == truths.digests[:, None])
        right[truths.rows[matches], codes] = True
        rows, firsts = np.unique(truths.rows, return_index=True)
        missed = ~right[rows].any(1)
        rows = rows[missed]
        unused = _probe(self.digests[rows], np.arange(len(rows)), truths.digests[firsts[missed]], 0)
        right[rows, unused] = True
        return right

    def likeliest(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The text of each row's likeliest answer, or None where its probabilities are NaN.

        Members may write one answer in several ways, of which only some may be right to the letter.
        The text is the one with the most of the members' `weights` behind it.
        """
        chosen = np.where(self.digests == UNUSED, -1, probabilities).argmax(1)
        chosen[np.isnan(probabilities[:, 0])] = len(self.digests.T)
        found = np.full(len(chosen), None)
        if not self.replies:
            return found
        rows, who, codes, texts = map(np.concatenate, zip(*self.replies, strict=True))
        rows, who, texts = (own[codes == chosen[rows]] for own in (rows, who, texts))
        known: dict[str, int] = {}
        forms = np.array([known.setdefault(str(text), len(known)) for text in texts], np.intp)
        same = np.unique(rows * len(known) + forms, return_inverse=True)[1]
        order = np.lexsort([who, -np.bincount(same, weights[who])[same], rows])
        best = order[_run_starts(rows[order])]
        found[rows[best]] = texts[best]
        return found


def _run_starts(*columns: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.any([np.diff(own, prepend=-1) for own in columns], axis=0))


@kernel
def _probe(table: np.ndarray, rows: np.ndarray, digests: np.ndarray, spare: int) -> np.ndarray:
    """Each digest's place in its row, or -1 if that would leave fewer than `spare` places free."""
    width = table.shape[1]
    codes = np.empty(len(rows), np.intp)
    for a in range(len(rows)):
        line, code = table[rows[a]], digests[a] % width
        while line[code] != UNUSED and line[code] != digests[a]:
            code = (code + 1) % width
        if line[code] == UNUSED:
            free = 0
            for held in line:
                free += held == UNUSED
            if free > spare:
                line[code] = digests[a]
            else:
                code = -1
        codes[a] = code
    return codes
