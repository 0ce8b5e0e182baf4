"""Depart from the plain rule in stages, each as far as held-out rows bear it out.

This is stacked regression (Breiman, "Stacked regressions") along a path from the simplest blend to
the freest. Each stage proposes coefficients, and the blend goes `Holdout.safe_share` of the way:

weights
    Inverse powers of each member's own error (Bates and Granger, "The combination of forecasts").
margin
    For a quantile, a multiple of the row's error scale.
joint
    Non-negative least squares, which allows for members that err together.
regression
    Ridge regression around those weights, with every coefficient of `NumberPool`.
line
    A slope and an offset for the blend so far.
"""

import numpy as np

from consensa.losses import Loss
from consensa.methods.numbers.holdout import Holdout
from consensa.methods.numbers.least_squares import LeastSquares, fit_lines
from consensa.methods.numbers.pool import Frame, prior
from consensa.methods.numbers.rows import FittingRows, root_mean_square
from consensa.methods.ranks import clipped

KINDS = "weights", "margin", "joint", "regression", "line"
WEIGHTS, MARGIN, JOINT, REGRESSION, LINE = KINDS
# Weights go as the mean squared error to the minus each of these in turn. The first is best for
# independent errors, and the second for members that share most of theirs.
SKILL_POWERS = 1, 4
# These are cautions for `Holdout.safe_share`. Once errors have drifted, weights that are spread by
# skill still give a fair blend. A slope fitted while an epidemic rose can double the error as it
# falls.
WEIGHTS_CAUTION = 0.5
FREE_CAUTION = 4.0
# Each member is credited with this many rows of average skill, so that one lucky answer is no lead.
BORROWED_ROWS = 2.0
# Ridge regression is first tried as if there were at most this many rows, which suits rows that are
# far from independent.
CAUTIOUS_ROWS = 500
# Its prior is this many times wider than that of `learn`, since held-out rows shrink it again.
LOOSENESS = 3.0


def margin_caution(loss: Loss) -> float:
    """The plain rule is no safe forecast of a quantile off the middle, so there is less to lose."""
    return FREE_CAUTION if loss.level in (None, 0.5) else WEIGHTS_CAUTION


class Stages:
    """`coef` has a line for the fit without each fold, and last one for the fit on all rows.
    `predicted` is what each row gets from the line that has not seen it."""

    def __init__(
        self, rows: FittingRows, holdout: Holdout, frame: Frame, clip: float, weights: np.ndarray
    ) -> None:
        self.holdout = holdout
        self.frame = frame
        self.clip = clip
        self.used = rows.used
        self.block = clipped(rows.block, rows.used, clip) * rows.used[:, None]
        self.members = len(weights)
        self.coef = np.zeros((len(holdout.folds) + 1, 2 * self.members + 1))
        self.coef[:, : self.members] = weights
        self.predicted = self._average(self.coef)
        self.mix = weights
        self.margin = 0.0  # as in `NumberPool`
        self.margins: np.ndarray | float = 0.0  # what it adds to each row
        self.shares = dict.fromkeys(KINDS, 0.0)  # the largest share of each kind of stage

    @property
    def variance(self) -> float:
        """Of a held-out residual, in standard units."""
        residual = (self.holdout.target - self.predicted) / self.holdout.scale
        return max((root_mean_square(residual) / self.frame.unit) ** 2, 1e-12)

    def weigh(self, weights: np.ndarray, outright: bool = False) -> None:
        """Move to a weighted average of the members that answer. No other kind may come first."""
        goal = np.zeros_like(self.coef)
        goal[:, : self.members] = weights / weights.sum(-1, keepdims=True)
        change = self._average(goal) - self.predicted
        share = (
            1.0 if outright else self.holdout.safe_share(self.predicted, change, WEIGHTS_CAUTION)
        )
        self._move(goal, change, share, WEIGHTS)
        self.predicted = self._average(self.coef)
        self.mix = self.coef[-1, : self.members].copy()

    def weigh_by_skill(self) -> None:
        """Each member is compared with the blend on the rows that it answered."""
        holdout = self.holdout
        blend = holdout.losses(self.predicted)
        own = holdout.training_sums(holdout.losses(self.block[:, 0]) * self.used)
        others = holdout.training_sums(blend * self.used)
        borrowed = BORROWED_ROWS * blend.sum() / holdout.weight.sum() + 1e-300
        typical = own.sum(1, keepdims=True) / (others.sum(1, keepdims=True) + borrowed)
        errors = (own + borrowed * typical + 1e-300) / (others + borrowed)
        skill = (errors.min(1, keepdims=True) / errors) ** (2 / holdout.loss.degree)
        goals = [skill**power + 1e-12 for power in SKILL_POWERS]
        if holdout.far_ahead(self._average(goals[-1]), self.predicted):
            self.weigh(goals.pop(), outright=True)
        for weights in goals:
            self.weigh(weights)

    def add_margin(self, scale: np.ndarray) -> None:
        """A quantile lies some multiple of the row's error from the centre, whatever its sign."""
        holdout = self.holdout
        margins = fit_lines(holdout, scale[None], holdout.target - self.predicted)
        change = holdout.apply(margins, scale[None])
        share = holdout.safe_share(self.predicted, change, margin_caution(holdout.loss))
        self.shares[MARGIN] = share
        self.margin = float(share * margins[-1, 0])
        self.margins = share * change
        self.predicted = self.predicted + self.margins

    def regress(self) -> None:
        """Weights that allow for members who err together, and then every coefficient."""
        holdout = self.holdout
        features, origin = self.frame.features(self.block, self.used, self.mix)
        target = (holdout.target - self.margins - origin) / self.frame.unit
        penalty = np.linalg.inv(LOOSENESS * prior(self.mix, self.variance)) * self.variance
        fits = LeastSquares(holdout, features, target, self.coef[-1], penalty)
        centre = fits.nonnegative(offset=True)
        goals = [(JOINT, fits.nonnegative(offset=False))]
        if fits.rows[-1] > CAUTIOUS_ROWS:
            goals.append((REGRESSION, fits.ridge(centre, fits.rows[-1] / CAUTIOUS_ROWS)))
        goals.append((REGRESSION, fits.ridge(centre, 1.0)))
        for kind, goal in goals:
            change = self.frame.unit * holdout.apply(goal - self.coef, features)
            self._move(goal, change, holdout.safe_share(self.predicted, change, FREE_CAUTION), kind)

    def rescale(self) -> None:
        """A slope and an offset for the blend as it stands."""
        holdout = self.holdout
        _, origin, reach = self.frame.levels(self.block, self.used)
        features = np.stack([self.predicted - self.margins - origin, self.frame.unit * reach])
        lines = fit_lines(holdout, features, holdout.target - self.predicted)
        goal = self.coef * (1 + lines[:, :1])
        goal[:, -1] += lines[:, 1]
        change = holdout.apply(lines, features)
        self._move(goal, change, holdout.safe_share(self.predicted, change, FREE_CAUTION), LINE)

    def _average(self, coef: np.ndarray) -> np.ndarray:
        weights = coef[:, : self.members]
        weights = weights / weights.sum(1, keepdims=True)
        totals = self.holdout.apply(weights, self.block[:, 0])
        return totals if self.used.all() else totals / self.holdout.apply(weights, self.used)

    def _move(self, goal: np.ndarray, change: np.ndarray, share: float, kind: str) -> None:
        self.coef = self.coef + share * (goal - self.coef)
        self.predicted = self.predicted + share * change
        self.shares[kind] = max(share, self.shares[kind])
