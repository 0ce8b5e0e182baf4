"""What each member is worth to a blend, and how few members will do."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import numpy as np

from consensa.evaluation.metrics import Loss, brier, log_loss, mae, rmse
from consensa.evaluation.sample import Fitted, Sample
from consensa.evaluation.splits import Split

TOLERANCE = 0.01  # "Next to nothing", as a share of the loss with all members.
_SEARCH_ROWS = 5_000  # Enough to order members; the sets are then scored on whole folds.


def losses_without_each(fitted: Fitted, test: Sample, loss: Loss) -> list[float]:
    members = range(len(test.panel.members))
    rests = ([other for other in members if other != k] for k in members)
    return [loss(test.target, fitted.predict(test, rest)) for rest in rests]


def smallest_set(
    sample: Sample,
    whole: Fitted,
    folds: Sequence[tuple[Fitted, Split]],
    loss: Loss,
    on_step: Callable[[], None],
) -> tuple[list[str], float, float]:
    """The fewest members within `TOLERANCE`, their held-out loss, and that of all members.

    Each fold picks its members on its training rows, and its test rows only judge the size:
    picking on the test rows would find a lucky few among many. The names come from the same
    search with `whole`, which was fitted on all rows.
    """
    tests = [(fitted, sample.take(test)) for fitted, (_, test) in folds]

    def held_out(picks: Sequence[Sequence[int]]) -> float:
        pairs = zip(tests, picks, strict=True)
        return fmean(loss(test.target, fit.predict(test, pick)) for (fit, test), pick in pairs)

    names = sample.panel.members
    full = held_out([range(len(names))] * len(folds))
    searches = [_grow(fitted, sample.take(train), loss) for fitted, (train, _) in folds]
    for chosen, *picks in zip(_grow(whole, sample, loss), *searches, strict=True):
        if (reached := held_out(picks)) <= full * (1 + TOLERANCE):
            return [names[k] for k in chosen], reached, full
        on_step()
    return list(names), full, full


def _grow(fitted: Fitted, train: Sample, loss: Loss) -> Iterator[list[int]]:
    """Forward selection: ever larger proper subsets of the members."""
    train = _thinned(train)
    # Counts of errors tie too often to steer a search.
    guide = loss if loss in (log_loss, rmse, mae) else brier
    chosen: list[int] = []
    rest = list(range(len(train.panel.members)))
    # Large sets grow by a quarter a step, which keeps the steps logarithmic in the members.
    while len(rest) > (step := max(1, len(chosen) // 4)):
        rest.sort(key=lambda k: guide(train.target, fitted.predict(train, [*chosen, k])))
        chosen, rest = [*chosen, *rest[:step]], rest[step:]
        yield chosen


def _thinned(sample: Sample) -> Sample:
    """About `_SEARCH_ROWS` rows, spread evenly over the target so that rare values stay in."""
    stride = -(-len(sample.target) // _SEARCH_ROWS)
    return sample.take(np.sort(np.argsort(sample.target, kind="stable")[::stride]))
