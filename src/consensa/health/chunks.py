"""The few hundred rows that are scanned at a time, and the room in which that is done.

All stages of a scan run on one chunk before the next begins, so their arrays stay in the nearest
cache. The same stages serve reviews, with all of a window's rows as one chunk.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa._simd.jit import helper
from consensa._simd.lanes import WIDTH
from consensa._simd.tiles import count_tiles, load, to_cache_line

WEIGHTS = 8  # lanes for each member; see `distance._weigh`


class Chunk(NamedTuple):
    first: int  # its first row in the block
    rows: int
    channels: int | None  # as `several` gives them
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


@helper
def record_size(channels: int) -> int:
    """A member's gaps on a tile, and the sum of their squares if there are several."""
    return channels + (channels > 1)


@helper
def gaps_size(members: int, channels: int) -> int:
    """One tile's records: each member's, and then the panel's."""
    return members * record_size(channels) + channels + 1


@helper
def _lay_out(members: int, channels: int, rows: int) -> tuple[int, tuple[int, ...]]:
    """The tiles in a line, and in each of a room's arrays."""
    tiles = count_tiles(rows) | 1  # an odd number spreads the lines over the cache
    return tiles, (
        members * channels * tiles,
        members * tiles if channels > 1 else 0,
        tiles,
        (2 * members + 2) * tiles,
        (members + 1) * tiles,
        (members + 1) * WEIGHTS,
        gaps_size(members, channels) * tiles,
        2 * members + 1,
    )


def room_size(members: int, channels: int, rows: int) -> int:
    """The floats that `make_room` needs."""
    return (sum(_lay_out(members, channels, rows)[1]) + 1) * WIDTH


@helper
def _split(space: np.ndarray, tiles: int) -> tuple[np.ndarray, np.ndarray]:
    return space[: tiles * WIDTH], space[tiles * WIDTH :]


@helper
def make_room(space: np.ndarray, members: int, channels: int, rows: int) -> Room:
    tiles, sizes = _lay_out(members, channels, rows)
    length = tiles * WIDTH
    z, rest = _split(space[to_cache_line(space) :], sizes[0])
    digests, rest = _split(rest, sizes[1])
    strata, rest = _split(rest, sizes[2])
    steps, rest = _split(rest, sizes[3])
    spread, rest = _split(rest, sizes[4])
    weights, rest = _split(rest, sizes[5])
    gaps, shelf = _split(rest, sizes[6])
    return Room(
        z.reshape(members, channels, length),
        (digests if channels > 1 else z).reshape(members, length),
        strata,
        steps.reshape(2 * members + 2, length),
        spread.reshape(members + 1, length),
        weights,
        gaps,
        shelf,
    )


@helper
def marks(mask: np.ndarray, k: int, chunk: Chunk, t: int) -> Any:
    """A member's line of a block's mask, on one of the chunk's tiles."""
    return load(mask, k * mask.shape[1] + chunk.first + t * WIDTH, chunk.rows - t * WIDTH)
