"""One latent factor behind all members, by maximum likelihood.

Equations 3 to 5 of Kim, Son, Lee and Lee, "Self-correcting ensemble using a latent consensus
model": `x_k - mean_k = loading_k f + noise_k d_k`, with `f` and each `d_k` uncorrelated.
Gaps are filled by expectation-maximisation (Rubin and Thayer, "EM algorithms for ML factor
analysis"). This fit works on the members' covariance, which a crowd is too large and sparse for:
`crowd_factor` fits the same model from single answers.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

# Values (members, classes, rows), who answered, and the rows' weights.
Source = Callable[[], Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]]

# Maximum likelihood may give one member no noise, and so all the weight (a Heywood case). These
# are the least noise variances, over the median member's: where one factor explains the data, where
# three members leave no way to check that, and where it does not.
FLOOR, UNCHECKED_FLOOR, MISFIT_FLOOR = 0.02, 0.1, 0.2
# Members whose distance is this share of that to the rest may be copies. Counted twice, a copy's
# errors would pass for the factor.
COPY = 0.03
# With gaps, expectation-maximisation stops after this many passes, or once variances move by less
# than this share, which no longer changes the weights.
MOST_PASSES, SETTLED = 30, 3e-3
# A member that never answered is taken to be like the rest, but with this many times their noise.
UNSEEN_NOISE = 30.0


class Factor(NamedTuple):
    """The model, for a factor of unit variance."""

    means: np.ndarray  # (members, classes)
    loadings: np.ndarray
    variances: np.ndarray  # of the noise
    groups: np.ndarray  # copies share a number, and their noise

    @property
    def noise(self) -> np.ndarray:
        """The covariance of the noise."""
        together = (self.groups[:, None] == self.groups) * np.outer(*[np.sqrt(self.variances)] * 2)
        return 0.999 * together + 0.001 * np.diag(self.variances)

    @property
    def precisions(self) -> np.ndarray:
        """Loading over noise variance, which copies share out among themselves."""
        return self.loadings / self.variances / np.bincount(self.groups)[self.groups]


def fit(source: Source, safeguards: bool, complete: bool) -> Factor:
    totals, counts = 0.0, 0.0
    for values, used, weight in source():
        totals += np.einsum("kcn,kn->kc", values, used * weight)
        counts += used @ weight
    means = np.asarray(totals) / np.maximum(counts, 1e-300)[:, None]
    factor = None
    # With gaps this is expectation-maximisation; each pass solves its complete-data problem.
    for _ in range(1 if complete else MOST_PASSES):
        means, covariance, observations = _moments(source, means, factor)
        previous, factor = factor, _from_covariance(means, covariance, observations, safeguards)
        if previous is not None and np.allclose(previous.variances, factor.variances, SETTLED, 0):
            break
    assert factor is not None
    seen = np.asarray(counts) > 0
    factor.means[~seen] = np.median(factor.means[seen], axis=0)
    factor.loadings[~seen] = np.median(factor.loadings[seen])
    factor.variances[~seen] = UNSEEN_NOISE * np.median(factor.variances[seen])
    factor.groups[~seen] = len(seen) + np.flatnonzero(~seen)
    return factor


def _moments(
    source: Source, means: np.ndarray, factor: Factor | None
) -> tuple[np.ndarray, np.ndarray, float]:
    """Means and covariance, with each gap replaced by what the model expects there."""
    members, width = means.shape
    products, shift, total = np.zeros((members, members)), np.zeros_like(means), 0.0
    for values, used, weight in source():
        centred = values - means[..., None]
        if not used.all():
            centred *= used[:, None]
            if factor is None:
                centred = np.where(used[:, None], centred, centred.sum(0) / used.sum(0))
            else:
                posterior_variance = 1 / (1 + (factor.precisions * factor.loadings) @ used)
                guess = np.tensordot(factor.precisions, centred, 1) * posterior_variance
                unseen = ~used * factor.loadings[:, None]
                centred += unseen[:, None] * guess
                products += width * (unseen * posterior_variance * weight) @ unseen.T
                products += width * np.diag(factor.variances * (~used @ weight))
        shift += centred @ weight
        flat = (centred * np.sqrt(weight)).reshape(members, -1)
        products += flat @ flat.T
        total += weight.sum()
    shift /= total
    return means + shift, (products / total - shift @ shift.T) / width, total


def _from_covariance(
    means: np.ndarray, covariance: np.ndarray, observations: float, safeguards: bool
) -> Factor:
    alive = covariance.diagonal() > 1e-24 * (means**2).max(1) + 1e-200
    spread = np.sqrt(np.where(alive, covariance.diagonal(), 1))
    correlation = covariance / np.outer(spread, spread) * np.outer(alive, alive)
    np.fill_diagonal(correlation, 1)
    groups = _copies(correlation) if safeguards else np.arange(len(spread))
    while True:
        _, groups = np.unique(groups, return_inverse=True)
        average = (groups == np.arange(groups.max() + 1)[:, None]) / np.bincount(groups)[:, None]
        merged = average @ correlation @ average.T
        loadings, variances = _maximise(merged, 0.0)
        # Accurate members also lie close together. Copies differ from them in sharing an error
        # that is larger than their distance, and larger than chance would make it seem.
        chance = 3 * np.median(variances) / np.sqrt(observations)
        distance = 1 - merged.diagonal()
        apart = (np.bincount(groups) > 1) & (distance > 1e-6)
        # That error shows only against two others who follow the same factor.
        alone = (np.abs(merged) > 0.3).sum(1) < 3
        apart &= (variances < 3 * distance + chance) | alone
        if not apart.any():
            break
        groups = np.where(apart[groups], len(groups) + np.arange(len(groups)), groups)
    floor = _floor(merged, loadings, variances, observations) if safeguards else 0.0
    if safeguards:
        loadings, variances = _maximise(merged, floor)
    loadings, variances = loadings[groups] * alive, (variances + distance)[groups]
    loadings *= np.sign(np.sign(loadings) @ np.sqrt(np.abs(loadings))) or 1
    return Factor(means, loadings * spread, variances * spread**2, groups)


def _floor(
    covariance: np.ndarray, loadings: np.ndarray, variances: np.ndarray, observations: float
) -> float:
    """Members that share errors look less noisy than they are; a likelihood-ratio test tells."""
    size = len(loadings)
    freedom = size * (size - 3) / 2
    if freedom <= 0:
        return UNCHECKED_FLOOR
    ratio = np.linalg.solve(np.outer(loadings, loadings) + np.diag(variances), covariance)
    statistic = observations * (ratio.trace() - np.linalg.slogdet(ratio)[1] - size)
    return FLOOR if statistic < 2 * freedom + 15 else MISFIT_FLOOR


def _copies(correlation: np.ndarray) -> np.ndarray:
    distance = 1 - correlation
    reach = COPY * np.quantile(distance, 0.9, axis=1)
    close = distance <= np.minimum(reach, reach[:, None]) + 1e-12
    groups = np.full(len(distance), -1)
    for k in range(len(groups)):
        if groups[k] < 0:
            groups[close[k] & (groups < 0)] = k
    return groups


def _maximise(covariance: np.ndarray, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Regress each member on the factor as the others see it, until nothing moves."""
    own = covariance.diagonal()
    if len(own) < 3:  # not identified: share the noise equally
        shared = max(abs(covariance[0, -1]) / np.sqrt(own[0] * own[-1]), 1e-6)
        return np.sqrt(own * shared), own * max(1 - shared, 1e-12)
    values, vectors = np.linalg.eigh(covariance)
    loadings = vectors[:, -1] * np.sqrt(0.9 * values[-1])
    variances = np.maximum(own - loadings**2, 0.05 * own)
    for _ in range(2000):
        others = (loadings / variances) * (1 - np.eye(len(own)))
        posterior_variance = 1 / (1 + others @ loadings)
        others *= posterior_variance[:, None]
        cross = others @ covariance
        square = (cross * others).sum(1) + 1e-300
        slope = cross.diagonal() / square
        rest = own - slope * cross.diagonal() - slope**2 * posterior_variance
        related = slope**2 > 0.1 * (slope**2).max()
        least = floor * np.median(variances[related]) if related.any() else 0.0
        step = np.maximum(rest, max(least, 1e-10)) - variances
        loadings, variances = (loadings + slope) / 2, variances + step / 2
        # The common scale would otherwise creep: set it to its optimum.
        weights = loadings / variances
        signal = weights @ loadings + 1e-150
        loadings *= np.sqrt(max((weights @ covariance @ weights / signal - 1) / signal, 1e-6))
        if np.abs(step / variances).max() < 1e-7:
            break
    return loadings, variances
