"""From a model of what the members share to a pool: the part of `consensus` that is common to
numbers and classes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from consensa.methods.examples import Examples
from consensa.methods.solvers import factor
from consensa.methods.solvers.pool import Pool


class Shared(NamedTuple):
    """A one-factor model in the units of its median member."""

    model: factor.Factor
    majority: np.ndarray  # the members that follow the factor closely
    weights: np.ndarray
    covariance: np.ndarray


def fit_factor(
    pool: Pool, examples: Examples, safeguards: bool, read: Callable[[np.ndarray], np.ndarray]
) -> Shared:
    """Also sets the pool's spreads and what it says of the model. `read` transforms each block."""
    complete = examples.coverage == 1
    members = len(pool.mix_)
    rows = examples if complete else examples.sample(1e6 / max(examples.coverage, 0.1))

    def source() -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for batch in rows.batches(np.float32):
            yield read(batch.block), batch.used, batch.weight

    model = factor.fit(source, safeguards, complete)
    if not model.loadings.any():  # nothing varies, so nobody is better
        model = model._replace(loadings=np.ones(members), variances=np.ones(members))
    pool.spread_ = np.sqrt(model.loadings**2 + model.variances)
    closeness = model.loadings / pool.spread_
    majority = closeness >= 0.5 * closeness.max()
    pool.factor_std_ = float(np.median(model.loadings[majority]))
    pool.loadings_ = loadings = model.loadings / pool.factor_std_
    pool.noise_ = np.sqrt(model.variances)
    # Inflating the factor makes every subset keep its scale, as a fit on that subset would.
    noise = model.noise / pool.factor_std_**2
    inflation = 1e3 * max(float(np.median(noise.diagonal()[majority])), 1e-6)
    covariance = inflation * np.outer(loadings, loadings) + noise
    return Shared(model, majority, model.precisions / (model.precisions @ loadings), covariance)


def set_beliefs(pool: Pool, weights: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Set the pool's prior around these weights. Returns the Hessian that the covariance gives."""
    members = len(weights)
    typical = np.abs(weights) / np.abs(weights).sum()
    pool.mix_ = typical + 1e-9
    pool.set_prior(typical, 1 / pool.oversize())
    pool.uncertainty_ = pool.prior_
    hessian = np.eye(len(pool.owner_))
    hessian[: 2 * members, : 2 * members] = np.kron(np.eye(2), covariance)
    return hessian


def scale_prior(pool: Pool, coef: np.ndarray) -> np.ndarray:
    """A prior that lets labels set the scale, sign and offset, but not the members' proportions."""
    own = pool.owner_ >= 0
    prior = pool.prior_ * np.where(np.outer(~own, ~own), 10, 1e-7)
    return prior + 4 * np.outer(coef * own, coef * own)
