"""Copy rows of members' outputs, however they are stored, into a block.

A block's axes are (members, classes, rows), with one "class" for numbers. Rows come last so that
every loop over them runs on vector instructions. A channel is one member's one class.
"""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, any_above, larger, smaller
from consensa._simd.tiles import get, load, put, shelf, store, take, turn

Rows = slice | np.ndarray
_ONES, _COUNT = np.ones(WIDTH, np.float32), np.arange(WIDTH, dtype=np.float32)


class Values(NamedTuple):
    """Numbers or probabilities, (rows, columns), and the channel of each column."""

    data: np.ndarray
    channels: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        data = self.data[rows]
        if len(data) <= WIDTH:
            _transpose(data, self.channels, flat)
        elif data.strides[0] == data.itemsize:  # stored column by column
            _copy_columns(data.T, self.channels, flat)
        elif data.shape[1] == 2 and data.flags.c_contiguous:
            _split_pairs(data.ravel(), flat[self.channels[0]], flat[self.channels[1]])
        elif flat.itemsize == 4 and data.flags.c_contiguous:
            (_deal_tiles if data.shape[1] <= 5 else _turn_tiles)(data, self.channels, flat)
        else:
            _transpose(data, self.channels, flat)


class Labels(NamedTuple):
    """One member's class indexes, -1 for no answer, and its channels."""

    codes: np.ndarray
    channels: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        _one_hot(np.ascontiguousarray(self.codes[rows]), self.channels, flat)


class Cells(NamedTuple):
    """The answers of all sparse members, ordered by row; `starts` says where each row begins."""

    starts: np.ndarray
    channels: np.ndarray
    values: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        _scatter(self.starts[:-1][rows], self.starts[1:][rows], self.channels, self.values, flat)


class Row(NamedTuple):
    """Every channel's value, in a panel of one row."""

    values: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        flat.T[...] = self.values


Piece = Values | Labels | Cells | Row


@kernel
def _transpose(data: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    for i in range(data.shape[0]):
        for j in range(data.shape[1]):
            flat[np.uint64(channels[j]), i] = data[i, j]


@kernel
def _split_pairs(pairs: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> None:
    for i in range(len(firsts)):
        firsts[i] = pairs[2 * i]
        seconds[i] = pairs[2 * i + 1]


@kernel
def _deal_tiles(data: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    """`_transpose` for short rows, whose inner loop would cost more than its work."""
    rows, columns = data.shape
    places = load(_COUNT, 0, WIDTH) * columns
    for i in range(0, rows, WIDTH):
        size = min(rows - i, WIDTH) * columns
        for j in range(columns):
            store(flat, channels[j] * rows + i, rows - i, take(data, i * columns, size, places + j))


@kernel
def _copy_columns(columns: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    for j in range(len(channels)):
        line, column = flat[channels[j]], np.ascontiguousarray(columns[j])  # a view
        for i in range(len(line)):
            line[i] = column[i]


@kernel
def _turn_tiles(data: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    """`_transpose` for longer rows. It reads sixteen in memory order, and writes whole lines."""
    rows, columns = data.shape
    staged, turned = shelf(columns + 1), shelf(WIDTH)
    for i in range(0, rows, WIDTH):
        i = min(i, rows - WIDTH)
        for j in range(columns):
            put(staged, j, load(data, i * columns + j * WIDTH, WIDTH))
        for first in range(0, columns, WIDTH):
            turn(staged, first, columns, turned)
            for j in range(first, min(first + WIDTH, columns)):
                store(flat, channels[j] * rows + i, WIDTH, get(turned, j - first))


@kernel
def _one_hot(codes: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    yes, no, unknown = np.float32(1), np.float32(0), np.float32(np.nan)
    for c in range(len(channels)):
        line, code = flat[channels[c]], np.int16(c)
        for i in range(len(codes)):
            line[i] = unknown if codes[i] < 0 else yes if codes[i] == code else no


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


@kernel
def collect(
    starts: np.ndarray, stops: np.ndarray, channels: np.ndarray, values: np.ndarray, classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some rows of `Cells` by answer: where each row's begin, their members, and their values."""
    begins, who = np.zeros(len(starts) + 1, np.int64), np.empty((stops - starts).sum(), np.int32)
    for i in range(len(starts)):
        count = begins[i]
        for cell in range(starts[i], stops[i]):
            if count == begins[i] or who[count - 1] != channels[cell] // classes:
                who[count], count = channels[cell] // classes, count + 1
        begins[i + 1] = count
    found = np.zeros((classes, begins[-1]))
    for i in range(len(starts)):
        place = begins[i]
        for cell in range(starts[i], stops[i]):
            place += channels[cell] >= (who[place] + 1) * classes
            found[channels[cell] - who[place] * classes, place] = values[cell]
    return begins, who[: begins[-1]], found


# What `settle` must know about a member. SPARSE is added to the others.
WHOLE, FIRST_IMPLIED, SECOND_IMPLIED, SPARSE = 0, 1, 2, 4


@helper
def _tidy(own: np.ndarray) -> bool:
    """Whether a member's outputs are all finite numbers, or all exact probabilities."""
    classes, rows = own.shape
    for i in range(0, rows, WIDTH):
        i, n = max(min(i, rows - WIDTH), 0), min(rows, WIDTH)
        total = lowest = load(own, i, n)
        for c in range(1, classes):
            lanes = load(own, c * rows + i, n)
            total, lowest = total + lanes, smaller(lowest, lanes)
        off = total - total if classes == 1 else total - load(_ONES, 0, n)
        if any_above(larger(off, 0 - off), 5e-6) or (classes > 1 and any_above(0, lowest)):
            return False
    return True


@kernel
def settle(block: np.ndarray, forms: np.ndarray, answered: np.ndarray, invalid: np.ndarray) -> bool:
    """Find who answered, zero the rest, and make rounded probabilities sum to one.

    Returns whether any output is no probability. Only then is `invalid` filled in; such outputs
    are no answers, but are left as they came.
    """
    any_invalid = False
    members, classes, rows = block.shape
    total, lowest = np.empty(rows, block.dtype), np.empty(rows, block.dtype)
    slack = min(0.11 + 0.005 * classes, 0.5)  # what rounding to a decimal or two can lose
    for k in range(members):
        own, found = block[k], answered[k]
        sparse, implied = forms[k] >= SPARSE, forms[k] % SPARSE - 1
        if implied >= 0:
            for i in range(rows):
                own[implied, i] = 1 - own[1 - implied, i]
        if _tidy(own):
            found[:] = True
            continue
        first = own[0]
        for i in range(rows):
            total[i] = lowest[i] = first[i]
        for c in range(1, classes):
            line = own[c]
            for i in range(rows):
                total[i] += line[i]
                lowest[i] = line[i] if line[i] < lowest[i] else lowest[i]
        for i in range(rows):
            found[i] = abs(total[i]) < np.inf
        for i in range(rows):
            if not found[i]:
                for c in range(classes):
                    own[c, i] = 0
            elif sparse and total[i] == 0 and lowest[i] == 0:
                found[i] = False
            elif classes > 1 and (abs(total[i] - 1) > 1e-5 or lowest[i] < 0):
                if abs(total[i] - 1) > slack or lowest[i] < -1e-4:
                    if not any_invalid:
                        invalid[:] = False
                    any_invalid = True
                    invalid[k, i] = True
                    found[i] = False
                    continue
                for c in range(classes):
                    own[c, i] = max(own[c, i], 0) / total[i]
    return any_invalid


@kernel
def same_on_all_rows(used: np.ndarray) -> bool:
    changes = False
    for k in range(len(used)):
        line = used[k]
        for i in range(len(line)):
            changes |= line[i] ^ line[0]
    return not changes
