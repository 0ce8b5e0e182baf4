"""Fewer rows that say the same: repeated rows as counts, and samples that respect counts."""

from dataclasses import replace

import numpy as np

from consensa.methods.classes import holdout
from consensa.methods.examples import Examples
from consensa.methods.solvers import kernels
from consensa.stats.folds import stratified_weights


def distinct(examples: Examples) -> tuple[Examples, np.ndarray]:
    """Hard labels repeat often. Returns the distinct rows of each fold, and their folds."""
    first, which = _patterns(examples)
    order = np.argsort(first)
    shares = stratified_weights(examples.target, examples.weight, holdout.CONTEST_FOLDS)
    counts = np.column_stack([np.bincount(which, share)[order] for share in shares])
    rows, folds = np.nonzero(counts > 1e-9)
    return replace(examples.take(first[order][rows]), weight=counts[rows, folds]), folds


def _patterns(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The first row with each pattern of labels and truth, and each row's pattern. Patterns are
    told apart by a random linear hash of 64 bits."""
    rng = np.random.default_rng(0)
    factors = rng.integers(1 << 63, size=len(examples.panel.members) + 1, dtype=np.uint64)
    digests = factors[0] * np.nan_to_num(examples.target + 1).astype(np.uint64)
    for rows, block, answered in examples.panel.blocks(np.float32):
        said = ((kernels.top_class(block) + 1) * answered).astype(np.uint64)
        digests[rows] += np.einsum("k,kn->n", factors[1:], said)
    patterns, first = np.unique(digests, return_index=True)
    return first, patterns.searchsorted(digests)


def sample(examples: Examples, rows: int) -> Examples:
    if rows >= len(examples):
        return examples
    return take(examples, *draw(examples.weight, rows, examples.seed))


def take(examples: Examples, chosen: np.ndarray, weight: np.ndarray) -> Examples:
    return replace(examples.take(np.flatnonzero(chosen)), weight=weight[chosen])


def draw(weight: np.ndarray, rows: int, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
    """A mask of so many rows, heavy ones first, and weights under which they stand for all.

    Duffield, Lund and Thorup's priority sampling. The lightest row drawn counts as one.
    """
    if rows >= len(weight):
        return np.ones(len(weight), bool), weight
    priority = weight / (1 - np.random.default_rng(seed).random(len(weight)))
    threshold = np.partition(priority, -rows - 1)[-rows - 1]
    return priority > threshold, np.maximum(weight, threshold) / max(threshold, 1)
