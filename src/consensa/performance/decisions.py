"""A threshold between two classes, and answering only within a promised error rate.

Both are chosen on held-out folds of the fitting rows. For a promise, rows are sorted from the most
confident down, and ever more of them are put to a binomial test of "their error rate is above the
promise". The bar is the lowest confidence reached before a test fails. Tests in a fixed sequence
need no correction for their number, so the promise holds nine times in ten.

Angelopoulos and others, "Learn then Test".

A confidence means less when members are missing, so there is a bar for each set of members in use.
"""

import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import betainc

from consensa import metrics
from consensa.engine import Model
from consensa.engine.crowd import CrowdModel
from consensa.engine.recorder import Recorder
from consensa.errors import InputError
from consensa.methods import Examples, Method
from consensa.methods.votes import Votes
from consensa.panel import Panel
from consensa.panel.answers import Answers
from consensa.panel.codebook import credited
from consensa.performance.held_out import LEAST_LABELS, cross_fit
from consensa.performance.recent import recombine

RISK = 0.1  # that a promise is broken
# The first test takes at most this share of the rows. With more, overconfidence can make it fail.
# With fewer, it often fails by chance, and then no row is accepted though most could be.
FIRST_SHARE = 0.5
# Finer steps would answer hardly more rows, and each is one more chance to stop early.
STEPS = 50
# The gain over the vote is only reported, so it is not worth five more fits on more rows than this.
GAIN_ROWS = 10_000
# Every subset of this many members of most weight gets its own bar. Of the others only their share
# in use counts, which is rounded to the nearest of these.
LEADING, SHARES = 4, (0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)
# Held-out rows beyond these would hardly move a bar.
MOST_ROWS = 20_000
CURVE_POINTS = 40  # of the error against the share answered, for reports


@dataclass(frozen=True)
class Answer:
    """Each row's `prediction`, its `probabilities`, the `confidence` in that prediction, and
    whether it is `accepted`: within `max_error_rate` or, without one, answered at all. Only classes
    have probabilities, and numbers have no confidence."""

    prediction: np.ndarray  # labels or numbers
    probabilities: np.ndarray | None
    confidence: np.ndarray | None  # the probability of the predicted class
    accepted: np.ndarray  # within `max_error_rate`; without one, wherever there is a prediction


@dataclass(frozen=True)
class Bars:
    leading: np.ndarray  # members
    counts: np.ndarray  # of the other members in use
    # The least confidence to accept, by the bits of the leading members in use, and by the count.
    table: np.ndarray
    # With everyone in use, on held-out rows: the share accepted and the error among those rows,
    # at the bar and then along the whole curve.
    answered: float
    error: float
    curve: np.ndarray

    def of(self, used: np.ndarray | None) -> np.ndarray:
        """Each row's bar, from the members in use, (members, rows). None is everyone."""
        if used is None:
            return self.table[-1, -1]
        leading = used[self.leading]
        others = used.sum(0) - leading.sum(0)
        nearest = np.searchsorted((self.counts[1:] + self.counts[:-1]) / 2, others)
        return self.table[2 ** np.arange(len(leading)) @ leading, nearest]


class InUse(Recorder):
    """Notes who is in use on each row. `asked` is (members, rows), and by default everyone."""

    def __init__(self, model: Model, asked: np.ndarray | None = None) -> None:
        self._fitted = slice(model.fitted)  # The bars know no member that was added since.
        self._often_silent = model.often_silent()[self._fitted, None]
        self._asked = None if asked is None else asked[self._fitted]
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add_block(
        self,
        method: Method,
        block: np.ndarray,
        answered: np.ndarray,
        used: np.ndarray,
        *_: Any,
        **__: Any,
    ) -> None:
        self._parts.append((answered[self._fitted].copy(), used[self._fitted].copy()))

    def add_answers(self, method: Method, given: Answers, *_: Any, **__: Any) -> None:
        """A crowd has one bar, since each row has other members anyway."""

    def mask(self) -> np.ndarray | None:
        if not self._parts:
            return None
        answered, used = map(np.hstack, zip(*self._parts, strict=True))
        # The gaps of a member that often has none to give were in the held-out rows too.
        usual = self._often_silent & ~answered
        return used | (usual if self._asked is None else usual & self._asked)


def answer(
    model: Model,
    output: np.ndarray,
    used: np.ndarray | None,
    raw: np.ndarray | None = None,
    panel: Panel | None = None,
) -> Answer:
    """`raw` are the method's own probabilities, which bars apply to, if `output` was adjusted.
    Open-ended answers need the `panel` that was predicted."""
    if model.classes is None:
        return Answer(output, None, None, ~np.isnan(output))
    chosen = np.arange(len(output)), model.tilted(output).argmax(1)
    accepted = ~np.isnan(output[:, 0])
    if model.bars is not None:
        accepted = (output if raw is None else raw)[chosen] >= model.bars.of(used)
    probabilities = None if model.schema.open_ended else output
    return Answer(model.labels(output, panel), probabilities, output[chosen], accepted)


def fit(model: Model, examples: Examples) -> None:
    threshold, rate = model.options.threshold, model.options.max_error_rate
    if threshold is not None and model.schema.width != 2:
        raise InputError(f"threshold is for two classes, and there are {model.schema.width}.")
    if isinstance(threshold, str):
        model.threshold = _best_threshold(_HeldOut(model, examples), threshold)
    elif threshold is not None:
        model.threshold = float(threshold)
    if model.schema.open_ended and np.isfinite(examples.target).sum() >= LEAST_LABELS:
        known = np.flatnonzero(np.isfinite(examples.target))
        sample = examples.take(known[:: 1 + len(known) // GAIN_ROWS])
        _note_gain(model.method, _HeldOut(model, sample if len(known) > GAIN_ROWS else examples))
    if rate is not None:
        model.bars = _bars(_HeldOut(model, examples), rate)
        if not model.bars.answered:
            warnings.warn(
                f"No row can be answered within max_error_rate={rate:g}, so none will be accepted. "
                "Allow more errors, or fit on more labels.",
                UserWarning,
                stacklevel=4,
            )


class _HeldOut:
    def __init__(self, model: Model, examples: Examples) -> None:
        self.model = model
        step = 1 + np.count_nonzero(~np.isnan(examples.target)) // MOST_ROWS
        self._folds = [
            (fitted, examples.take(rows[::step])) for fitted, rows in cross_fit(model, examples)
        ]
        self.target = np.concatenate([own.target for _, own in self._folds]).astype(np.intp)
        self.weight = np.concatenate([own.weight for _, own in self._folds])
        self.right = np.concatenate([own.panel.own_right() for _, own in self._folds])

    def output(self, absent: list[int]) -> np.ndarray:
        parts = [recombine(each.start(), absent, own.panel) for each, own in self._folds]
        return np.concatenate(parts)

    def graded(self, absent: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's confidence without these members, whether it is wrong, and its weight."""
        output = self.output(absent)
        wrong = output.argmax(1) != credited(self.target, self.right, output)
        return output.max(1), wrong, self.weight

    def vote_errors(self) -> np.ndarray:
        """For open-ended answers, each row's chance that the vote is wrong. Ties go by lot."""
        counts = np.hstack([Votes.of(own.joined()).totals() for _, own in self._folds])
        leads = counts == counts.max(0)
        return 1 - (leads & self.right.T).sum(0) / leads.sum(0)


def _note_gain(method: Method, rows: _HeldOut) -> None:
    """The share of the vote's errors that a blend of open-ended answers saves."""
    assert method.choice_ is not None
    ours, vote = rows.graded([])[1] @ rows.weight, rows.vote_errors() @ rows.weight
    method.choice_ = replace(method.choice_, gain=float((vote - ours) / (vote or ours or 1)))


def _best_threshold(rows: _HeldOut, name: str) -> float:
    """The candidates lie between the probabilities, at quantiles of those of each class's rows."""
    metric = metrics.find_metric(name, rows.model.task, rows.model.options.objective)
    positive = rows.output([])[:, 1]
    distinct = np.unique(positive)
    if len(distinct) < 2:
        return 0.5
    levels = np.linspace(0, 1, 2 * STEPS)
    points = [np.quantile(positive[rows.target == c], levels) for c in np.unique(rows.target)]
    above = np.unique(np.searchsorted(distinct, points).clip(1, len(distinct) - 1))
    candidates = (distinct[above - 1] + distinct[above]) / 2
    losses = [
        metric.loss(rows.target, np.c_[positive < each, positive >= each], rows.weight)
        for each in candidates
    ]
    return float(candidates[np.nan_to_num(losses, nan=1).argmin()])


def _bars(rows: _HeldOut, rate: float) -> Bars:
    model = rows.model
    order = np.argsort(-model.method.weights_, kind="stable")
    crowd = isinstance(model, CrowdModel)
    leading, others = np.split(order, [0 if crowd else LEADING])
    counts = np.unique(np.round(len(others) * np.array([1] if crowd else SHARES)).astype(int))
    table = np.full((2 ** len(leading), len(counts)), np.inf)
    for bits, (j, count) in product(range(len(table)), enumerate(counts)):
        kept = others[(2 * np.arange(count) + 1) * len(others) // max(2 * count, 1)]
        kept = np.r_[leading[bits >> np.arange(len(leading)) & 1 == 1], kept]
        if len(kept):
            table[bits, j] = least_confidence(
                *rows.graded(np.setdiff1d(order, kept).tolist()), rate
            )
    curve = _Curve(*rows.graded([]))
    place = curve.last_passed(rate)
    points = np.array([curve.total / curve.total[-1], curve.wrong / curve.total])
    answered, error = (0.0, 0.0) if place is None else points[:, place]
    shown = np.searchsorted(points[0], np.arange(1, CURVE_POINTS + 1) / CURVE_POINTS)
    return Bars(leading, counts, table, answered, error, points[:, np.unique(shown)])


def least_confidence(
    confidence: np.ndarray, wrong: np.ndarray, weight: np.ndarray, rate: float
) -> float:
    """The bar for these held-out rows, which is infinite if no test passes."""
    curve = _Curve(confidence, wrong, weight)
    place = curve.last_passed(rate)
    return np.inf if place is None else float(curve.confidence[place])


class _Curve:
    """Sums over the rows with each distinct confidence or more, from the highest down."""

    def __init__(self, confidence: np.ndarray, wrong: np.ndarray, weight: np.ndarray) -> None:
        known = np.flatnonzero(~np.isnan(confidence))
        distinct, group = np.unique(-confidence[known], return_inverse=True)
        weight, wrong = weight[known], wrong[known]
        self.confidence = -distinct
        self.total = np.bincount(group, weight).cumsum()
        self.wrong = np.bincount(group, weight * wrong).cumsum()
        self._doubted = np.bincount(group, weight * (1 + distinct[group])).cumsum()
        # Whole weights are counts of rows. Others are worth Kish's effective sample size.
        self._rows = self.total
        if (weight % 1).any():
            self._rows = self.total**2 / np.bincount(group, weight**2).cumsum()

    def last_passed(self, rate: float) -> int | None:
        if not len(self.total):
            return None
        rows = self._rows
        # The tests start where the confidences themselves promise the clearest pass, but not with
        # so few rows that one or two errors would end them. That uses no label, so it is valid.
        fewest = np.log(RISK) / np.log1p(-rate)
        clearest = rows[((rate - self._doubted / self.total) * np.sqrt(rows)).argmax()]
        first = max(min(max(clearest, 4 * fewest), FIRST_SHARE * rows[-1]), np.ceil(fewest))
        sizes = np.linspace(first, max(rows[-1], first), STEPS)
        places = np.searchsorted(np.maximum.accumulate(rows), sizes).clip(0, len(rows) - 1)
        errors = (self.wrong / self.total * rows)[places]
        chance = betainc(np.maximum(rows[places] - errors, 1e-9), errors + 1, 1 - rate)
        passed = places[np.logical_and.accumulate(chance <= RISK)]
        return int(passed[-1]) if len(passed) else None
