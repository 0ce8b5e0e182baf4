"""What each member is worth to a blend, and how few members will do."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np

from consensa.evaluation.sample import Fitted, Sample, Scorer
from consensa.evaluation.splits import Split
from consensa.metrics import BRIER, Metric

# A loss within this share of the loss with all members is as good for most purposes.
TOLERANCE = 0.01
# This many rows are enough to order the members. The sets are then scored on whole folds.
SEARCH_ROWS = 5_000
# At each step this many members are tried again, beyond those that it adds. Others seldom recover.
SHORTLIST = 16


def losses_without_each(loss: Scorer) -> list[float]:
    members = range(len(loss.sample.panel.members))
    return [loss([other for other in members if other != k]) for k in members]


def smallest_set(
    sample: Sample,
    whole: Fitted,
    folds: Sequence[tuple[Fitted, Split]],
    metric: Metric,
    on_step: Callable[[], None],
) -> tuple[list[str], float, float]:
    """The fewest members within `TOLERANCE`, their held-out loss, and that of all members.

    Each fold picks its members on its training rows, and its test rows only judge the size:
    picking on the test rows would find a lucky few among many. The names come from the same
    search with `whole`, which was fitted on all rows.
    """
    tests = [fitted.scorer(sample.take(test).merged, metric) for fitted, (_, test) in folds]

    def held_out(picks: Sequence[Sequence[int]]) -> float:
        return fmean(loss(pick) for loss, pick in zip(tests, picks, strict=True))

    names = sample.panel.members
    full = held_out([range(len(names))] * len(folds))
    searches = [_grow(fitted, sample.take(train), metric) for fitted, (train, _) in folds]
    for chosen, *picks in zip(_grow(whole, sample, metric), *searches, strict=True):
        if (reached := held_out(picks)) <= full * (1 + TOLERANCE):
            return [names[k] for k in chosen], reached, full
        on_step()
    return list(names), full, full


def _grow(fitted: Fitted, train: Sample, metric: Metric) -> Iterator[list[int]]:
    """Forward selection: ever larger proper subsets of the members."""
    loss = fitted.scorer(_thinned(train).merged, metric if metric.smooth else BRIER)
    chosen: list[int] = []
    gains = dict.fromkeys(range(len(train.panel.members)), np.inf)
    # Large sets grow by a quarter a step, which keeps the steps logarithmic in the members.
    while len(gains) > (step := max(1, len(chosen) // 4)):
        # A member's gain mostly shrinks as others join, so only the most promising are tried
        # again: Minoux's lazy greedy selection. The first two steps try everyone.
        tried = sorted(gains, key=gains.__getitem__, reverse=True)
        tried = tried if len(chosen) < 2 else tried[: step + SHORTLIST]
        before = loss(chosen)
        gains |= {k: before - loss([*chosen, k]) for k in tried}
        for k in sorted(tried, key=gains.__getitem__, reverse=True)[:step]:
            chosen = [*chosen, k]
            del gains[k]
        yield chosen


def _thinned(sample: Sample) -> Sample:
    """About `SEARCH_ROWS` rows, spread evenly over the target so that rare values stay in."""
    stride = -(-len(sample.target) // SEARCH_ROWS)
    return sample.take(np.sort(np.argsort(sample.target, kind="stable")[::stride]))
