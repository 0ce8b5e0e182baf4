"""Weights for numbers without labels, from how closely each member follows the rest.

Under the one-factor model of `solvers.factor`, a member's weight is its squared loading over its
noise variance. But members that agree closely may be accurate or may share an error, and only
labels can tell which. So those weights are shrunk towards equal ones (Diebold and Pauly, "The use
of prior information in forecast combination")::

    weights = trust * by_factor + (1 - trust) * equal
"""

from typing import NamedTuple

import numpy as np

from consensa._utils.order import median, quantiles
from consensa.methods.numbers.holdout import drifts
from consensa.methods.numbers.rows import FittingRows
from consensa.methods.ranks import medians
from consensa.methods.solvers import factor

# Less trust loses where errors are independent, and more where a majority shares one.
TRUST = 0.8
# Members that stay apart for long stretches may know more, which the model would take for noise.
DRIFT_TRUST = 0.15
# With this many answers from each member the trust is halved, since variances are then unsure.
HALF_TRUST_ROWS = 20
# Past this many times the median member's variance even a member's equal share falls, or one wild
# member would still ruin the blend.
EQUAL_UP_TO = 30.0

# An answer is far at this many median deviations from its row's median, where normal errors are
# rare.
FAR = 3.0
# Where far answers multiply the mean's squared distance from the median by the first figure, the
# second is the clip. With normal errors the factor is 1.1 to 1.4.
CLIP_BY_INFLATION = (7.0, 1.0), (3.0, 4.0)


class Agreement(NamedTuple):
    weights: np.ndarray
    clip: float
    trust: float
    # The factor model, in the units of its median member.
    loadings: np.ndarray
    noise: np.ndarray
    factor_std: float


def clip_for(rows: FittingRows) -> float:
    """How tightly to clip answers, judged without labels."""
    deviations = rows.deviations
    sizes = np.abs(deviations)
    # A member that is always as far from the rest is not erratic. The rest may be copies.
    usual = np.nan_to_num(quantiles(np.where(sizes > 0, sizes, np.nan), 0.5))
    reach = FAR * np.maximum(medians(sizes[:, None], rows.used), usual[:, None])
    whole = np.square(deviations.sum(0)).sum()
    near = np.square(deviations.clip(-reach, reach).sum(0)).sum()
    rounding = 1e-20 * np.square(deviations).sum()
    clips = (clip for times, clip in CLIP_BY_INFLATION if whole > times * near + rounding)
    return next(clips, np.inf)


def fit(rows: FittingRows, safeguards: bool) -> Agreement:
    """Without `safeguards`, the weights are the factor model's alone, whatever a row's size."""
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
    equal /= np.bincount(model.groups)[model.groups]  # Copies count once.
    trust = _trust(rows) if safeguards else 1.0
    weights = trust * by_factor / by_factor.sum() + (1 - trust) * equal / equal.sum()
    return Agreement(weights, clip, trust, loadings, np.sqrt(model.variances), factor_std)


def _fit_factor(rows: FittingRows, safeguards: bool) -> factor.Factor:
    weight = rows.weight / rows.scale**2 if safeguards else rows.weight
    weight = weight * rows.weight.sum() / weight.sum()
    model = factor.fit(lambda: [(rows.block, rows.used, weight)], safeguards, bool(rows.used.all()))
    if (model.loadings > 0).any():
        return model
    ones = np.ones(len(rows.block))  # Nothing varies, so nobody is better.
    return model._replace(loadings=ones, variances=ones)


def _trust(rows: FittingRows) -> float:
    count = rows.used.sum() / len(rows.used)  # of the average member's answers
    trust = DRIFT_TRUST if drifts(rows.deviations) else TRUST
    return float(trust * count / (count + HALF_TRUST_ROWS))
