"""A ridge regression of the pool's error on the members' distances from it.

Skill favours members that are good alone. This finds those whose errors offset the others'
(Breiman, "Stacked regressions"). With `d` the distances and `r` the error, both over the row's
size, the coefficients are `(d'd + ridge I)^-1 d'r`. A member that is new or absent has no part.
"""

from dataclasses import dataclass

import numpy as np

from consensa.forecast import bias, pooling
from consensa.forecast.table import pick, ratio
from consensa.forecast.trial import SIGNIFICANT, TrainingSet

REACH = 1.5  # A distance counts up to this many mean distances, so that no outlier is magnified.
# The ridge is in rows with no error, for each member. Members that nearly coincide need it heavy.
RIDGE = 40.0
HUBER = 2.0  # An error counts up to this many sizes, which steadies the fit under heavy tails.
MOST_MEMBERS = 200  # The work grows with the cube of their number.


@dataclass(frozen=True)
class Stack:
    coefficients: np.ndarray

    def shares(self, points: np.ndarray, pooled: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The part of each member's distance from the pool that is added to it."""
        counted = _distances(points, pooled)
        whole = np.abs(points - pooled[:, None])
        return ratio(np.abs(counted), whole) * pick(self.coefficients, columns, 0.0)

    def of(self, points: np.ndarray, pooled: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.einsum("rm,m->r", _distances(points, pooled), pick(self.coefficients, columns, 0))


def _distances(points: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    reach = REACH * pooling.spread(points, pooled)[:, None]
    distances = points - pooled[:, None]
    np.copyto(distances, 0, where=np.isnan(distances))
    return np.clip(distances, -reach, reach, out=distances)


def fit(
    data: TrainingSet, pooled: np.ndarray, point: np.ndarray
) -> tuple[Stack | None, np.ndarray]:
    """The stack if held-out rows bear it out, and the held-out points with it added."""
    points, holdout, members = data.forecasts.points, data.holdout, len(data.forecasts.members)
    if data.wave or not 1 < members <= MOST_MEMBERS:
        return None, point
    residual = bias.scaled_residual(data, point).clip(-HUBER, HUBER)
    distances = np.empty(points.shape, np.float32)
    for rows in pooling.chunks(points):
        distances[rows] = _distances(points[rows], pooled[rows]) * ratio(1, data.size[rows, None])
    grams = np.empty((holdout.count, members, members))
    moments = np.empty((holdout.count, members, 1))
    for block, within in enumerate(holdout.blocks()):
        features = distances[within].astype(float)
        grams[block], moments[block, :, 0] = features.T @ features, residual[within] @ features
    ridge = RIDGE * (np.trace(grams.sum(0)) / len(points) or 1) * np.eye(members)
    gram, moment = (holdout.learnt(each, bias.FADE) for each in (grams, moments))
    solved = np.linalg.solve(gram + ridge, moment)[..., 0]
    steps = np.einsum("rm,rm->r", distances, solved.astype(np.float32)[holdout.fold])
    stacked, trial = point + steps * data.size, data.trial()
    stack = trial.choose(point[trial.rows], [(Stack(solved[-1]), stacked[trial.rows])], SIGNIFICANT)
    return stack, point if stack is None else stacked
