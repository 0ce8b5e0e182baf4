"""The few hundred rows that are scanned at a time, and the room in which that is done.

All stages of a scan run on one chunk before the next begins, so their arrays stay in the nearest
cache. The same stages serve reviews, with all of a window's rows as one chunk.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH
from consensa._simd.tiles import count_tiles, lines, load, shelf

WEIGHTS = 8  # lanes for each member; see `distance._weigh`


class Chunk(NamedTuple):
    first: int  # its first row in the block
    rows: int
    channels: int | None  # None for one, so that kernels are compiled without the loops over them
    steady: bool  # whether the same members answer, and are heard, on all its rows
    as_before: bool  # and on those of the chunk before it


class Room(NamedTuple):
    """Most arrays are (lines, rows), in whole tiles, so they may be longer than the chunk. There is
    a line for each member, and a last one for the panel as a whole."""

    z: np.ndarray  # (members, channels, rows): the outputs on the common scale
    digests: np.ndarray  # a number for each output, by which repeats are found
    strata: np.ndarray
    steps: np.ndarray  # distances, and then their steps; after those lines, the outputs' steps
    spread: np.ndarray
    weights: np.ndarray  # a shelf
    gaps: np.ndarray  # a shelf; see `distance._centre`
    shelf: np.ndarray  # for whatever a stage reuses within a tile


@kernel
def make_room(members: int, channels: int, rows: int) -> Room:
    tiles = count_tiles(rows) | 1  # an odd number spreads the lines over the cache
    z = lines(members * channels, tiles * WIDTH)
    return Room(
        z.reshape(members, channels, tiles * WIDTH),
        z if channels == 1 else lines(members, tiles * WIDTH),
        shelf(tiles),
        lines(2 * members + 2, tiles * WIDTH),
        lines(members + 1, tiles * WIDTH),
        shelf((members + 1) * WEIGHTS),
        shelf(tiles * (members + 1) * (channels + 1)),
        shelf(2 * members + WIDTH),
    )


def several(channels: int) -> int | None:
    return channels if channels > 1 else None


@helper
def one_or(count: int | None) -> int:
    if count is None:
        return 1
    return count


@helper
def marks(mask: np.ndarray, k: int, chunk: Chunk, t: int) -> Any:
    """A member's line of a block's mask, on one of the chunk's tiles."""
    return load(mask, k * mask.shape[1] + chunk.first + t * WIDTH, chunk.rows - t * WIDTH)
