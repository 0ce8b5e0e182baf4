"""Weights for numbers without labels, from how closely each member follows the rest."""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median, quantiles
from consensa.methods.numbers.holdout import drifts
from consensa.methods.numbers.rows import Rows
from consensa.methods.ranks import medians
from consensa.methods.solvers import factor

# The share of the weights that the one-factor model sets; the rest are equal. Members that agree
# closely may be accurate or may share an error, and only labels can tell which.
TRUST = 0.85
MISFIT_TRUST = 0.6  # where a test rejects one factor, or there are too few members for the test
DRIFT_TRUST = 0.15  # where members stay apart for long stretches, as one that knows more would
HALF_TRUST_ROWS = 20
EQUAL_UP_TO = 30.0  # times the median member's variance; past it, even the equal share falls

FAR = 3.0  # median deviations from a row's median
# Where far answers make the mean's squared distance from the median this many times as large, the
# clip beside it is used. With normal errors the figure is 1.1 to 1.4.
CLIPS = (7.0, 1.0), (3.0, 4.0)


class Agreement(NamedTuple):
    weights: np.ndarray
    clip: float
    trust: float
    # The factor model, in the units of its median member.
    loadings: np.ndarray
    noise: np.ndarray
    factor_std: float


def clip_for(rows: Rows) -> float:
    """How tightly to clip answers, judged without labels."""
    deviations = rows.deviations
    sizes = np.abs(deviations)
    # A member that is always as far from the rest is not erratic. The rest may be copies.
    usual = np.nan_to_num(quantiles(np.where(sizes > 0, sizes, np.nan), 0.5))
    reach = FAR * np.maximum(medians(sizes[:, None], rows.used), usual[:, None])
    whole = np.square(deviations.sum(0)).sum()
    near = np.square(deviations.clip(-reach, reach).sum(0)).sum()
    rounding = 1e-20 * np.square(deviations).sum()
    return next((clip for times, clip in CLIPS if whole > times * near + rounding), np.inf)


def fit(rows: Rows, safeguards: bool) -> Agreement:
    """Without `safeguards`, the weights are the factor model's alone."""
    clip = np.inf
    if safeguards:
        clip = clip_for(rows)
        rows = rows.with_bounded_leverage()
    model = _fit_factor(rows, safeguards)
    closeness = model.loadings / np.sqrt(model.loadings**2 + model.variances)
    factor_std = median(model.loadings[closeness >= 0.5 * closeness.max()])
    loadings = model.loadings / factor_std

    # Signal over noise, so that a member gains nothing by answering low.
    by_factor = np.maximum(loadings, 0) * model.precisions
    by_factor = np.maximum(by_factor, 1e-9 * by_factor.max())
    # A member that hardly moves with the rest, such as a stuck one, is no use however steady it is.
    follows = np.clip(2 * loadings, 1e-6, 1) ** 2
    strays = model.variances + (model.loadings - factor_std) ** 2
    equal = follows * np.minimum(EQUAL_UP_TO * median(strays) / strays, 1) ** 2
    equal /= np.bincount(model.groups)[model.groups]  # copies count once
    trust = _trust(rows, model) if safeguards else 1.0
    weights = trust * by_factor / by_factor.sum() + (1 - trust) * equal / equal.sum()
    return Agreement(weights, clip, trust, loadings, np.sqrt(model.variances), factor_std)


def _fit_factor(rows: Rows, safeguards: bool) -> factor.Factor:
    weight = rows.weight / rows.scale**2
    weight *= rows.weight.sum() / weight.sum()
    model = factor.fit(lambda: [(rows.block, rows.used, weight)], safeguards, bool(rows.used.all()))
    if (model.loadings > 0).any():
        return model
    ones = np.ones(len(rows.block))  # nothing varies, so nobody is better
    return model._replace(loadings=ones, variances=ones)


def _trust(rows: Rows, model: factor.Factor) -> float:
    count = rows.used.sum() / len(rows.used)  # of the average member's answers
    trust = TRUST if model.holds else MISFIT_TRUST
    if drifts(rows.deviations):
        trust = DRIFT_TRUST
    return float(trust * count / (count + HALF_TRUST_ROWS))
