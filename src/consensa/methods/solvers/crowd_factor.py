"""The factor model for a crowd, by expectation-maximisation over its answers alone.

Members have few answers each, so their loadings, offsets and noise are shrunk towards the crowd's,
by as much as the members turn out to be alike. That is empirical Bayes for the model::

    x[k, i] = offset[k] + loading[k] * f[i] + noise,   f[i] ~ N(0, 1)

with normal priors on loadings and offsets, as in Piech et al., "Tuned models of peer assessment in
MOOCs". Values are in standard units.
"""

from typing import NamedTuple

import numpy as np

from consensa._jit import kernel
from consensa.panel.answers import Answers

# Each member is credited with this many answers at the crowd's noise level, so that a few lucky
# ones do not make it an oracle.
BORROWED = 4.0
# A member counts towards the crowd's typical values by at most this many answers, or the busiest
# few would set them.
MOST_COUNTED = 50
# The fit stops after this many passes, or once variances move by less than this share on average.
MOST_PASSES, SETTLED = 40, 3e-3
# Columns of the sums over a member's answers `x` and their rows' factors `f`. After these come the
# sums of `f` by class, and then those of `x`.
COUNT, FF, FX, XX, LINEAR = range(5)


class Members(NamedTuple):
    """`x = offset + loading f + noise`, for a factor of unit variance."""

    loadings: np.ndarray
    offsets: np.ndarray  # (members, classes)
    variances: np.ndarray
    typical: np.ndarray  # loading and noise variance, and the variances of loadings and offsets

    def factors(self, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """Each row's expected factor, (rows, classes), and its variance."""
        return _infer(*answers, self.loadings, self.offsets, 1 / self.variances)

    def sums(self, answers: Answers, weight: np.ndarray) -> np.ndarray:
        weight = weight * (answers.counts > 1)  # a lone answer cannot tell noise from signal
        return _add_up(*answers, *self.factors(answers), weight, len(self.loadings))


def fit(
    answers: Answers, weight: np.ndarray, freedom: np.ndarray, loading_spread: float
) -> tuple[Members, np.ndarray]:
    """The model and its sums. `freedom` widens the prior of a member that is unlike the rest.
    `loading_spread` is the first guess at the loadings' variance, and a tiny one stays tiny."""
    size, width = len(freedom), len(answers.values)
    rows, spare = answers.rows, np.maximum(answers.counts - 1, 0).sum()
    totals = np.array([np.bincount(rows, own, len(weight)) for own in answers.values])
    scatter = (answers.values**2).sum() - (totals**2 / np.maximum(answers.counts, 1)).sum()
    noise = min(max(scatter / max(spare * width, 1), 1e-6), 0.2)
    typical = np.array([0.9, noise, loading_spread, 0.02])
    model = Members(np.full(size, 0.9), np.zeros((size, width)), noise * freedom, typical)
    for _ in range(MOST_PASSES):
        sums = model.sums(answers, weight)
        previous, model = model, estimate(sums, model, freedom)
        if np.abs(np.log(model.variances / previous.variances)).mean() < SETTLED:
            break
    return model, sums


def estimate(sums: np.ndarray, before: Members, freedom: np.ndarray) -> Members:
    """The maximisation step: each member's ridge regression on the factor, and then the priors."""
    loading, variance, loading_spread, offset_spread = before.typical
    count, ff, fx, xx = sums[:, :LINEAR].T
    f, x = np.split(sums[:, LINEAR:], 2, axis=1)
    shrinkage = before.variances / freedom
    rows = count + shrinkage / offset_spread
    energy = ff - (f * f).sum(1) / rows + shrinkage / loading_spread
    loadings = (fx - (f * x).sum(1) / rows + loading * shrinkage / loading_spread) / energy
    offsets = (x - loadings[:, None] * f) / rows[:, None]
    fitted = (offsets * (count[:, None] * offsets + 2 * (loadings[:, None] * f - x))).sum(1)
    squares = np.maximum(xx - 2 * loadings * fx + loadings**2 * ff + fitted, 0)
    # What the member's own loading and offsets have absorbed is noise as well.
    absorbed = f.shape[1] * count / rows + 1 - shrinkage / loading_spread / energy
    values = np.maximum(count * f.shape[1] - absorbed, 0)
    variances = np.maximum((squares + BORROWED * variance) / (values + BORROWED), 1e-12)
    counted = np.minimum(count, MOST_COUNTED) * (freedom == 1) + 1e-12
    typical = np.array(
        [
            loadings,
            np.log(variances),
            (loadings - loading) ** 2 + before.variances / energy,
            (offsets**2).mean(1) + before.variances / rows,
        ]
    ) @ (counted / counted.sum())
    typical[1] = np.exp(typical[1])
    return Members(loadings, offsets, variances, typical)


@kernel
def _infer(
    starts: np.ndarray,
    who: np.ndarray,
    values: np.ndarray,
    loadings: np.ndarray,
    offsets: np.ndarray,
    precisions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    factors, posterior_variances = (
        np.zeros((len(starts) - 1, len(values))),
        np.empty(len(starts) - 1),
    )
    for i in range(len(posterior_variances)):
        precision = 1.0
        for a in range(starts[i], starts[i + 1]):
            k = who[a]
            precision += loadings[k] ** 2 * precisions[k]
            for c in range(len(values)):
                factors[i, c] += loadings[k] * precisions[k] * (values[c, a] - offsets[k, c])
        posterior_variances[i] = 1 / precision
        for c in range(len(values)):
            factors[i, c] *= posterior_variances[i]
    return factors, posterior_variances


@kernel
def _add_up(
    starts: np.ndarray,
    who: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    posterior_variances: np.ndarray,
    weight: np.ndarray,
    members: int,
) -> np.ndarray:
    width = len(values)
    sums = np.zeros((members, LINEAR + 2 * width))
    for i in range(len(posterior_variances)):
        for a in range(starts[i], starts[i + 1]):
            k, w = who[a], weight[i]
            sums[k, COUNT] += w
            for c in range(width):
                f, x = factors[i, c], values[c, a]
                sums[k, FF] += w * (f * f + posterior_variances[i])
                sums[k, FX] += w * f * x
                sums[k, XX] += w * x * x
                sums[k, LINEAR + c] += w * f
                sums[k, LINEAR + width + c] += w * x
    return sums
