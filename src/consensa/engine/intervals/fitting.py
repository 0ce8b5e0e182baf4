"""Fit intervals to the errors that a fitted method makes on its labelled rows."""

from collections.abc import Iterator

import numpy as np

from consensa._utils.order import median, quantiles
from consensa.engine.intervals.deviations import Deviations, MemberScales
from consensa.engine.intervals.histogram import Histogram
from consensa.engine.intervals.model import Intervals
from consensa.engine.intervals.widths import Widths
from consensa.methods import Examples, Method
from consensa.methods.examples import Batch
from consensa.methods.numbers.bounds import Bounds

# This many rows place the coverage of a 90% interval within a third of a point.
MOST_ROWS = 8_000
# With very many members fewer rows are read, which bounds the memory.
MOST_VALUES = 1_000_000
# Each leading member costs a feature and a trial, and the others have little weight.
MOST_LEADING = 10
# Members are left out on this many rows. The comparison is paired, so few will do.
TRIAL_ROWS = 500
# Trials that leave out several members keep these shares of them, and always at least one.
KEPT_SHARES = (0.7, 0.5, 0.3, 0.0)
# Past this many members for each row, the method's shrinkage keeps it from overfitting further.
MOST_FREEDOM = 0.3


def fit(method: Method, examples: Examples) -> Intervals | None:
    """None without labels."""
    labelled = examples.labelled()
    if not len(labelled):
        return None
    members = len(examples.panel.members)
    values = MOST_ROWS * members
    # Half equal, since a member that has no weight still shows how hard a row is.
    weights = (method.weights_ + 1 / members) / 2
    if examples.crowd:
        sample = labelled.sample(min(values, MOST_VALUES / examples.coverage))
        given, target, weight = sample.joined(), sample.target, sample.weight
        weight = weight * (given.counts > 0)
        prediction = np.zeros((len(sample), 1))
        method.combine_answers(given, prediction)
        scales = MemberScales(weights, np.ones(members), np.empty(0, int))
        rows = scales.of_answers(given, prediction[:, 0])
        widths = Widths.fit(rows, target - rows.prediction, weight)
        freedom = 0.0  # Labels set little more than the scale.
    else:
        sample = labelled.sample(min(values, MOST_VALUES))
        batch = Batch(*(np.concatenate(each, -1) for each in zip(*sample.batches(), strict=True)))
        batch = Batch(*(each.compress(batch.used.any(0), -1) for each in batch))
        target, weight = batch.target, batch.weight
        scales, rows, widths = _fit_blocks(method, batch, weights)
        freedom = members * method.weighs_members / len(labelled)
    errors = widths.standardise(rows, target - rows.prediction)
    histogram = Histogram.of(errors * _optimism(freedom), weight)
    return Intervals(scales, widths, histogram, Bounds().after(labelled.target), method)


def _optimism(freedom: float) -> float:
    """New errors over those on the fitted rows, as in Akaike's final prediction error. `freedom`
    is the method's parameters for each row, most of which its shrinkage takes back if
    rows are few."""
    share = min(freedom, MOST_FREEDOM)
    return float(np.sqrt((1 + share) / (1 - share)))


def _fit_blocks(
    method: Method, batch: Batch, weights: np.ndarray
) -> tuple[MemberScales, Deviations, Widths]:
    prediction = _predict(method, batch.block, batch.used)
    distances = np.where(batch.used, np.abs(batch.block[:, 0] - prediction), np.nan)
    usual = np.nan_to_num(quantiles(distances, 0.75))
    middle = median(usual)
    usual = np.maximum(usual / middle, 0.5) if middle > 0 else np.ones(len(usual))
    scales = MemberScales(weights, usual, np.argsort(-weights, kind="stable")[:MOST_LEADING])
    rows = scales.of_block(batch.block, batch.used, prediction)
    widths = Widths.fit(rows, batch.target - prediction, batch.weight)

    kept = np.array(list(_trials(scales)))
    count = min(TRIAL_ROWS, MOST_VALUES // kept.size + 1)
    few = batch.take(slice(None, None, -(-len(prediction) // count)))
    answered = np.tile(few.used, len(kept))
    used = answered & kept.T.repeat(len(few.target), axis=1)
    used |= answered & ~used.any(0)
    block = np.tile(few.block, len(kept)) * used[:, None]
    prediction = _predict(method, block, used)
    trials = scales.of_block(block, used, prediction)
    errors = np.tile(few.target, len(kept)) - prediction
    return scales, rows, widths.with_absences(trials, errors, few.weight)


def _trials(scales: MemberScales) -> Iterator[np.ndarray]:
    """Who is kept: everyone; all but each leading member; then fewer, the best or the worst."""
    members = len(scales.weights)
    yield np.ones(members, bool)
    for k in scales.leading:
        yield np.arange(members) != k
    ranks = np.argsort(np.argsort(scales.weights, kind="stable"))
    for count in sorted({max(round(share * members), 1) for share in KEPT_SHARES}):
        yield ranks < count
        yield ranks >= members - count


def _predict(method: Method, block: np.ndarray, used: np.ndarray) -> np.ndarray:
    out = np.empty((used.shape[1], 1))
    method.combine(block, used, out)
    return out[:, 0]
