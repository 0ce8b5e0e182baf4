"""The row loops of `ClassPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, fill, high_bits, larger, mantissa, smaller, sqrt
from consensa._simd.tiles import entry, get, load, prefetch, put, shelf, store
from consensa.methods.classes.floor import FLOOR, SHARE
from consensa.methods.solvers.scores import add_tables, exponentiate, normalise
from consensa.methods.solvers.subsets import lay_weights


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
    block: np.ndarray, votes: np.ndarray, least: float, i: int, means: np.ndarray
) -> Any:
    """Shelve each class's mean by the shelved `votes` on a tile, and after those each class's
    floor, as `floor.under` gives it. Returns the votes of the members that answered."""
    members, classes, rows = block.shape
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
    return answers


@kernel
def fill_features(
    block: np.ndarray, used: np.ndarray, votes: np.ndarray, least: float, features: np.ndarray
) -> None:
    """Write the logarithms and then the square roots, each in the shape of the block."""
    members, classes, rows = block.shape
    means = shelf(2 * classes)
    laid = shelf(members)
    for i in range(0, rows, WIDTH):
        _lay_votes(used, votes, i, laid)
        _add_members(block, laid, least, i, means)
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
    least: float,
    edge: float,
    hedge: float,
    spare: float,
    out: np.ndarray,
) -> None:
    """The formula of `ClassPool`, which pools `block` and hedges with the mean of what was `said`
    and of so many `spare` answers that favour no class. `tables` are (members + 1, class, class
    padded to a multiple of five), transposed. Unlike BLAS, this rounds a row the same way wherever
    the row stands."""
    members, classes, rows = block.shape
    own = (4 if len(tables) else 2) * members
    last = members * classes
    coef = shelf(4 * members + classes)
    sums = shelf(classes + 4)
    means = shelf(2 * classes)
    roots = shelf(last + classes)
    work = np.empty(classes * WIDTH)
    entries = last if len(tables) else 0
    subsets = weights.shape[1]
    for d in range(3 * members * subsets, own * subsets):
        if entry(weights, d):  # the shared table counts only if someone is out
            entries = last + classes
    for d in range(4 * members + classes):
        put(coef, d, fill(0))
    laid = shelf(members)
    stop = 0
    for i in range(0, rows, WIDTH):
        if i >= stop:
            stop = lay_weights(weights, which, i, rows, coef)
            _lay_votes(used, votes, i, laid)
        answers = _add_members(said, laid, least, i, means)
        for c in range(classes):
            floor = get(means, classes + c)
            below = fill(0)
            if least < FLOOR:
                below = smaller(_log(larger(get(means, c), least) * (1 / edge)), 0)
            logs, linear, shared = get(coef, own + c) + below, fill(0), fill(0)
            for k in range(members):
                d = k * classes + c
                p = load(block, d * rows + i, rows - i)
                prefetch(block, d * rows + i + WIDTH)
                root = sqrt(p)
                logs += get(coef, k) * (_log(p + floor) - below)
                linear += get(coef, members + k) * root
                if entries:
                    put(roots, d, get(coef, 2 * members + k) * root)
                    shared += get(coef, 3 * members + k) * root
            put(sums, c, logs + linear)
            prefetch(out, i * classes + c * WIDTH)
            prefetch(out, i * classes + c * WIDTH + WIDTH // 2)
            put(roots, last + c, shared)
        add_tables(tables, roots, 0, entries, sums)
        total = exponentiate(sums, classes)
        if hedge:
            pooled = fill((1 - hedge) / total)
            plain = hedge / (answers + spare)
            total = total * 0
            for c in range(classes):
                counted = answers * get(means, c) + spare / classes
                put(sums, c, pooled * get(sums, c) + plain * counted)
                total += get(sums, c)
        normalise(sums, total, work, i, out)
