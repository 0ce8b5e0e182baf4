"""Copy rows of members' outputs, however they are stored, into a block.

A block's axes are (members, classes, rows), with one "class" for numbers. Rows come last so that
every loop over them runs on vector instructions. A channel is one member's one class.
"""

from typing import NamedTuple

import numpy as np

from consensa.jit import kernel

Rows = slice | np.ndarray


class Values(NamedTuple):
    """Numbers or probabilities, (rows, columns), and the channel of each column."""

    data: np.ndarray
    channels: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        _transpose(self.data[rows], self.channels, flat)


class Labels(NamedTuple):
    """One member's class indexes, -1 for no answer, and its first channel."""

    codes: np.ndarray
    first: int

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        _one_hot(self.codes[rows], self.first, flat)


class Cells(NamedTuple):
    """The answers of all sparse members, ordered by row; `starts` says where each row begins."""

    starts: np.ndarray
    channels: np.ndarray
    values: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        _scatter(self.starts[:-1][rows], self.starts[1:][rows], self.channels, self.values, flat)


@kernel
def _transpose(data: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    rows, columns = data.shape
    if columns > 4:  # read in memory order
        for i in range(rows):
            for j in range(columns):
                flat[np.uint64(channels[j]), i] = data[i, j]
        return
    for j in range(columns):  # so short an inner loop would cost more than the strides
        line = flat[channels[j]]
        for i in range(rows):
            line[i] = data[i, j]


@kernel
def _one_hot(codes: np.ndarray, first: int, flat: np.ndarray) -> None:
    for i in range(len(codes)):
        flat[first + max(codes[i], 0), i] = 1 if codes[i] >= 0 else np.nan


@kernel
def _scatter(
    starts: np.ndarray,
    stops: np.ndarray,
    channels: np.ndarray,
    values: np.ndarray,
    flat: np.ndarray,
) -> None:
    for i in range(len(starts)):
        for cell in range(starts[i], stops[i]):
            flat[channels[cell], i] = values[cell]


# What `settle` must know about a member. SPARSE is added to the others.
WHOLE, FIRST_IMPLIED, SECOND_IMPLIED, SPARSE = 0, 1, 2, 4


@kernel
def settle(block: np.ndarray, forms: np.ndarray, answered: np.ndarray) -> tuple[int, int]:
    """Find who answered, zero the rest, and make rounded probabilities sum to one.

    Returns the member and row of the first output that is no probability, or (-1, -1).
    """
    members, classes, rows = block.shape
    total, lowest = np.empty(rows, block.dtype), np.empty(rows, block.dtype)
    slack = min(0.11 + 0.005 * classes, 0.5)  # what rounding to a decimal or two can lose
    for k in range(members):
        own, found = block[k], answered[k]
        sparse, implied = forms[k] >= SPARSE, forms[k] % SPARSE - 1
        if implied >= 0:
            for i in range(rows):
                own[implied, i] = 1 - own[1 - implied, i]
        first = own[0]
        for i in range(rows):
            total[i] = lowest[i] = first[i]
        for c in range(1, classes):
            line = own[c]
            for i in range(rows):
                total[i] += line[i]
                lowest[i] = line[i] if line[i] < lowest[i] else lowest[i]
        untidy = 0
        for i in range(rows):
            found[i] = abs(total[i]) < np.inf
            off = (classes > 1) & ((abs(total[i] - 1) > 1e-5) | (lowest[i] < 0))
            untidy += off | (not found[i])
        if not untidy:
            continue
        for i in range(rows):
            if not found[i]:
                for c in range(classes):
                    own[c, i] = 0
            elif sparse and total[i] == 0 and lowest[i] == 0:
                found[i] = False
            elif classes > 1 and (abs(total[i] - 1) > 1e-5 or lowest[i] < 0):
                if abs(total[i] - 1) > slack or lowest[i] < -1e-4:
                    return k, i
                for c in range(classes):
                    own[c, i] = max(own[c, i], 0) / total[i]
    return -1, -1


def plain_mean(arrays: list[np.ndarray], out: np.ndarray) -> bool:
    """Average outputs where they lie, which is three times faster than by way of blocks.

    Returns False, with `out` spoilt, at anything that `settle` would have to deal with.
    """
    step, share = max(40_000 // out.shape[1], 1), 1 / len(arrays)
    for start in range(0, len(out), step):
        rows = slice(start, start + step)
        out[rows] = 0
        negatives = sum(_add(array[rows].ravel(), share, out[rows].ravel()) for array in arrays)
        if (negatives and out.shape[1] > 1) or not _adds_up(out[rows], 1e-5 * share):
            return False
    return True


@kernel
def _add(values: np.ndarray, share: float, total: np.ndarray) -> int:
    negatives = 0
    for i in range(len(values)):
        total[i] += share * values[i]
        negatives += values[i] < 0
    return negatives


@kernel
def _adds_up(means: np.ndarray, slack: float) -> bool:
    """Whether every row is finite and, for probabilities, sums to one."""
    rows, classes = means.shape
    tidy = True
    for i in range(rows):
        total = 0.0
        for c in range(classes):
            total += means[i, c]
        tidy &= abs(total - 1) < slack if classes > 1 else abs(total) < np.inf
    return tidy
