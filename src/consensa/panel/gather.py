"""Copy rows of members' outputs, however they are stored, into a block.

A block's axes are (members, classes, rows), with one "class" for numbers. Rows come last so that
every loop over them runs on vector instructions. A channel is one member's one class.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa._simd.jit import helper, in_place, kernel
from consensa._simd.lanes import WIDTH, fill, pick_from_two, smaller
from consensa._simd.tiles import entry, load, prefetch, put, shelf, store, turn
from consensa.panel.settling import are_exact

Rows = slice | np.ndarray
AHEAD = 1_024  # values
STRIP_VALUES = 512
STAGED = 4  # tiles; a value that was only just stored is slow to load from another offset
_COUNT = np.arange(WIDTH, dtype=np.float32)


class Values(NamedTuple):
    """Numbers or probabilities, (rows, columns), and the channel of each column."""

    data: np.ndarray
    channels: np.ndarray

    def fill(self, flat: np.ndarray, rows: Rows) -> bool:
        """True if it saw that each row holds exact probabilities. Checking them on the way costs
        nothing, since the copy waits for memory."""
        data = self.data[rows]
        if len(data) <= WIDTH:
            _transpose(data, self.channels, flat)
        elif data.strides[0] == data.itemsize:  # stored column by column
            _copy_columns(data.T, self.channels, flat)
        elif flat.itemsize == 4 and data.flags.c_contiguous:
            return (_split_pairs if data.shape[1] == 2 else _turn_tiles)(data, self.channels, flat)
        else:
            _transpose(data, self.channels, flat)
        return False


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


@in_place
def _transpose(data: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    """For any layout. It takes a strip of rows at a time, which stays in the nearest cache."""
    rows, columns = data.shape
    strip = max(STRIP_VALUES // columns, WIDTH)
    for first in range(0, rows, strip):
        for j in range(columns):
            line = flat[channels[j], first:]
            column = data[first : first + strip, j]
            for i in range(len(column)):
                line[i] = column[i]


@in_place
def _split_pairs(data: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> bool:
    """`_turn_tiles` for two columns."""
    rows = len(data)
    firsts = channels[0] * rows
    seconds = channels[1] * rows
    evens = load(_COUNT, 0, WIDTH) * 2
    exact = True
    for i in range(0, rows, WIDTH):
        i = min(i, rows - WIDTH)
        early = _load_ahead(data, 2 * i)
        late = _load_ahead(data, 2 * i + WIDTH)
        first = pick_from_two(early, late, evens)
        second = pick_from_two(early, late, evens + 1)
        store(flat, firsts + i, WIDTH, first)
        store(flat, seconds + i, WIDTH, second)
        exact &= are_exact(first + second, 1, smaller(first, second))
    return exact


@helper
def _load_ahead(data: np.ndarray, place: int) -> Any:
    """Load lanes, and ask for later ones: left to itself the processor waits half the time."""
    prefetch(data, place + AHEAD)
    prefetch(data, place + AHEAD + WIDTH // 2)
    return load(data, place, WIDTH)


@kernel
def _copy_columns(columns: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> None:
    for j in range(len(channels)):
        line, column = flat[channels[j]], np.ascontiguousarray(columns[j])  # a view
        for i in range(len(line)):
            line[i] = column[i]


@kernel
def _turn_tiles(data: np.ndarray, channels: np.ndarray, flat: np.ndarray) -> bool:
    """`_transpose` for contiguous rows: it reads a few tiles in memory order, then writes lines.
    Says whether each row holds exact probabilities."""
    rows, columns = data.shape
    tiles = min(rows // WIDTH, STAGED)
    staged = shelf(tiles * columns + 1)
    exact = True
    for start in range(0, rows, tiles * WIDTH):
        start = min(start, rows - tiles * WIDTH)
        for j in range(tiles * columns):
            put(staged, j, _load_ahead(data, start * columns + j * WIDTH))
        for i in range(0, tiles * WIDTH, WIDTH):
            total = lowest = fill(0)
            for first in range(0, columns, WIDTH):
                for j, column in enumerate(turn(staged, i * columns + first, columns), first):
                    if j < columns:
                        store(flat, entry(channels, j) * rows + start + i, WIDTH, column)
                        total += column
                        lowest = smaller(column, lowest)
            exact &= are_exact(total, 1, lowest)
    return exact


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


@in_place
def same_on_all_rows(used: np.ndarray) -> bool:
    changes = False
    for k in range(len(used)):
        line = used[k]
        for i in range(len(line)):
            changes |= line[i] ^ line[0]
    return not changes
