"""The row loops of `ClassPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import WIDTH, fill, high_bits, larger, mantissa, smaller, sqrt
from consensa._simd.tiles import entry, get, lines, load, prefetch, put, shelf, store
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
def _add_members(
    block: np.ndarray, used: np.ndarray, votes: np.ndarray, i: int, totals: np.ndarray
) -> Any:
    """Shelve each class's sum over the members in use on a tile, and return their votes."""
    members, classes, rows = block.shape
    answers = fill(0)
    for c in range(classes):
        total = fill(0)
        for k in range(members):
            vote = entry(votes, k) * load(used, k * rows + i, rows - i)
            total += vote * load(block, (k * classes + c) * rows + i, rows - i)
        put(totals, c, total)
        answers += total
    return answers


@helper
def _floor(total: Any, answers: Any, least: float) -> Any:
    """`floor.under` on lanes."""
    return larger(smaller(SHARE * total / (answers + 1e-9), FLOOR), least)


@kernel
def pool_features(
    block: np.ndarray, used: np.ndarray, votes: np.ndarray, least: float
) -> np.ndarray:
    """(2, members, classes, rows): logarithms and square roots."""
    members, classes, rows = block.shape
    features = lines(2 * members * classes, rows).reshape(2, members, classes, rows)
    totals = shelf(classes)
    for i in range(0, rows, WIDTH):
        answers = _add_members(block, used, votes, i, totals)
        for c in range(classes):
            floor = _floor(get(totals, c), answers, least)
            for k in range(members):
                at = (k * classes + c) * rows + i
                p = load(block, at, rows - i)
                store(features, at, rows - i, _log(p + floor))
                store(features, block.size + at, rows - i, sqrt(p))
    return features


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
    totals = shelf(classes)
    roots = shelf(last + classes)
    work = np.empty(classes * WIDTH)
    held = -1
    entries = last if len(tables) else 0
    for t in weights[3 * members : own].ravel():  # the shared table counts only if someone is out
        entries = last + classes if t else entries
    coef[:] = sums[:] = totals[:] = 0
    for i in range(0, rows, WIDTH):
        n = rows - i
        held = lay_weights(weights, which, i, held, coef)
        answers = _add_members(said, used, votes, i, totals) if hedge or least < FLOOR else fill(1)
        lacking = fill(1)
        for k in range(members):
            lacking -= get(coef, k)
        for c in range(classes):
            floor = _floor(get(totals, c), answers, least)
            logs, linear, shared = get(coef, own + c), fill(0), fill(0)
            for k in range(members):
                d = k * classes + c
                p = load(block, d * rows + i, n)
                prefetch(block, d * rows + i + WIDTH)
                root = sqrt(p)
                logs += get(coef, k) * _log(p + floor)
                linear += get(coef, members + k) * root
                put(roots, d, get(coef, 2 * members + k) * root)
                shared += get(coef, 3 * members + k) * root
            if least < FLOOR:
                mean = larger(get(totals, c) / (answers + 1e-9), least)
                logs += lacking * smaller(_log(mean * (1 / edge)), 0)
            put(sums, c, logs + linear)
            prefetch(out, i * classes + c * WIDTH)
            prefetch(out, i * classes + c * WIDTH + WIDTH // 2)
            put(roots, last + c, shared)
        add_tables(tables, roots, 0, entries, sums)
        total = exponentiate(sums, classes)
        if hedge:
            pooled = fill((1 - hedge) / total)
            plain = hedge / (answers + (spare + 1e-9))
            total = total * 0
            for c in range(classes):
                put(sums, c, pooled * get(sums, c) + plain * (get(totals, c) + spare / classes))
                total += get(sums, c)
        normalise(sums, total, work, i, out)
