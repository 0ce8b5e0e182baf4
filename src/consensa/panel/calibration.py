"""Turn confidences and scores into probabilities, by what a fit found them to be worth.

They are gathered into a block as they came, and replaced there. A label with a confidence takes a
member's first two channels, for its class index and the confidence. Scores take one for each class.
"""

from typing import NamedTuple

import numpy as np

from consensa._simd.jit import helper, kernel
from consensa.panel.kinds import Kind

KNOTS = 16  # of a curve; they are quantiles of the member's values at fit, so some may be equal
GRADES = 3  # of confidence, evenly spaced by rank, at which a label's mistakes are counted
FOLDS = 5  # of a fit's rows; each is read by a calibration that was fitted on the others
MOST_LOG_ODDS = 30.0  # of a score; beyond this, float32 would round a probability to 0


class Confidences(NamedTuple):
    """Each array has an entry for each curve."""

    knots: np.ndarray  # (curves, KNOTS)
    ranks: np.ndarray  # (curves, KNOTS): the share of the confidences at fit that are below each
    right: np.ndarray  # (curves, classes, KNOTS): how often each label is right at each knot
    right_unstated: np.ndarray  # (curves, classes): the same where no confidence is given
    mistakes: np.ndarray  # (curves, classes or 1, GRADES, classes): the odds of each if it is wrong
    limits: np.ndarray  # (curves, 2): a confidence beyond these is on another scale


class Scores(NamedTuple):
    """A class's log-odds are its offset plus the curve at its score. With two classes, the first's
    are 0, and the curve is taken at the difference of their scores."""

    knots: np.ndarray  # (curves, KNOTS)
    log_odds: np.ndarray  # (curves, KNOTS)
    offsets: np.ndarray  # (curves, classes)


class Calibration(NamedTuple):
    """The curves for all members of a blend that need one. Members of a crowd may share a curve."""

    confidence_curve: np.ndarray  # (members,): each one's place in `confidences`, or -1
    score_curve: np.ndarray
    confidences: Confidences | None
    scores: Scores | None
    cross_fitted: bool = False  # if so, each curve is followed by those of the other folds

    @classmethod
    def neutral(cls, kinds: tuple[Kind, ...], width: int) -> "Calibration | None":
        """What serves until a fit: labels are taken as certain, and scores as log-odds."""
        confident = np.array([kind is Kind.CONFIDENCE for kind in kinds])
        scored = np.array([kind is Kind.SCORE for kind in kinds])
        if not confident.any() and not scored.any():
            return None
        knots = np.linspace(-1, 1, KNOTS)[None]
        certain = Confidences(
            knots,
            np.zeros((1, KNOTS)),
            np.ones((1, width, KNOTS)),
            np.ones((1, width)),
            np.ones((1, 1, GRADES, width)),
            np.array([[-np.inf, np.inf]]),
        )
        return cls(
            np.where(confident, 0, -1),
            np.where(scored, 0, -1),
            certain if confident.any() else None,
            Scores(knots, knots, np.zeros((1, width))) if scored.any() else None,
        )

    @property
    def members(self) -> np.ndarray:
        """Which members it applies to."""
        return (self.confidence_curve >= 0) | (self.score_curve >= 0)

    def spread(self, places: np.ndarray, members: int) -> "Calibration":
        """For a larger panel, in which this one's members have these places."""
        curves = np.full((2, members), -1)
        curves[:, places] = self.confidence_curve, self.score_curve
        return self._replace(confidence_curve=curves[0], score_curve=curves[1])

    def off_scale(self, members: np.ndarray | int, stated: np.ndarray) -> np.ndarray:
        """Which confidences are so far from those at fit that their scale must have changed."""
        assert self.confidences is not None
        low, high = self.confidences.limits[self.confidence_curve[members]].T
        return ((stated < low) | (stated > high)) & np.isfinite(stated)

    def apply(self, block: np.ndarray, rows: slice | np.ndarray) -> None:
        """Change a block of float64 in place. `rows` are its rows' numbers in the input."""
        folds = fold_of(rows) if self.cross_fitted else _ONE_FOLD
        if self.confidences is not None:
            _from_confidences(block, self.confidence_curve, folds, *self.confidences[:-1])
        if self.scores is not None:
            _from_scores(block, self.score_curve, folds, *self.scores)

    def apply_to_answers(self, values: np.ndarray, who: np.ndarray, rows: np.ndarray) -> None:
        """The same for a list of answers, (classes, answers), with each one's member and row."""
        folds = fold_of(rows) if self.cross_fitted else 0
        if self.confidences is not None:
            curves = np.where(
                self.confidence_curve[who] < 0, -1, self.confidence_curve[who] + folds
            )
            _from_confidences(values[None], _ONE_FOLD, curves, *self.confidences[:-1])
        if self.scores is not None:
            curves = np.where(self.score_curve[who] < 0, -1, self.score_curve[who] + folds)
            _from_scores(values[None], _ONE_FOLD, curves, *self.scores)


_ONE_FOLD = np.zeros(1, np.int64)


def fold_of(rows: slice | np.ndarray) -> np.ndarray:
    """Steps of the golden ratio spread rows evenly, whatever period their classes may have."""
    numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
    return (numbers * (5**0.5 - 1) / 2 % 1 * FOLDS).astype(np.int64)


@helper
def _segment(knots: np.ndarray, curve: int, value: float) -> tuple[int, float]:
    """The knot before a value, and how far the value is towards the next, from 0 to 1."""
    before = 0
    for j in range(1, KNOTS - 1):
        before += knots[curve, j] <= value
    low = knots[curve, before]
    high = knots[curve, before + 1]
    return before, 1.0 if value >= high else max((value - low) / (high - low), 0.0)


@kernel
def _from_confidences(
    block: np.ndarray,
    curves: np.ndarray,
    steps: np.ndarray,
    knots: np.ndarray,
    ranks: np.ndarray,
    right: np.ndarray,
    right_unstated: np.ndarray,
    mistakes: np.ndarray,
) -> None:
    """Member k's curve on row i is `curves[k] + steps[i]`. One step may stand for all rows."""
    members, classes, rows = block.shape
    for k in range(members):
        for i in range(rows if curves[k] >= 0 else 0):
            curve = curves[k] + steps[min(i, len(steps) - 1)]
            if curve < 0 or not block[k, 0, i] >= 0:
                continue
            label = int(block[k, 0, i])
            chance = right_unstated[curve, label]
            rank = 0.5
            if np.isfinite(block[k, 1, i]):
                j, part = _segment(knots, curve, block[k, 1, i])
                chance = (1 - part) * right[curve, label, j] + part * right[curve, label, j + 1]
                rank = (1 - part) * ranks[curve, j] + part * ranks[curve, j + 1]
            line = min(label, mistakes.shape[1] - 1)
            grade = min(max(int(rank * (GRADES - 1)), 0), GRADES - 2)
            part = rank * (GRADES - 1) - grade
            others = 0.0
            for c in range(classes):
                lower = mistakes[curve, line, grade, c]
                odds = lower + part * (mistakes[curve, line, grade + 1, c] - lower)
                block[k, c, i] = odds
                others += odds * (c != label)
            for c in range(classes):
                block[k, c, i] *= (1 - chance) / others
            block[k, label, i] = chance


@helper
def _log_odds(knots: np.ndarray, log_odds: np.ndarray, curve: int, score: float) -> float:
    """Past its ends a curve goes on at its mean slope, so that a change of scale shows."""
    j, part = _segment(knots, curve, score)
    inside = (1 - part) * log_odds[curve, j] + part * log_odds[curve, j + 1]
    low = knots[curve, 0]
    high = knots[curve, KNOTS - 1]
    if low <= score <= high or low == high:
        return inside
    slope = (log_odds[curve, KNOTS - 1] - log_odds[curve, 0]) / (high - low)
    beyond = slope * (score - min(max(score, low), high))
    return inside + min(max(beyond, -MOST_LOG_ODDS), MOST_LOG_ODDS)


@kernel
def _from_scores(
    block: np.ndarray,
    curves: np.ndarray,
    steps: np.ndarray,
    knots: np.ndarray,
    log_odds: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """As `_from_confidences`. A class without a score, where others have one, gets the lowest."""
    members, classes, rows = block.shape
    for k in range(members):
        for i in range(rows if curves[k] >= 0 else 0):
            curve = curves[k] + steps[min(i, len(steps) - 1)]
            if curve < 0:
                continue
            if classes == 2:
                margin = block[k, 1, i] - block[k, 0, i]
                odds = offsets[curve, 1] + _log_odds(knots, log_odds, curve, margin)
                chance = 1 / (1 + np.exp(-odds)) if np.isfinite(margin) else np.nan
                block[k, 0, i] = 1 - chance
                block[k, 1, i] = chance
                continue
            top = -np.inf
            any_score = False
            for c in range(classes):
                score = block[k, c, i]
                any_score |= np.isfinite(score)
                odds = min(log_odds[curve, 0], log_odds[curve, KNOTS - 1])
                if np.isfinite(score):
                    odds = _log_odds(knots, log_odds, curve, score)
                block[k, c, i] = odds + offsets[curve, c]
                top = max(top, block[k, c, i])
            total = 0.0 if any_score else np.nan
            for c in range(classes):
                block[k, c, i] = np.exp(block[k, c, i] - top)
                total += block[k, c, i]
            for c in range(classes):
                block[k, c, i] /= total
