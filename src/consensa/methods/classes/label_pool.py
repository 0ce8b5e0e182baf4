"""The evidence of hard labels, written as a pool, which can solve for subsets and learn."""

import numpy as np

from consensa.methods.classes import floor, label_fit, regression, repeats
from consensa.methods.classes.pool import ClassPool
from consensa.methods.classes.pool_loss import Part
from consensa.methods.examples import Examples
from consensa.stats import logistic

# A member that gave no label on more than this share of the rows may be abstaining. Rarer gaps are
# outages, for which the others stand in.
OFTEN = 0.01
# The logarithms that stand for a label span this much, which keeps them well above the floor.
SPAN = 4.0


def fit(examples: Examples, safeguards: bool) -> ClassPool:
    examples, folds = repeats.distinct(examples)
    members, width = len(examples.panel.members), examples.panel.width
    found = label_fit.fit(examples, folds, safeguards)
    pool = ClassPool(members, width)
    pool.only_labels_ = True
    pool.votes_ = found.model.votes
    pool.hedge_, pool.labelled_, pool.choice_ = found.hedge, found.labelled, found.choice
    pool.loadings_, pool.noise_, pool.factor_std_ = found.model.loadings, found.model.noise, 1.0
    silent = 1 - found.model.seen / found.model.totals.sum()
    abstainers = silent > OFTEN
    pool.abstainers_ = abstainers if abstainers.any() else None

    table, base = found.evidence
    if table.shape[1] == 1:
        # On the square roots, which are exactly 0 and 1, so that a tied vote stays tied.
        weights = table[:, 0, 0]
        own = np.r_[np.zeros(members), weights]
        pool.spread_ = np.ones(members)
    else:
        table = table - table.max(2, keepdims=True)
        weights = np.maximum(-table.min((1, 2)) / SPAN, 1e-9)
        logarithms = table / weights[:, None, None]
        pool.likelihoods_ = (
            (np.exp(logarithms) - floor.FLOOR).swapaxes(1, 2).astype(np.float32, "C")
        )
        pool.spread_ = found.model.spread(logarithms)
        own = np.r_[weights, np.zeros(members)]
    coef = np.r_[own, base if pool.has_offsets else []]
    pool.centre_prior(weights)
    sample = regression.contest_sample(examples)
    parts = list(regression.parts(pool, sample.pieces(sample.panel.spans())))
    rows = examples.weight.sum()
    scale = rows / sample.weight.sum()
    hessian = scale * regression.curvature(pool, parts, coef)
    pool.set_posterior(coef, hessian, found.labelled / rows)
    pool.set_hessian(pool.hessian_ + scale * _scatter(pool, parts, coef))
    return pool


def _scatter(pool: ClassPool, parts: list[Part], coef: np.ndarray) -> np.ndarray:
    """The scatter of the members' evidence within the true class, for solving subsets.

    In a linear discriminant the best weights for a subset `S` are `inv(W[S, S]) @ W[S] @ coef`,
    where `W` is this scatter (Fisher, "The use of multiple measurements in taxonomic problems"). So
    a member takes over from another only as far as the two err together. The loss's curvature
    alone makes the last member as sure as all were, since it all but vanishes where they are sure.
    Their sum is used, because the curvature does better where many rows are in doubt.
    """
    own, width = pool.owner_ >= 0, pool.width_
    moments = np.zeros((1 + len(coef), 1 + len(coef)))
    for part in parts:
        truth = part.probabilities(coef[own], coef[~own].reshape(width, -1)).T
        known = ~np.isnan(part.labels)
        truth[:, known] = part.labels[known] == np.arange(width)[:, None]
        features = np.concatenate([truth[None], part.features], dtype=np.float32)
        design = logistic.Design(features, offsets=pool.has_offsets)
        moments += design.information(np.full(truth.shape, 1 / width), part.weight)
    # A row has one true class, even where it is only known by its probabilities.
    of_truth = sum(part.weight.sum() for part in parts) * (width - 1) / width**2
    return moments[1:, 1:] - np.outer(moments[0, 1:], moments[0, 1:]) / of_truth
