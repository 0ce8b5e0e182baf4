"""Weights for probabilities without labels, from one factor behind their centred logarithms."""

from collections.abc import Iterator

import numpy as np

from consensa.methods.classes import hedging
from consensa.methods.classes.pool import ClassPool
from consensa.methods.examples import Examples
from consensa.methods.solvers import factor


def fit(pool: ClassPool, examples: Examples, safeguards: bool) -> np.ndarray:
    """The members' weights, in the units of the median member. Sets the pool's Hessian, its spreads
    and votes, and what it says of the model."""
    complete = examples.coverage == 1
    members = len(pool.mix_)
    rows = examples if complete else examples.sample(1e6 / max(examples.coverage, 0.1))

    def source() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for batch in rows.batches(np.float32):
            logarithms = pool.features(batch.block, batch.used)[0]
            logarithms -= logarithms.mean(1, keepdims=True)
            yield logarithms, batch.used, batch.weight

    model = factor.fit(source, safeguards, complete)
    if not model.loadings.any():  # nothing varies, so nobody is better
        model = model._replace(loadings=np.ones(members), variances=np.ones(members))
    pool.spread_ = np.sqrt(model.loadings**2 + model.variances)
    closeness = model.loadings / pool.spread_
    majority = closeness >= 0.5 * closeness.max()
    pool.votes_ = hedging.votes(majority)
    pool.factor_std_ = float(np.median(model.loadings[majority]))
    pool.loadings_ = loadings = model.loadings / pool.factor_std_
    pool.noise_ = np.sqrt(model.variances)
    # Inflating the factor makes every subset keep its scale, as a fit on that subset would.
    noise = model.noise / pool.factor_std_**2
    inflation = 1e3 * max(float(np.median(noise.diagonal()[majority])), 1e-6)
    covariance = inflation * np.outer(loadings, loadings) + noise
    hessian = np.eye(len(pool.owner_))
    hessian[: 2 * members, : 2 * members] = np.kron(np.eye(2), covariance)
    pool.set_hessian(hessian)
    return model.precisions / (model.precisions @ loadings)
