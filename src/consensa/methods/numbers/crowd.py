"""`auto` and `consensus` for a crowd that gives numbers."""

import copy
from typing import Any, Self

import numpy as np

from consensa.losses import Loss
from consensa.methods.base import Method
from consensa.methods.choice import Choice
from consensa.methods.examples import Batch, Examples
from consensa.methods.numbers.agreement import FAR, clip_for
from consensa.methods.numbers.bounds import Bounds
from consensa.methods.numbers.holdout import Holdout, drifts
from consensa.methods.numbers.labelled import CLIPS
from consensa.methods.numbers.least_squares import fit_lines
from consensa.methods.numbers.rows import FittingRows, find_frame, find_sizes, root_mean_square
from consensa.methods.numbers.stages import WEIGHTS_CAUTION, margin_caution
from consensa.methods.ranks import clipped, means
from consensa.methods.solvers.factor_crowd import (
    FITTED_VALUES,
    LOADING_SPREAD,
    FactorCrowd,
    row_means,
)
from consensa.panel.answers import Answers
from consensa.stats.sizes import Sizes
from consensa.stats.units import Conversion, conversion

# The share of the model of the workers, without labels. It is high, since workers who seldom meet
# can hardly share an error.
TRUST = 0.9
# With heavy tails it is lower, since the model takes one wild answer for a careless worker.
HEAVY_TAIL_TRUST = 0.4
# Across many sizes, a worker's slope that is a little off would ruin the largest rows. Loadings
# then get this prior variance, which holds them alike.
LIKE_SLOPES = 1e-6
# Answers are converted to the labels' units where that brings their means this many times nearer.
# The means are noisy, so the bar is lower than between members.
OTHER_UNITS = 3.0
# This many of a row's answers are enough to find its size and the clip.
MOST_SLOTS = 64
# A quantile's margin rests on at least the first number of labelled rows, so that one label does
# not throw it, and at most on the second, so that it follows a change.
MARGIN_MEMORY = 20, 2_000


class NumberCrowd(Method):
    """A plain rule, moved towards what a model of the workers expects::

        plain + share_ * (expected - plain) + margin_ * scale

    The plain rule is the mean of the answers after clipping, as in `NumberPool`. The model sees
    answers on a scale on which errors are alike at all sizes. The `scale` of the margin is the size
    of the row's errors, and towards zero the whole move shrinks with the row.
    """

    workers_: FactorCrowd
    loss_: Loss
    units_ = Conversion()  # from the answers to the labels
    sizes_: Sizes
    clip_: float
    smallest_: float  # as in `Frame`
    bounds_: Bounds
    share_: float
    margin_: float = 0.0
    margin_rows_: float = MARGIN_MEMORY[0]
    step_size_: float

    def __getattr__(self, name: str) -> Any:
        if name not in ("weights_", "loadings_", "noise_", "factor_std_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.workers_, name)

    def fit(self, examples: Examples) -> Self:
        self.loss_ = examples.loss
        self.loss_.check(examples.target)
        self.bounds_ = Bounds().after(examples.target)
        examples = examples.sample_answers(FITTED_VALUES)
        answers = examples.joined()
        heard = answers.counts > 0
        answers = answers._replace(starts=np.r_[0, answers.starts[1:][heard]])
        target = examples.target[heard]
        weight = examples.weight[heard]

        known = np.flatnonzero(~np.isnan(target))
        self.units_ = conversion(row_means(answers)[0, known], target[known], OTHER_UNITS)
        slots = Batch(*_slots(answers._replace(values=self.units_(answers.values))), target, weight)
        self.sizes_ = find_sizes(slots, None, self.loss_)
        rows = FittingRows.of(slots, None, self.loss_, self.sizes_)
        self.smallest_ = find_frame(rows, self.sizes_).smallest
        self.clip_ = clip_for(rows)
        self.share_ = TRUST if self.clip_ > FAR else HEAVY_TAIL_TRUST
        if len(known):
            known = known[rows.take(known).plausible()]
        holdout = self._choose_clip(rows.take(known)) if len(known) else None

        plain, steady = self._read(answers)
        labels = self.sizes_.stabilise(rows.target)
        members = len(examples.panel.members)
        spread = LIKE_SLOPES if self.sizes_.power else LOADING_SPREAD
        self.workers_ = FactorCrowd().fit_answers(steady, labels, weight, members, spread)
        if holdout is None:
            errors = rows.deviations[rows.used]
            self.choice_ = Choice(self._describe(), "mean")
        else:
            expected = self.workers_.held_out(
                steady, labels, weight, np.split(known, holdout.starts[1:])
            )
            predicted = self._fit_share(holdout, plain[known], expected)
            errors = (holdout.target - predicted) / holdout.scale
            self.choice_ = rows.take(known).choice(self._describe(), predicted, self.loss_)
        self.step_size_ = self.loss_.step_size(errors) or root_mean_square(errors)
        return self

    def _choose_clip(self, rows: FittingRows) -> Holdout:
        drifting = drifts((rows.target - rows.mean) / rows.scale)
        holdout = Holdout.of(rows.target, rows.weight, rows.scale, self.loss_, drifting)
        plain = {
            clip: means(clipped(rows.block, rows.used, clip), rows.used)[0]
            for clip in (self.clip_, *CLIPS)
        }
        for clip in CLIPS:
            if holdout.prefers(plain[clip], plain[self.clip_]):
                self.clip_ = clip
        return holdout

    def _fit_share(self, holdout: Holdout, plain: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Set the share and the margin. Returns the held-out predictions."""
        change = self.sizes_.restore(expected) - plain
        # Few labels cannot show a gain, so they start from the trust that there is without any.
        predicted = plain + self.share_ * change
        for goal in (0.0, 1.0):
            step = goal - self.share_
            taken = holdout.safe_share(predicted, step * change, WEIGHTS_CAUTION)
            self.share_ += taken * step
            predicted = plain + self.share_ * change
        scale = self.sizes_.of(np.abs(plain))[None]
        margins = fit_lines(holdout, scale, holdout.target - predicted)
        change = holdout.apply(margins, scale)
        taken = holdout.safe_share(predicted, change, margin_caution(self.loss_))
        self.margin_ = float(taken * margins[-1, 0])
        self.margin_rows_ = float(np.clip(taken * len(plain), *MARGIN_MEMORY))
        return predicted + taken * change

    def _describe(self) -> str:
        plain = {np.inf: "mean", 0.0: "median"}.get(self.clip_, "mean of clipped answers")
        chosen = f"a model of each worker for {self.share_:.0%}, and the {plain} for the rest"
        return f"{chosen}, with an offset" if self.margin_ else chosen

    def _read(self, answers: Answers) -> tuple[np.ndarray, Answers]:
        """Each row's plain rule, and the answers as the model of the workers sees them."""
        values = self.loss_.transform(self.units_(answers.values))
        plain = np.zeros(len(answers.counts))
        seen = np.empty_like(values)
        for rows, places, block in answers._replace(values=values).blocks():
            everyone = np.ones(places.shape, bool)
            plain[rows] = clipped(block, everyone, self.clip_)[:, 0].mean(0)
            # A tight clip would hide who is accurate.
            seen[0, places] = clipped(block, everyone, max(self.clip_, FAR))[:, 0]
        return plain, answers._replace(values=self.sizes_.stabilise(seen))

    def _predict(self, plain: np.ndarray, steady: Answers) -> np.ndarray:
        expected = self.sizes_.restore(self.workers_.scores(steady)[:, 0])
        move = self.share_ * (expected - plain) + self.margin_ * self.sizes_.of(np.abs(plain))
        if self.smallest_:
            move *= np.minimum(np.abs(plain) / self.smallest_, 1)
        return plain + move

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        self.combine_answers(Answers.of(block, used), out)

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        out[:, 0] = self.loss_.restore(self._predict(*self._read(answers)))
        if self.bounds_.crossed(out):
            lowest = np.full(len(out), np.inf)
            np.minimum.at(lowest, answers.rows, answers.values[0])
            out[:, 0] = self.bounds_.clip(out[:, 0], lowest)

    def answer_shares(self, answers: Answers) -> np.ndarray:
        equal = 1 / answers.counts[answers.rows]
        return equal + self.share_ * (self.workers_.answer_shares(answers) - equal)

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        self.loss_.check(target)
        self.bounds_ = self.bounds_.after(target)
        target = self.loss_.transform(target)
        plain, steady = self._read(answers)
        if self.loss_.level is not None:  # the model of the workers learns means alone
            counted = weight * (answers.counts > 0)
            descent = self.loss_.descent(target - self._predict(plain, steady))
            rows = self.margin_rows_ + counted.sum()
            self.margin_ += self.step_size_ * (counted @ descent) / rows
            self.margin_rows_ = min(rows, MARGIN_MEMORY[1])
        self.workers_ = copy.copy(self.workers_)
        self.workers_.learn_answers(steady, self.sizes_.stabilise(target), weight)

    def forget(self, member: int) -> None:
        self.workers_ = copy.copy(self.workers_)
        self.workers_.forget(member)


def _slots(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """A block whose first member is each row's first answer, and so on; and which are filled."""
    slots = np.arange(min(answers.counts.max(), MOST_SLOTS))[:, None]
    used = slots < answers.counts
    places = np.where(used, answers.starts[:-1] + slots, 0)
    return (answers.values[0, places] * used)[:, None], used
