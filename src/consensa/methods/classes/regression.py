"""Fit a pool of classes to labels, around the centre and within the prior that it is given."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from consensa.methods.classes.pool import ClassPool
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.solvers import logistic
from consensa.methods.solvers.logistic import Part

GUIDE_VALUES, GUIDE_ROWS = 600_000, 40_000  # the sample that starts the search and gives curvature
HELD = 1e-6  # a prior deviation that leaves no freedom
TABLE_SCALE = 0.8  # the prior deviation of an entry in a typical member's table, given many rows


def _filled(pool: ClassPool, batch: Batch, gaps: bool) -> np.ndarray:
    features = pool.features(batch.block)
    if gaps:
        return fill_gaps(features, batch.used, pool.mix_)
    return features if batch.used.all() else features * batch.used[:, None]


def fit(
    pool: ClassPool, examples: Examples, centre: np.ndarray, prior: np.ndarray, gaps: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and the rows' curvature. Also sets the pool's tables, if it has any."""
    members, width, shared = len(pool.mix_), pool.width_, pool.owner_ < 0
    own, offsets, tables = 2 * members, bool(shared.any()), bool(len(pool.tables_))
    # A table's prior is tighter for a weaker member, and where few rows could only overfit it.
    # The freedom of many tables adds up, so past seven they share it out.
    useful = prior.diagonal()[:members] > 1e-4 * prior.diagonal()[:members].max()
    skill = np.where(useful, pool.mix_**0.125 / np.mean(pool.mix_**0.25) ** 0.5, 1e-3)
    scales = TABLE_SCALE * skill * min(1, 7 / members) / (1 + 500 / examples.weight.sum())
    # The table's first column holds the offsets. Where there are tables alone, it is held at zero.
    first = np.sqrt(prior.diagonal()[shared][:1]) if offsets else [HELD] * tables
    scales = np.r_[first, scales.repeat(width * tables)]

    def parts(batches: Iterable[Batch]) -> Iterator[Part]:
        for batch in batches:
            features, count = _filled(pool, batch, gaps), len(batch.target)
            inputs = features[1, : members * tables].reshape(-1, count)
            yield Part(features.reshape(own, width, count), inputs, batch.target, batch.weight)

    sample = examples.sample(
        min(GUIDE_VALUES, GUIDE_ROWS * members * width), min(max(500, 40 * members), 4_000)
    )
    guide = list(parts(sample.pieces(sample.panel.spans())))
    scale = examples.weight.sum() / sample.weight.sum()
    belief = centre[:own], np.linalg.inv(prior[:own, :own]), scales
    found = centre[:own], np.zeros((width, len(scales)))
    found[1][:, :offsets] = centre[shared, None] if offsets else 0

    def refine(batches: Callable[[], Iterable[Batch]]) -> tuple[np.ndarray, np.ndarray]:
        return logistic.minimise(lambda: parts(batches()), guide, scale, *belief, found, 40, 1.5e-4)

    for rounds in (5, 100):  # the curvature at the start is a poor guide, so measure it again
        found = logistic.minimise(lambda: guide, guide, 1.0, *belief, found, rounds)
    if sample is not examples:
        found = refine(examples.rereader())

    coef, table = found
    if tables:
        pool.set_tables(table[:, 1:].T.reshape(members, width, width))
    curvature = np.zeros_like(prior)
    for part in guide:
        features = pool.with_tables(part.features.reshape(2, members, width, -1))
        p = logistic.widen(part.probabilities(*found).T)
        curvature += scale * logistic.curvature(features, p, part.weight, bias=offsets)
    return np.r_[
        coef, np.repeat([1.0, 0.0], members * tables), table[:, :offsets].ravel()
    ], curvature
