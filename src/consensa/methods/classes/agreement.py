"""Weights for probabilities without labels, from one factor behind their centred logarithms.

Each row and class is one observation of the model of `solvers.factor`::

    log p_kc - mean_c(log p_kc) = mean_kc + loading_k * factor_c + noise_kc

A member's weight is in proportion to `loading / noise variance`, which gives the factor scores of
Bartlett, "The statistical conception of mental factors".
"""

from collections.abc import Iterator

import numpy as np

from consensa.methods.classes import hedging
from consensa.methods.classes.pool import ClassPool
from consensa.methods.examples import Examples
from consensa.methods.solvers import factor

# A member is of the majority if its correlation with the factor is at least this share of the
# highest. The others have no say in the scale, nor in the hedge.
MAJORITY = 0.5
# The factor's variance counts this many times the noise's in the Hessian. Every subset of the
# members then keeps the factor's scale, as a fit on that subset would.
INFLATION = 1e3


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
    if not model.loadings.any():  # Nothing varies, so nobody is better.
        model = model._replace(loadings=np.ones(members), variances=np.ones(members))
    pool.spread_ = np.sqrt(model.loadings**2 + model.variances)
    closeness = model.loadings / pool.spread_
    majority = closeness >= MAJORITY * closeness.max()
    pool.votes_ = hedging.votes(majority)
    pool.factor_std_ = float(np.median(model.loadings[majority]))
    pool.loadings_ = loadings = model.loadings / pool.factor_std_
    pool.noise_ = np.sqrt(model.variances)
    noise = model.noise / pool.factor_std_**2
    inflation = INFLATION * max(float(np.median(noise.diagonal()[majority])), 1e-6)
    covariance = inflation * np.outer(loadings, loadings) + noise
    hessian = np.eye(len(pool.owner_))
    hessian[: 2 * members, : 2 * members] = np.kron(np.eye(2), covariance)
    pool.set_hessian(hessian)
    return model.precisions / (model.precisions @ loadings)
