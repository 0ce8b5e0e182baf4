"""Fit a pool's coefficients to labels, around the centre and within the prior that it is given."""

from collections.abc import Iterator

import numpy as np

from consensa.methods import logistic
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.logistic import Part
from consensa.methods.pool import Pool

GUIDE_VALUES = 600_000  # the sample on which the search starts and curvature is measured
CONFUSION_SCALE = 1.4  # the prior deviation of an entry of the class-by-class table
HUBER = 3.0  # residuals count in full up to this many deviations


def _filled(pool: Pool, batch: Batch, gaps: bool) -> np.ndarray:
    features = pool._features(batch.block, batch.used)
    if gaps:
        return fill_gaps(features, batch.used, pool.mix_)
    return features * batch.used[:, None]


def residuals(pool: Pool, batch: Batch, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features of numbers, (coefficients, rows), and the errors in standard units."""
    features = _filled(pool, batch, gaps=True).reshape(-1, len(batch.target))
    features = np.vstack([features, np.ones(len(batch.target))])
    return features, (batch.target - pool.centre_) / pool.unit_ - coef @ features


def fit_numbers(
    pool: Pool, examples: Examples, centre: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and their curvature, by ridge regression with Huber's loss."""
    precision, coef = np.linalg.inv(prior), centre
    for robust in (False, True, True, True):
        gram, pull = np.zeros_like(prior), np.zeros_like(centre)
        for batch in examples.batches():
            features, residual = residuals(pool, batch, coef)
            # The first pass must get past a shared offset, so it caps only what is absurd.
            cap = (HUBER if robust else 30 * HUBER) * np.sqrt(pool.variance_)
            weighted = features * (batch.weight * cap / np.maximum(np.abs(residual), cap))
            gram += weighted @ features.T
            pull += weighted @ residual
        curvature = gram / pool.variance_ + precision
        slope = pull / pool.variance_ - precision @ (coef - centre)
        coef = coef + np.linalg.solve(curvature, slope)
    return coef, curvature


def fit_classes(
    pool: Pool,
    examples: Examples,
    centre: np.ndarray,
    prior: np.ndarray,
    *,
    confusion: bool,
    gaps: bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and their curvature; sets the pool's class-by-class table if asked to."""
    own, width, terms = 2 * len(pool.mix_), pool.width_, len(pool.confusion_) > 0
    offset_scale = np.sqrt(prior[-1, -1])

    def parts(rows: Examples) -> Iterator[Part]:
        for batch in rows.batches(np.float32):
            features = _filled(pool, batch, gaps)
            inputs = np.full((1 * terms, len(batch.target)), offset_scale, np.float32)
            if terms and confusion:
                inputs = np.vstack([inputs, CONFUSION_SCALE * pool._mixed(features, batch.used)])
            labels = batch.target.astype(np.intp)
            yield Part(features.reshape(own, width, -1), inputs, labels, batch.weight)

    sample = examples.sample(GUIDE_VALUES)
    guide, scale = list(parts(sample)), examples.weight.sum() / sample.weight.sum()
    belief = centre[:own], np.linalg.inv(prior[:own, :own])
    found = centre[:own], np.zeros((width, len(guide[0].inputs)))
    found[1][:, :1] = centre[own + 1 :, None] / offset_scale if terms else 0
    for rounds in (5, 100):  # the curvature at the start is a poor guide, so measure it again
        found = logistic.minimise(lambda: guide, guide, 1.0, *belief, found, rounds)
    if sample is not examples:
        found = logistic.minimise(lambda: parts(examples), guide, scale, *belief, found, 40)

    coef, table = found
    curvature = np.linalg.inv(prior)
    if terms and confusion:
        pool.confusion_ = table[:, 1:] * CONFUSION_SCALE
    for part in guide:
        features, p = part.features, logistic.widen(part.probabilities(*found).T)
        if terms:
            term = (table[:, 1:] @ part.inputs[1:]).astype(np.float32)
            features = np.concatenate([features, term[None]])
        curvature += scale * logistic.curvature(features, p, part.weight, bias=terms)
    if terms:
        coef = np.r_[coef, 1.0, table[:, 0] * offset_scale]
    return coef, curvature
