"""`consensus` for numbers."""

import numpy as np

from consensa._utils.order import winsorize
from consensa.methods.base import Method
from consensa.methods.examples import Examples
from consensa.methods.numbers import regression
from consensa.methods.numbers.pool import NumberPool
from consensa.methods.solvers import latent
from consensa.methods.solvers.factor_crowd import FactorCrowd


def fit(examples: Examples, safeguards: bool) -> Method:
    if examples.crowd:
        return FactorCrowd().fit(examples)
    members = len(examples.panel.members)
    pool = NumberPool(members)
    model, majority, weights, covariance = latent.fit_factor(pool, examples, safeguards, np.asarray)
    pool.centre_ = float(np.median(model.means[majority]))
    pool.unit_ = float(np.median(model.loadings[majority]))
    pool.variance_ = float(np.median(model.variances[majority])) / pool.unit_**2
    offsets = (model.means[:, 0] - pool.centre_) / pool.unit_
    coef = np.r_[weights, np.zeros(members), -weights @ offsets]

    hessian = latent.set_beliefs(pool, weights, covariance)
    # The offset makes up for the mean of whoever is left out.
    means = np.r_[offsets, np.zeros(members), 1.0]
    hessian[-1, -1] = 0
    pool.set_hessian(hessian + np.outer(means, means))

    labelled = examples.labelled()
    if len(labelled):
        coef = _fit_scale(pool, labelled, coef)
    pool.set_range(examples, coef)
    pool.adopt(coef)
    return pool


def _fit_scale(pool: NumberPool, labelled: Examples, coef: np.ndarray) -> np.ndarray:
    prior = latent.scale_prior(pool, coef)
    # The members' noise says little about their distance from the truth, so measure that.
    for _ in range(2):
        errors = [regression.residuals(pool, batch, coef)[1] for batch in labelled.batches()]
        pool.variance_ = max(float(np.mean(winsorize(np.concatenate(errors)) ** 2)), 1e-12)
        prior[-1, -1] = 100 * pool.variance_
        coef = regression.fit(pool, labelled, coef, prior)[0]
    return coef
