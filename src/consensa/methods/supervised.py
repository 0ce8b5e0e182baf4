"""Fit a pool's coefficients to labels, around the centre and within the prior that it is given."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from consensa._utils.order import quantiles
from consensa.methods.examples import Batch, Examples, fill_gaps
from consensa.methods.pool import Pool
from consensa.methods.solvers import logistic
from consensa.methods.solvers.logistic import Part

GUIDE_VALUES, GUIDE_ROWS = 600_000, 40_000  # the sample that starts the search and gives curvature
TABLE_SCALE = 0.8  # the prior deviation of an entry in a typical member's table, given many rows
HUBER = 3.0  # residuals count in full up to this many deviations


def _filled(pool: Pool, batch: Batch, gaps: bool) -> np.ndarray:
    features = pool.features(batch.block, batch.used)
    if gaps:
        return fill_gaps(features, batch.used, pool.mix_)
    return features if batch.used.all() else features * batch.used[:, None]


def residuals(pool: Pool, batch: Batch, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The features of numbers, (coefficients, rows), and the errors in standard units."""
    features = pool.number_features(fill_gaps(batch.block, batch.used, pool.mix_), batch.used)
    return features, (batch.target - pool.centre_) / pool.unit_ - coef @ features


def tamed(values: np.ndarray) -> np.ndarray:
    """Pull in the few values that would otherwise decide a variance."""
    low, high = quantiles(values[..., :: values.shape[-1] // 4_000 + 1], [0.02, 0.98])[..., None]
    reach = np.where(high > low, 2 * (high - low), np.inf)
    return np.clip(values, low - reach, high + reach)


def fit_numbers(
    pool: Pool, examples: Examples, centre: np.ndarray, prior: np.ndarray, worth: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients by ridge regression, and the rows' curvature. A row counts as `worth` rows.

    Huber's loss keeps a few hard rows from choosing between members. It would also pull a skewed
    target's forecast down, so the last pass sets the scale and offset by all but absurd rows.
    """
    precision, coef, deviation = np.linalg.inv(prior), centre, np.sqrt(pool.variance_)
    sizes = np.concatenate([residuals(pool, b, coef)[1] for b in examples.sample(1e5).batches()])
    absurd = max(30 * deviation, 5 * np.quantile(np.abs(sizes), 0.995, method="lower"))
    whole = np.zeros_like(prior)
    for turn, cap in enumerate((absurd, HUBER * deviation, HUBER * deviation, absurd)):
        lost, pull = np.zeros_like(prior), np.zeros_like(centre)
        for batch in examples.batches():
            features, residual = residuals(pool, batch, coef)
            pull += features @ (batch.weight * residual.clip(-cap, cap))
            # The rows' products are summed once. Later turns take out what Huber's loss discounts.
            far = np.flatnonzero(np.abs(residual) > cap)
            if len(far):
                lost += _products(
                    features[:, far], batch.weight[far] * (1 - cap / abs(residual[far]))
                )
            if turn == 0:
                whole += _products(features, batch.weight)
        gram, pull = (whole - lost) * worth / pool.variance_, pull * worth / pool.variance_
        if turn == 3:
            moves = np.c_[centre * (pool.owner_ >= 0), pool.owner_ < 0]
            bend = moves.T @ gram @ moves
            step = np.linalg.solve(bend + 1e-9 * np.eye(2), moves.T @ pull)
            # Only as much of it as chance does not explain.
            coef = coef + moves @ step * max(1 - 4 / (step @ bend @ step + 1e-300), 0)
        else:
            coef = coef + np.linalg.solve(gram + precision, pull - precision @ (coef - centre))
    return coef, gram


def _products(features: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Overwrites `features`."""
    if (weight != 1).any():
        features *= np.sqrt(weight)
    return features @ features.T


def fit_classes(
    pool: Pool, examples: Examples, centre: np.ndarray, prior: np.ndarray, gaps: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and the rows' curvature. Also sets the pool's tables, if it has any."""
    members, width, shared = len(pool.mix_), pool.width_, pool.owner_ < 0
    own, offsets, tables = 2 * members, bool(shared.any()), bool(len(pool.tables_))
    # A table's prior is tighter for a weaker member, and where few rows could only overfit it.
    # The freedom of many tables adds up, so past seven they share it out.
    useful = prior.diagonal()[:members] > 1e-4 * prior.diagonal()[:members].max()
    skill = np.where(useful, pool.mix_**0.125 / np.mean(pool.mix_**0.25) ** 0.5, 1e-3)
    scales = TABLE_SCALE * skill * min(1, 7 / members) / (1 + 500 / examples.weight.sum())
    scales = np.r_[np.sqrt(prior.diagonal()[shared][:1]), scales.repeat(width * tables)]

    def parts(batches: Iterable[Batch]) -> Iterator[Part]:
        for batch in batches:
            features, count = _filled(pool, batch, gaps), len(batch.target)
            inputs = features[1, : members * tables].reshape(-1, count)
            yield Part(features.reshape(own, width, count), inputs, batch.target, batch.weight)

    sample = examples.sample(
        min(GUIDE_VALUES, GUIDE_ROWS * members * width), min(max(500, 40 * members), 4_000)
    )
    guide = list(parts(sample.pieces(sample.panel.spans())))
    scale = examples.weight.sum() / sample.weight.sum()
    belief = centre[:own], np.linalg.inv(prior[:own, :own]), scales
    found = centre[:own], np.zeros((width, len(scales)))
    found[1][:, :offsets] = centre[shared, None] if offsets else 0

    def refine(batches: Callable[[], Iterable[Batch]]) -> tuple[np.ndarray, np.ndarray]:
        return logistic.minimise(lambda: parts(batches()), guide, scale, *belief, found, 40, 1.5e-4)

    for rounds in (5, 100):  # the curvature at the start is a poor guide, so measure it again
        found = logistic.minimise(lambda: guide, guide, 1.0, *belief, found, rounds)
    if sample is not examples:
        found = refine(examples.rereader())

    coef, table = found
    if tables:
        pool.tables_[:-1, :, :width] = table[:, 1:].T.reshape(members, width, width)
        pool.tables_[-1] = pool.tables_.sum(0)
    curvature = np.zeros_like(prior)
    for part in guide:
        features = pool.with_tables(part.features.reshape(2, members, width, -1))
        p = logistic.widen(part.probabilities(*found).T)
        curvature += scale * logistic.curvature(features, p, part.weight, bias=offsets)
    return np.r_[
        coef, np.repeat([1.0, 0.0], members * tables), table[:, :offsets].ravel()
    ], curvature
