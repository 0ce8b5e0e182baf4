"""Copy rows of members' outputs, however they are stored, into a block.

A block's axes are (members, classes, rows), with one "class" for numbers. Rows come last so that
every loop over them runs on vector instructions. A channel is one member's one class.
"""

from typing import NamedTuple

import numpy as np

from consensa._jit import kernel

Rows = slice | np.ndarray
STRIP_VALUES = 8_192  # So many values are transposed at a time, which stay in the cache.
# Rows of more columns lie too far apart for the processor to fetch ahead on more than a few.
NARROW_COLUMNS, WIDE_STRIP_ROWS = 20, 8
FEW_ROWS = 16  # Up to so many, no layout is worth a kernel of its own.


class Values(NamedTuple):
    """Numbers or probabilities, (rows, columns), and the channel of each column."""

    data: np.ndarray
    channels: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        data = self.data[rows]
        if len(data) <= FEW_ROWS:
            _transpose(data, self.channels, flat)
        elif data.strides[0] == data.itemsize:  # It is stored column by column.
            _copy_columns(data.T, self.channels, flat)
        elif data.shape[1] == 2 and data.flags.c_contiguous:
            _split_pairs(data.reshape(-1), self.channels, flat)
        else:
            _transpose(data, self.channels, flat)


class Labels(NamedTuple):
    """One member's class indexes, -1 for no answer, and its channels."""

    codes: np.ndarray
    channels: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> None:
        codes = self.codes[rows] if isinstance(rows, slice) else self.codes.take(rows)
        _one_hot(np.ascontiguousarray(codes), self.channels, flat)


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
    """For any layout. Two columns at a time share the cost of the loop, which is scalar."""
    rows, columns = data.shape
    step = STRIP_VALUES // columns if columns <= NARROW_COLUMNS else WIDE_STRIP_ROWS
    for first in range(0, rows, step):
        strip = data[first : first + step]
        for j in range(0, columns, 2):
            k = min(j + 1, columns - 1)
            one, other = flat[channels[j], first:], flat[channels[k], first:]
            for i in range(len(strip)):
                one[i], other[i] = strip[i, j], strip[i, k]


@kernel
def _split_pairs(pairs: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    """`_transpose` for two contiguous columns. Knowing the stride lets it vectorise."""
    first, second = flat[channels[0]], flat[channels[1]]
    for i in range(len(first)):
        first[i], second[i] = pairs[np.uint64(2 * i)], pairs[np.uint64(2 * i + 1)]


@kernel
def _copy_columns(columns: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    for j in range(len(channels)):
        line, column = flat[channels[j]], np.ascontiguousarray(columns[j])  # a view
        for i in range(len(line)):
            line[i] = column[i]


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
    begins = np.zeros(len(starts) + 1, np.int64)
    who = np.empty((stops - starts).sum(), np.int32)
    for i in range(len(starts)):
        count = begins[i]
        for cell in range(starts[i], stops[i]):
            if count == begins[i] or who[count - 1] != channels[cell] // classes:
                who[count] = channels[cell] // classes
                count += 1
        begins[i + 1] = count
    found = np.zeros((classes, begins[-1]))
    for i in range(len(starts)):
        place = begins[i]
        for cell in range(starts[i], stops[i]):
            place += channels[cell] >= (who[place] + 1) * classes
            found[channels[cell] - who[place] * classes, place] = values[cell]
    return begins, who[: begins[-1]], found


@kernel
def same_on_all_rows(used: np.ndarray) -> bool:
    changes = False
    for k in range(len(used)):
        line = used[k]
        for i in range(len(line)):
            changes |= line[i] ^ line[0]
    return not changes
