"""Turn confidences and scores into probabilities, by what a fit found them to be worth.

They are gathered into a block as they came, and replaced there. A label with a confidence takes a
member's first two channels, for its class index and the confidence. Scores take one for each class.
"""

from typing import Any, NamedTuple

import numpy as np

from consensa.panel import curves
from consensa.panel.curves import GRADES, KNOTS
from consensa.panel.kinds import Kind
from consensa.stats.folds import scattered


class Confidences(NamedTuple):
    """Each array has an entry for each curve."""

    knots: np.ndarray  # (curves, KNOTS)
    ranks: np.ndarray  # (curves, KNOTS): the share of the confidences at fit that are below each
    right: np.ndarray  # (curves, classes, KNOTS): how often each label is right at each knot
    right_unstated: np.ndarray  # (curves, classes): the same where no confidence is given
    mistakes: np.ndarray  # (curves, classes or 1, GRADES, classes): what is true if it is wrong
    limits: np.ndarray  # (curves, 2): a confidence beyond these is on another scale


class Scores(NamedTuple):
    """A class's log-odds are its offset plus the curve at its score. With two classes, the first's
    are 0, and the curve is taken at the difference of their scores."""

    knots: np.ndarray  # (curves, KNOTS)
    log_odds: np.ndarray  # (curves, KNOTS)
    offsets: np.ndarray  # (curves, classes)
    limits: np.ndarray  # (curves, 2)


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
        unlimited = np.array([[-np.inf, np.inf]])
        certain = Confidences(
            knots,
            np.zeros((1, KNOTS)),
            np.ones((1, width, KNOTS)),
            np.ones((1, width)),
            np.full((1, 1, GRADES, width), 1 / width),
            unlimited,
        )
        return cls(
            np.where(confident, 0, -1),
            np.where(scored, 0, -1),
            certain if confident.any() else None,
            Scores(knots, knots, np.zeros((1, width)), unlimited) if scored.any() else None,
        )

    @property
    def members(self) -> np.ndarray:
        """Which members it applies to."""
        return (self.confidence_curve >= 0) | (self.score_curve >= 0)

    def spread(self, places: np.ndarray, members: int) -> "Calibration":
        """For a larger panel, in which this one's members have these places."""
        confidence_curve, score_curve = np.full((2, members), -1)
        confidence_curve[places] = self.confidence_curve
        score_curve[places] = self.score_curve
        return self._replace(confidence_curve=confidence_curve, score_curve=score_curve)

    def joined(self, other: "Calibration") -> "Calibration":
        """For this one's members, followed by the other's."""
        confidence_curve, confidences = _joined(
            self.confidence_curve, self.confidences, other.confidence_curve, other.confidences
        )
        score_curve, scores = _joined(
            self.score_curve, self.scores, other.score_curve, other.scores
        )
        return Calibration(confidence_curve, score_curve, confidences, scores)

    @classmethod
    def unneeded(cls, members: int) -> "Calibration":
        """For members that give neither confidences nor scores."""
        return cls(np.full(members, -1), np.full(members, -1), None, None)

    def limits(self) -> np.ndarray:
        """(members, 2): values beyond these are so far from those at fit that the member's scale
        must have changed."""
        limits = np.tile([-np.inf, np.inf], (len(self.score_curve), 1))
        kinds = (self.confidence_curve, self.confidences), (self.score_curve, self.scores)
        for places, tables in kinds:
            if tables is not None:
                limits[places >= 0] = tables.limits[places[places >= 0]]
        return limits

    def apply(self, block: np.ndarray, rows: slice | np.ndarray) -> None:
        """Change a block of float64 in place. `rows` are its rows' numbers in the input."""
        folds = _ONE_FOLD
        if self.cross_fitted:
            folds = scattered(np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows)
        if self.confidences is not None:
            curves.from_confidences(block, self.confidence_curve, folds, *self.confidences[:-1])
        if self.scores is not None:
            curves.from_scores(block, self.score_curve, folds, *self.scores[:-1])

    def apply_to_answers(self, values: np.ndarray, who: np.ndarray, rows: np.ndarray) -> None:
        """The same for a list of answers, (classes, answers), with each one's member and row."""
        folds = scattered(rows) if self.cross_fitted else 0
        if self.confidences is not None:
            own = np.where(self.confidence_curve[who] < 0, -1, self.confidence_curve[who] + folds)
            curves.from_confidences(values[None], _ONE_FOLD, own, *self.confidences[:-1])
        if self.scores is not None:
            own = np.where(self.score_curve[who] < 0, -1, self.score_curve[who] + folds)
            curves.from_scores(values[None], _ONE_FOLD, own, *self.scores[:-1])


_ONE_FOLD = np.zeros(1, np.int64)


def _joined(
    places: np.ndarray, curves: Any, more_places: np.ndarray, more: Any
) -> tuple[np.ndarray, Any]:
    """Two tables of curves as one, and each member's place in it."""
    if curves is None or more is None:
        return np.r_[places, more_places], curves or more
    fields = []
    for pair in zip(curves, more, strict=True):
        # One table may hold the mistakes for each label, and the other for all labels together.
        shape = np.broadcast_shapes(*(own.shape[1:] for own in pair))
        fields.append(np.concatenate([np.broadcast_to(own, (len(own), *shape)) for own in pair]))
    moved = np.where(more_places < 0, -1, more_places + len(curves.knots))
    return np.r_[places, moved], type(curves)(*fields)
