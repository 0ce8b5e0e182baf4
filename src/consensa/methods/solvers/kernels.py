"""Sums and first choices over a block. `weights` have one column, or one for each row."""

import numpy as np

from consensa._jit import helper, kernel


@helper
def _spread(weights: np.ndarray, line: np.ndarray) -> None:
    if len(weights) == 1:
        line.fill(weights[0])
    else:
        for i in range(len(line)):
            line[i] = weights[i]


@kernel
def weighted_sum(block: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`sum_k weights[k] * block[k]`, (classes, rows)."""
    members, classes, rows = block.shape
    total, weight = np.zeros((classes, rows)), np.empty(rows)
    for k in range(members):
        _spread(weights[k], weight)
        for c in range(classes):
            line, own = total[c], block[k, c]
            for i in range(rows):
                line[i] += weight[i] * (own[i] if weight[i] else 0.0)  # It may be infinite.
    return total


@kernel
def average(block: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Write the weighted sum to `out`, (rows, classes)."""
    total = weighted_sum(block, weights)
    for i in range(out.shape[0]):
        for c in range(out.shape[1]):
            out[i, c] = total[c, i]


@kernel
def top_class(block: np.ndarray) -> np.ndarray:
    """Each member's most probable class, (members, rows); the first of a tie."""
    members, classes, rows = block.shape
    chosen = np.zeros((members, rows), np.int32)
    for k in range(members):
        top, best = block[k, 0].copy(), chosen[k]
        for c in range(1, classes):
            own = block[k, c]
            for i in range(rows):
                best[i] = c if own[i] > top[i] else best[i]
                top[i] = max(top[i], own[i])
    return chosen


@kernel
def look_up(block: np.ndarray, tables: np.ndarray) -> np.ndarray:
    """Replace each member's label by its column in the member's (classes, labels) table. No answer
    stays zero."""
    members, classes, rows = block.shape
    chosen = top_class(block)
    result = np.empty_like(block)
    for k in range(members):
        given = np.zeros(rows, np.bool_)
        for c in range(classes):
            for i in range(rows):
                given[i] |= block[k, c, i] != 0
        for c in range(classes):
            for i in range(rows):
                result[k, c, i] = tables[k, c, np.uint32(chosen[k, i])] * given[i]
    return result
