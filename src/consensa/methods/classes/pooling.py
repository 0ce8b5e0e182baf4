"""The row loops of `ClassPool`. `weights` have a column for each subset of members, and
`which` names each row's, unless there is only one.
"""

from typing import Any

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa._simd.lanes import (
    WIDTH,
    fill,
    high_bits,
    mantissa,
    sqrt,
)
from consensa._simd.tiles import get, lines, load, prefetch, put, shelf, store
from consensa.methods.solvers.scores import add_tables, normalise
from consensa.methods.solvers.subsets import lay_weights

FLOOR = 1e-4  # added to a probability before its logarithm, so that no member has a veto


@helper
def _log(p: Any) -> Any:
    """`log(p + FLOOR)` on lanes, good to 1e-4. A float's bits, read as a whole number, are nearly
    its logarithm, and a polynomial in the mantissa gives the rest."""
    m = mantissa(p + FLOOR)
    rest = -89.078325 + m * (2.1280295 + m * (-1.4699446 + m * (0.44718053 + m * -0.056572054)))
    return high_bits(p + FLOOR, 0) * (0.69314718 / 2**23) + rest


@kernel
def pool_features(block: np.ndarray) -> np.ndarray:
    """(2, members, classes, rows): logarithms and square roots."""
    members, classes, rows = block.shape
    features = lines(2 * members * classes, rows).reshape(2, members, classes, rows)
    for i in range(0, block.size, WIDTH):
        n = min(block.size - i, WIDTH)
        p = load(block, i, n)
        store(features, i, n, _log(p))
        store(features, block.size + i, n, sqrt(p))
    return features


@kernel
def pool(
    block: np.ndarray, weights: np.ndarray, which: np.ndarray, tables: np.ndarray, out: np.ndarray
) -> None:
    """The formula of `ClassPool`. `tables` are (members + 1, class, class padded to a multiple of
    five), transposed. Unlike BLAS, this rounds a row the same way wherever the row stands."""
    members, classes, rows = block.shape
    own, last = (4 if len(tables) else 2) * members, members * classes
    coef, sums, roots = shelf(4 * members + classes), shelf(classes + 4), shelf(last + classes)
    work, held = np.empty(classes * WIDTH), -1
    entries = last if len(tables) else 0
    for t in weights[3 * members : own].ravel():  # the shared table counts only if someone is out
        entries = last + classes if t else entries
    coef[:] = sums[:] = 0
    for i in range(0, rows, WIDTH):
        n, held = rows - i, lay_weights(weights, which, i, held, coef)
        for c in range(classes):
            logs, linear, shared = get(coef, own + c), fill(0), fill(0)
            for k in range(members):
                d = k * classes + c
                p = load(block, d * rows + i, n)
                prefetch(block, d * rows + i + WIDTH)
                root = sqrt(p)
                logs += get(coef, k) * _log(p)
                linear += get(coef, members + k) * root
                put(roots, d, get(coef, 2 * members + k) * root)
                shared += get(coef, 3 * members + k) * root
            put(sums, c, logs + linear)
            prefetch(out, i * classes + c * WIDTH)
            prefetch(out, i * classes + c * WIDTH + WIDTH // 2)
            put(roots, last + c, shared)
        add_tables(tables, roots, 0, entries, sums)
        normalise(sums, work, i, out)
