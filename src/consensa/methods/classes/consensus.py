"""`consensus` for classes."""

import numpy as np

from consensa.methods.base import Method
from consensa.methods.classes import latent_class, pooling, regression
from consensa.methods.classes.label_crowd import LabelCrowd
from consensa.methods.classes.pool import ClassPool
from consensa.methods.examples import Examples
from consensa.methods.solvers import latent
from consensa.methods.solvers.factor_crowd import FactorCrowd

LOG_RANGE = -np.log(pooling.FLOOR)  # between the logarithms of a hard label's one and zeros


def fit(examples: Examples, safeguards: bool) -> Method:
    hard = examples.panel.only_labels
    if examples.crowd:
        return (LabelCrowd(safeguards) if hard else FactorCrowd()).fit(examples)
    members = len(examples.panel.members)
    pool = ClassPool(members, examples.panel.width)
    if hard:
        coef, covariance = _fit_labels(pool, examples, safeguards)
    else:
        shared = latent.fit_factor(pool, examples, safeguards, _centred_logarithms)
        coef = np.r_[shared.weights, np.zeros(len(pool.owner_) - members)]
        covariance = shared.covariance
    pool.set_hessian(latent.set_beliefs(pool, coef[:members], covariance))
    labelled = examples.labelled()
    if len(labelled):
        prior = latent.scale_prior(pool, coef)
        coef = regression.fit(pool, labelled, coef, prior, gaps=not hard)[0]
    pool.adopt(coef)
    return pool


def _centred_logarithms(block: np.ndarray) -> np.ndarray:
    logarithms = pooling.pool_features(block)[0]
    logarithms -= logarithms.mean(1, keepdims=True)
    return logarithms


def _fit_labels(
    pool: ClassPool, examples: Examples, safeguards: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the members' covariance."""
    members, width = len(pool.mix_), pool.width_
    tables = pool.owner_[-1] < 0 and members * width**2 <= latent_class.MOST_ENTRIES
    model = latent_class.fit(examples, tables, members * safeguards)
    pool.loadings_ = (model.accuracy - 1 / width) / (1 - 1 / width)
    pool.noise_, pool.factor_std_ = 1 - model.accuracy, 1.0
    coef = np.zeros(len(pool.owner_))
    if model.tables is None:
        coef[:members] = model.votes * model.strength() / LOG_RANGE
        pool.spread_ = np.ones(members)
    else:
        pool.likelihoods_ = (model.tables / model.tables.sum(1, keepdims=True)).astype(np.float32)
        logs = np.log(model.tables)
        logs -= logs.mean(1, keepdims=True)
        said = model.prior @ model.tables
        logs -= np.einsum("kcl,kl->kc", logs, said)[..., None]
        coef[:members] = model.votes * model.reliance()
        pool.spread_ = np.sqrt(np.einsum("kcl,kl->k", logs**2, said)) + 1e-6
    if pool.owner_[-1] < 0:
        coef[-width:] = np.log(model.prior)
    values, vectors = np.linalg.eigh(model.likeness if safeguards else np.eye(members))
    likeness = (vectors * np.maximum(values, 0.05)) @ vectors.T
    return coef, likeness * np.outer(pool.spread_, pool.spread_)
