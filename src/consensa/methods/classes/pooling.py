"""The row loops of `ClassPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa._simd.jit import helper, kernel, one_or
from consensa._simd.lanes import WIDTH, fill, high_bits, larger, mantissa, smaller, sqrt
from consensa._simd.tiles import count_tiles, entry, get, lines, load, prefetch, put, shelf, store
from consensa.methods.classes.floor import FLOOR, SHARE
from consensa.methods.solvers.scores import add_tables, exponentiate, normalise
from consensa.methods.solvers.subsets import lay_weights

STRIP = 100  # channels times tiles that take each step together, so that their waits overlap


class Formula(NamedTuple):
    """The constants of `ClassPool`."""

    least: float  # of the floor
    edge: float
    hedge: float
    spare: float  # answers that favour no class, in the plain rule


class _Shelves(NamedTuple):
    coef: np.ndarray
    votes: np.ndarray
    roots: np.ndarray  # what the tables multiply
    work: np.ndarray
    means: np.ndarray  # this and `sums` have a line for each tile of a strip
    sums: np.ndarray


@helper
def _log(p: Any) -> Any:
    """A logarithm on lanes, good to 1e-4. A float's bits, read as a whole number, are nearly its
    logarithm, and a polynomial in the mantissa gives the rest."""
    m = mantissa(p)
    rest = -89.078325 + m * (2.1280295 + m * (-1.4699446 + m * (0.44718053 + m * -0.056572054)))
    return high_bits(p, 0) * (0.69314718 / 2**23) + rest


@helper
def _lay_votes(used: np.ndarray, votes: np.ndarray, i: int, laid: np.ndarray) -> None:
    members, rows = used.shape
    for k in range(members):
        put(laid, k, entry(votes, k) * load(used, k * rows + i, rows - i))


@helper
def _add_members(
    block: np.ndarray, classes: int, votes: np.ndarray, least: float, i: int, means: np.ndarray
) -> None:
    """Shelve each class's mean by the shelved `votes` on a tile; after those each class's floor,
    as `floor.under` gives it; and last the votes of the members that answered."""
    members, _, rows = block.shape
    answers = fill(1e-9)
    for c in range(classes):
        total = fill(0)
        for k in range(members):
            total += get(votes, k) * load(block, (k * classes + c) * rows + i, rows - i)
        put(means, c, total)
        answers += total
    share = 1 / answers
    for c in range(classes):
        mean = share * get(means, c)
        put(means, c, mean)
        put(means, classes + c, larger(smaller(SHARE * mean, FLOOR), least))
    put(means, 2 * classes, answers)


@kernel
def fill_features(
    block: np.ndarray, used: np.ndarray, votes: np.ndarray, least: float, features: np.ndarray
) -> None:
    """Write the logarithms and then the square roots, each in the shape of the block."""
    members, classes, rows = block.shape
    means = shelf(2 * classes + 1)
    laid = shelf(members)
    for i in range(0, rows, WIDTH):
        _lay_votes(used, votes, i, laid)
        _add_members(block, classes, laid, least, i, means)
        for k in range(members):
            for c in range(classes):
                at = (k * classes + c) * rows + i
                p = load(block, at, rows - i)
                store(features, at, rows - i, _log(p + get(means, classes + c)))
                store(features, block.size + at, rows - i, sqrt(p))


@kernel
def pool(
    block: np.ndarray,
    said: np.ndarray,
    used: np.ndarray,
    votes: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    tables: np.ndarray,
    constants: tuple,
    others: int | None,
    out: np.ndarray,
) -> None:
    """The formula of `ClassPool`, which pools `block` and hedges with the mean of what was `said`.
    `tables` are (members + 1, class, class padded to a multiple of five), transposed. Unlike BLAS,
    this rounds a row the same way wherever the row stands. `others` counts the classes but one."""
    members, rows = used.shape
    classes = 1 + one_or(others)
    own = (4 if len(tables) else 2) * members
    entries = members * classes if len(tables) else 0
    subsets = weights.shape[1]
    for d in range(3 * members * subsets, own * subsets):
        if entry(weights, d):  # the shared table counts only if someone is out
            entries = (members + 1) * classes
    strip = max(min(STRIP // (members * classes), count_tiles(rows)), 1)
    shelves = _Shelves(
        shelf(4 * members + classes),
        shelf(members),
        shelf((members + 1) * classes),
        shelf(2 * classes).view(np.float64),
        lines(strip, (2 * classes + 1) * WIDTH),
        lines(strip, classes * WIDTH),
    )
    for d in range(4 * members + classes):
        put(shelves.coef, d, fill(0))
    formula = Formula(*constants)
    first = stop = 0
    while first < rows:
        if first >= stop:
            stop = lay_weights(weights, which, first, rows, shelves.coef)
            _lay_votes(used, votes, first, shelves.votes)
        tiles = min(count_tiles(stop - first), strip)
        _score(block, said, classes, first, tiles, tables, entries, formula, shelves)
        _finish(classes, first, tiles, formula, shelves, out)
        first += tiles * WIDTH


@helper
def _score(
    block: np.ndarray,
    said: np.ndarray,
    classes: int,
    first: int,
    tiles: int,
    tables: np.ndarray,
    entries: int,
    formula: Formula,
    shelves: _Shelves,
) -> None:
    """Shelve each class's score on so many tiles. `entries` is how many lines of `tables` count."""
    members, _, rows = block.shape
    coef, votes, roots, _, means, sums = shelves
    offsets = (4 if entries else 2) * members
    for t in range(tiles):
        _add_members(said, classes, votes, formula.least, first + t * WIDTH, means[t])
    for t in range(tiles):
        i = first + t * WIDTH
        for c in range(classes):
            floor = get(means[t], classes + c)
            below = linear = shared = fill(0)
            if formula.least < FLOOR:
                mean = larger(get(means[t], c), formula.least)
                below = smaller(_log(mean * (1 / formula.edge)), 0)
            logs = get(coef, offsets + c) + below
            for k in range(members):
                d = k * classes + c
                p = load(block, d * rows + i, rows - i)
                prefetch(block, d * rows + i + tiles * WIDTH)
                root = sqrt(p)
                logs += get(coef, k) * (_log(p + floor) - below)
                linear += get(coef, members + k) * root
                if entries:
                    put(roots, d, get(coef, 2 * members + k) * root)
                    shared += get(coef, 3 * members + k) * root
            put(sums[t], c, logs + linear)
            put(roots, members * classes + c, shared)
        add_tables(tables, roots, 0, entries, classes, sums[t])


@helper
def _finish(
    classes: int, first: int, tiles: int, formula: Formula, shelves: _Shelves, out: np.ndarray
) -> None:
    """From the shelved scores to probabilities, with the hedge."""
    for t in range(tiles):
        i = first + t * WIDTH
        means = shelves.means[t]
        sums = shelves.sums[t]
        total = exponentiate(sums, classes)
        if formula.hedge:
            answers = get(means, 2 * classes)
            pooled = fill((1 - formula.hedge) / total)
            plain = formula.hedge / (answers + formula.spare)
            total = total * 0
            for c in range(classes):
                counted = answers * get(means, c) + formula.spare / classes
                put(sums, c, pooled * get(sums, c) + plain * counted)
                total += get(sums, c)
        normalise(sums, classes, total, shelves.work, i, out)
        for place in range(0, classes * WIDTH, WIDTH // 2):
            prefetch(out, (i + tiles * WIDTH) * classes + place)
