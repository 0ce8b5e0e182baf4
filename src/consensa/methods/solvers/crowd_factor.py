"""The factor model for a crowd, by expectation-maximisation over its answers alone.

Members have few answers each, so their loadings, offsets and noise are shrunk towards the crowd's,
by as much as the members turn out to be alike. Values are in standard units.
"""

from typing import NamedTuple

import numpy as np

from consensa._jit import kernel
from consensa.panel.answers import Answers

BORROWED = 4.0  # answers at the crowd's noise level, added to each member's own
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
    for _ in range(40):
        sums = model.sums(answers, weight)
        previous, model = model, estimate(sums, model, freedom)
        if np.abs(np.log(model.variances / previous.variances)).mean() < 3e-3:
            break
    return model, sums


def estimate(sums: np.ndarray, before: Members, freedom: np.ndarray) -> Members:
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
    say = np.minimum(count, 50) * (freedom == 1) + 1e-12
    typical = np.array(
        [
            loadings,
            np.log(variances),
            (loadings - loading) ** 2 + before.variances / energy,
            (offsets**2).mean(1) + before.variances / rows,
        ]
    ) @ (say / say.sum())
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
    factors, doubts = np.zeros((len(starts) - 1, len(values))), np.empty(len(starts) - 1)
    for i in range(len(doubts)):
        sureness = 1.0
        for a in range(starts[i], starts[i + 1]):
            k = who[a]
            sureness += loadings[k] ** 2 * precisions[k]
            for c in range(len(values)):
                factors[i, c] += loadings[k] * precisions[k] * (values[c, a] - offsets[k, c])
        doubts[i] = 1 / sureness
        for c in range(len(values)):
            factors[i, c] *= doubts[i]
    return factors, doubts


@kernel
def _add_up(
    starts: np.ndarray,
    who: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    doubts: np.ndarray,
    weight: np.ndarray,
    members: int,
) -> np.ndarray:
    width = len(values)
    sums = np.zeros((members, LINEAR + 2 * width))
    for i in range(len(doubts)):
        for a in range(starts[i], starts[i + 1]):
            k, w = who[a], weight[i]
            sums[k, COUNT] += w
            for c in range(width):
                f, x = factors[i, c], values[c, a]
                sums[k, FF] += w * (f * f + doubts[i])
                sums[k, FX] += w * f * x
                sums[k, XX] += w * x * x
                sums[k, LINEAR + c] += w * f
                sums[k, LINEAR + width + c] += w * x
    return sums
