"""The row loops of `ClassPool`, in float32. Unlike BLAS, they round a row the same way wherever
the row stands in a batch."""

import numpy as np

from consensa._jit import helper, kernel
from consensa._jit.maths import ONE, ZERO, larger, log, smaller
from consensa.methods.classes.floor import FLOOR, SHARE
from consensa.methods.solvers.scores import exponentiate, normalise
from consensa.methods.solvers.subsets import lay_weights

# So many rows are pooled at a time, which keeps their scores in the cache. Two classes fit more.
CHUNK_ROWS, TWO_CLASS_ROWS = 448, 960


@helper
def _floor(mean: float, least: float) -> float:
    """As `floor.under` gives it."""
    return larger(smaller(np.float32(SHARE) * mean, np.float32(FLOOR)), np.float32(least))


@kernel
def _plain_mean(
    block: np.ndarray, used: np.ndarray, votes: np.ndarray, first: int, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """For so many rows from `first` on: each class's mean by `votes`, (classes, rows), and the
    votes of the members that answered."""
    members, classes, _ = block.shape
    mean = np.zeros((classes, rows), np.float32)
    weight = np.empty(rows, np.float32)
    for k in range(members):
        vote, on = np.float32(votes[k]), used[k, first:]
        for i in range(rows):
            weight[i] = vote if on[i] else ZERO
        for c in range(classes):
            p = block[k, c, first:]
            for i in range(rows):
                mean[c, i] += weight[i] * np.float32(p[i])
    answers = np.empty(rows, np.float32)
    answers[:] = 1e-9  # Everyone may abstain.
    for c in range(classes):
        for i in range(rows):
            answers[i] += mean[c, i]
    for c in range(classes):
        for i in range(rows):
            mean[c, i] /= answers[i]
    return mean, answers


@kernel
def fill_features(
    block: np.ndarray, used: np.ndarray, votes: np.ndarray, least: float, features: np.ndarray
) -> None:
    """Write `log(p + floor)` and then `sqrt(p)`, each in the shape of the block."""
    members, classes, rows = block.shape
    mean, _ = _plain_mean(block, used, votes, np.intp(0), rows)
    for k in range(members):
        for c in range(classes):
            for i in range(rows):
                features[0, k, c, i] = log(np.float32(block[k, c, i]) + _floor(mean[c, i], least))
            for i in range(rows):
                features[1, k, c, i] = np.sqrt(np.float32(block[k, c, i]))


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
    out: np.ndarray,
) -> None:
    """The formula of `ClassPool`, which pools `block` and hedges with the mean of what was `said`.

    See `lay_weights` for `weights` and `which`. `tables` are (members + 1, class given, class
    scored), or empty. `constants` are the least floor, the edge, the hedge, and the answers that
    favour no class in the plain rule.
    """
    least, edge, hedge, spare = constants
    members, classes, length = block.shape
    chunk = TWO_CLASS_ROWS if classes == 2 else CHUNK_ROWS
    # Lines past the last of `weights` stay zero, as the offsets do where there are none.
    coef = np.zeros((4 * members + classes, min(chunk, length)), np.float32)
    for first in range(0, length, chunk):
        rows = min(chunk, length - first)
        lay_weights(weights, which, first, rows, coef)
        mean, answers = _plain_mean(said, used, votes, first, rows)
        odds = exponentiate(_scores(block, first, mean, coef, tables, least, edge))
        if hedge:
            _hedge(odds, mean, answers, hedge, spare)
        normalise(odds, out[first:])


@helper
def _scores(
    block: np.ndarray,
    first: int,
    mean: np.ndarray,
    coef: np.ndarray,
    tables: np.ndarray,
    least: float,
    edge: float,
) -> np.ndarray:
    """What goes into the softmax, (classes, rows), for the rows of `mean`."""
    members = len(block)
    classes, rows = mean.shape
    u, v, s, t = coef, coef[members:], coef[2 * members :], coef[3 * members :]
    b = coef[(4 if len(tables) else 2) * members :]
    scores = np.empty((classes, rows), np.float32)
    floor = np.empty((classes, rows), np.float32)
    below = np.zeros((classes, rows), np.float32)  # how far the mean's logarithm is under the edge
    for c in range(classes):
        for i in range(rows if least < FLOOR else 0):
            share = larger(mean[c, i], np.float32(least)) * np.float32(1 / edge)
            below[c, i] = smaller(log(share), ZERO)
        for i in range(rows):
            floor[c, i] = _floor(mean[c, i], least)
            scores[c, i] = b[c, i] + below[c, i]
    own = np.empty((classes, rows), np.float32)  # What a member's table multiplies.
    shared = np.zeros((classes, rows), np.float32)  # And what the sum of the tables does.
    for k in range(members):
        for c in range(classes):
            line = block[k, c, first:]
            for i in range(rows):
                p = np.float32(line[i])
                root = np.sqrt(p)
                scores[c, i] += u[k, i] * (log(p + floor[c, i]) - below[c, i]) + v[k, i] * root
                own[c, i] = s[k, i] * root
                shared[c, i] += t[k, i] * root
        if len(tables):
            _add_product(tables[k], own, scores)
    if len(tables):
        _add_product(tables[members], shared, scores)
    return scores


@helper
def _add_product(table: np.ndarray, x: np.ndarray, scores: np.ndarray) -> None:
    """`scores += table.T @ x`. Five terms share each load and store of the scores."""
    classes, rows = x.shape
    grouped = classes - classes % 5
    for d in range(0, grouped, 5):
        for c in range(classes):
            w0, w1, w2 = table[d, c], table[d + 1, c], table[d + 2, c]
            w3, w4 = table[d + 3, c], table[d + 4, c]
            for i in range(rows):
                some = w0 * x[d, i] + w1 * x[d + 1, i] + w2 * x[d + 2, i]
                scores[c, i] += some + w3 * x[d + 3, i] + w4 * x[d + 4, i]
    for d in range(grouped, classes):
        for c in range(classes):
            w = table[d, c]
            for i in range(rows):
                scores[c, i] += w * x[d, i]


@helper
def _hedge(
    odds: np.ndarray, mean: np.ndarray, answers: np.ndarray, hedge: float, spare: float
) -> None:
    """Replace the odds by probabilities, of which the share `hedge` is the plain rule's."""
    classes, rows = odds.shape
    share, extra, each = np.float32(hedge), np.float32(spare), np.float32(spare / classes)
    total = np.zeros(rows, np.float32)
    for c in range(classes):
        for i in range(rows):
            total[i] += odds[c, i]
    for c in range(classes):
        for i in range(rows):
            plain = (answers[i] * mean[c, i] + each) / (answers[i] + extra)
            odds[c, i] = (ONE - share) * odds[c, i] / total[i] + share * plain
