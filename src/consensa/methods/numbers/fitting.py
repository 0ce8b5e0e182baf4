"""Fit a pool of numbers, with labels on all of its rows, some or none."""

import numpy as np

from consensa.methods.choice import Choice
from consensa.methods.examples import Examples
from consensa.methods.numbers import agreement, labelled, units
from consensa.methods.numbers.bounds import Bounds
from consensa.methods.numbers.pool import NumberPool, prior
from consensa.methods.numbers.rows import (
    FittingRows,
    find_frame,
    find_sizes,
    root_mean_square,
    sample,
)
from consensa.methods.ranks import clipped

# Where members never disagree, errors are taken to be a tenth of the answers' spread until labels
# say more. A variance of zero would stop all learning.
UNKNOWN_VARIANCE = 0.01


def fit(examples: Examples, by_skill: bool, safeguards: bool = True) -> NumberPool:
    """Labels set the members' weights if `by_skill`, and otherwise only a slope and an offset."""
    loss = examples.loss
    loss.check(examples.target)
    members = len(examples.panel.members)
    with_labels = examples.labelled()
    # Agreement leads where labels are not to set the weights, or most rows have none.
    by_agreement = not by_skill or 2 * len(with_labels) < len(examples)
    basis = sample(examples if by_agreement else with_labels)
    known = sample(with_labels) if by_agreement and len(with_labels) else basis

    pool = NumberPool(members)
    pool.loss_ = loss
    pool.bounds_ = Bounds().after(examples.target)
    pool.spread_ = np.ones(members)
    pool.units_ = units.find(known if len(with_labels) >= units.LEAST_ROWS else basis, loss)
    pool.sizes_ = find_sizes(basis, pool.units_, loss)
    rows = FittingRows.of(basis, pool.units_, loss, pool.sizes_)
    pool.frame_ = find_frame(rows, pool.sizes_)
    if by_agreement:
        _adopt_agreement(pool, agreement.fit(rows, safeguards))
    if len(with_labels):
        rows = rows if known is basis else FittingRows.of(known, pool.units_, loss, pool.sizes_)
        rows = rows.take(rows.plausible())
        errors = labelled.fit(pool, rows, by_skill, by_agreement)
    else:
        errors = rows.deviations[rows.used]
    _set_beliefs(pool, rows.with_bounded_leverage(), errors / pool.frame_.unit)
    pool.uncertainty_ = pool.inverse_ if by_skill else pool.prior_
    return pool


def _adopt_agreement(pool: NumberPool, found: agreement.Agreement) -> None:
    scales = 1.0 if pool.units_ is None else pool.units_.scales
    pool.loadings_ = found.loadings / scales
    pool.noise_ = found.noise / np.abs(scales)
    pool.factor_std_ = found.factor_std
    pool.clip_ = found.clip
    pool.mix_ = found.weights
    pool.pro_rata_ = True
    pool.adopt(np.r_[found.weights, np.zeros(len(found.weights) + 1)])
    blend = f"weights that are {found.trust:.0%} by agreement and otherwise equal"
    pool.choice_ = Choice(pool.describe(blend), "mean")


def _set_beliefs(pool: NumberPool, rows: FittingRows, errors: np.ndarray) -> None:
    """What learning starts from. The errors are in standard units, each at its row's size."""
    pool.variance_ = max(root_mean_square(errors) ** 2 or UNKNOWN_VARIANCE, 1e-12)
    pool.step_size_ = pool.loss_.step_size(errors) or np.sqrt(pool.variance_)
    pool.prior_ = prior(pool.mix_, pool.variance_)
    block = clipped(rows.block, rows.used, pool.clip_)
    features = pool.frame_.features(block, rows.used, pool.mix_)[0]
    features *= np.sqrt(rows.weight) / rows.scale
    pool.set_hessian(features @ features.T / pool.variance_ + np.linalg.inv(pool.prior_))
