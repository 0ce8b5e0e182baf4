"""The expected size of each row's error, below the prediction and above it.

The logarithm of each size is linear in the row's features, as in `stats.sizes`. They are the
members' spread about the prediction, its size, who answered, to which side the members lean, a
piecewise linear function of the prediction, and each leading member's own distance.
"""

from dataclasses import dataclass, replace

import numpy as np

from consensa._utils.order import median, quantiles
from consensa.engine.intervals.deviations import Deviations
from consensa.stats.sizes import LARGEST_RATIO, fit_log_scale

# The piecewise linear function has a knot near every eighth quantile of the predictions.
KNOTS = 9
# The first three features are the spread, the size and the number of answers. They matter most in a
# table of large and small series, and are nearly free of penalty.
COARSE_FEATURES = 3
# The finer features, and any difference between the two sides, are fitted only from this many
# independent rows. With fewer they cost more in noise than they gain.
MANY_ROWS = 1_000
# These are the ridge penalties of the three kinds, in rows' worth.
COARSE, FINE, BY_SIDE = 3.0, 150.0, 150.0
# A trial with one member out has this weight, since that is by far the commonest case in service.
ONE_OUT_WEIGHT = 30
# So many features come before those between the knots, and those of the leading members.
OTHER_FEATURES = 5
# In `absence`, the leading members come after an intercept, the share in use and the count.
OTHER_ABSENCES = 3
# This is added to a member's relative distance, so that exact agreement has a logarithm.
LEAST_DISTANCE = 0.5


@dataclass(frozen=True)
class Widths:
    floors: np.ndarray  # added to the spread, and to the prediction's size, before logarithms
    knots: np.ndarray
    ranges: np.ndarray  # (2, features): the lowest and highest at fitting
    coef: np.ndarray  # (2, 1 + features): for errors below and above
    absence: np.ndarray  # (1 + absence features): the log factor for members that are out

    @classmethod
    def fit(cls, rows: Deviations, errors: np.ndarray, weight: np.ndarray) -> "Widths":
        floors = np.array([_small(rows.spread), _small(np.abs(rows.prediction))])
        knots = quantiles(rows.prediction, np.linspace(0.01, 0.99, KNOTS))
        raw = _features(rows, floors, knots)
        ranges = np.stack([raw.min(1), raw.max(1)])
        mean = raw.mean(1)
        deviation = np.where(ranges[1] - ranges[0] > 1e-9, raw.std(1), np.inf)
        features = np.vstack([np.ones(len(errors)), (raw - mean[:, None]) / deviation[:, None]])
        worth = row_worth(errors)
        sizes, weight = np.abs(errors), weight * worth
        penalty = np.r_[0, [COARSE] * COARSE_FEATURES, [FINE] * (len(raw) - COARSE_FEATURES)]
        many = worth * len(errors) >= MANY_ROWS
        fitted = slice(None if many else 1 + COARSE_FEATURES)
        coef = np.zeros((2, len(features)))
        coef[:, fitted] = fit_log_scale(features[fitted], sizes, weight, penalty[fitted])
        if many:
            sizes = sizes * np.exp(-coef[0] @ features)
            penalty = np.r_[COARSE, [BY_SIDE] * len(raw)]
            for own, side in zip(coef, (errors < 0, errors > 0), strict=True):
                own += fit_log_scale(features[:, side], sizes[side], weight[side], penalty)
        slopes = coef[:, 1:] / deviation
        coef = np.c_[coef[:, 0] - slopes @ mean, slopes]
        return cls(floors, knots, ranges, coef, np.zeros(OTHER_ABSENCES + len(rows.used)))

    def with_absences(self, rows: Deviations, errors: np.ndarray, weight: np.ndarray) -> "Widths":
        """Learn what it costs to lose members, by a ridge regression of the growth of the errors.

        `rows` repeats the same few for each trial. The first trial leaves out nobody, and the next
        ones each leading member alone.
        """
        ratios = np.minimum(np.abs(self.standardise(rows, errors)), LARGEST_RATIO)
        sizes = ratios.reshape(-1, len(weight)) @ weight + 1e-300
        features = (_absences(rows).reshape(-1, len(sizes), len(weight)) @ weight).T / weight.sum()
        changes = features[1:] - features[0]
        growth = np.log(sizes[1:] / sizes[0])
        weighted = changes.T * np.where(np.arange(len(growth)) < len(rows.used), ONE_OUT_WEIGHT, 1)
        ridge = 1e-2 * np.eye(changes.shape[1])
        slopes = np.linalg.solve(weighted @ changes + ridge, weighted @ growth)
        return replace(self, absence=np.r_[-slopes @ features[0], slopes])

    def __call__(self, rows: Deviations) -> np.ndarray:
        """(2, rows)."""
        raw = _features(rows, self.floors, self.knots)
        inside = raw.clip(self.ranges[0, :, None], self.ranges[1, :, None])
        logs = self.coef[:, :1] + self.coef[:, 1:] @ inside
        # Past the widest spread at fitting, errors are taken to grow in proportion to it.
        logs += np.maximum(raw[0] - inside[0], 0)
        return np.exp(logs + self.absence[0] + self.absence[1:] @ _absences(rows))

    def standardise(self, rows: Deviations, errors: np.ndarray) -> np.ndarray:
        below, above = self(rows)
        return errors / np.where(errors < 0, below, above)


def row_worth(errors: np.ndarray) -> float:
    """What a row is worth beside an independent one, where errors run on from row to row.

    It is `(1 - r) / (1 + r)`, as for a first-order autoregression, with `r` that of their signs.
    """
    signs = np.sign(errors - median(errors))
    carried = max(float(signs[1:] @ signs[:-1]) / len(signs), 0)
    return (1 - carried) / (1 + carried)


def _small(values: np.ndarray) -> float:
    positive = values[values > 0]
    return float(quantiles(positive, 0.01)) if len(positive) else 1.0


def _features(rows: Deviations, floors: np.ndarray, knots: np.ndarray) -> np.ndarray:
    spread = rows.spread + floors[0]
    steps = np.diff(knots)[:, None]
    ramps = (rows.prediction - knots[:-1, None]).clip(0, steps) / (steps + 1e-300)
    return np.vstack(
        [
            np.log(spread),
            np.log(np.abs(rows.prediction) + floors[1]),
            np.log(rows.answers),
            np.log(rows.share),
            rows.lean / spread,
            ramps,
            np.log(np.where(rows.used, rows.distances, rows.spread) / spread + LEAST_DISTANCE),
        ]
    )


def _absences(rows: Deviations) -> np.ndarray:
    return np.vstack([-np.log(rows.share), 1 / rows.answers, ~rows.used])
