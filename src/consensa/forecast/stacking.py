"""A ridge regression of the pool's error on the members' distances from it.

Skill favours members that are good alone. This finds those whose errors offset the others'. A
member that is new or absent has no part in it, so the rest keep their coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from consensa.forecast import bias, pooling
from consensa.forecast.table import pick, ratio
from consensa.forecast.trial import SURE, Lesson

REACH = 1.5  # a distance counts up to this many times the members' mean distance
RIDGES = (40.0, 0.4, 4.0, 400.0)  # in rows with no error, for each member; the usual first
MOST_MEMBERS = 200  # the work grows with the cube of their number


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


def fit(lesson: Lesson, pooled: np.ndarray, point: np.ndarray) -> tuple[Stack | None, np.ndarray]:
    """The stack if held-out rows bear it out, and the held-out points with it added."""
    if not 1 < len(lesson.forecasts.members) <= MOST_MEMBERS:
        return None, point
    points = lesson.forecasts.points
    distances = np.empty(points.shape, np.float32)  # in units of each row's size
    for rows in pooling.chunks(points):
        distances[rows] = _distances(points[rows], pooled[rows]) * ratio(1, lesson.size[rows, None])

    def steps(solved: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        coefficients = solved.astype(np.float32)[lesson.holdout.fold[rows]]
        return np.einsum("rm,rm->r", distances[rows], coefficients) * lesson.size[rows]

    trial = lesson.point_trial()
    present = point[trial.rows]
    solutions = _solutions(lesson, distances, bias.scaled_residual(lesson, point))
    tried = ((solved, present + steps(solved, trial.rows)) for solved in solutions)
    chosen = trial.choose_if_promising(present, tried, SURE)
    if chosen is None:
        return None, point
    return Stack(chosen[-1].copy()), point + steps(chosen, slice(None))


def _solutions(lesson: Lesson, distances: np.ndarray, residual: np.ndarray) -> Iterator[np.ndarray]:
    """Coefficients (folds, members) for each ridge."""
    holdout = lesson.holdout
    members = distances.shape[1]
    grams = np.empty((holdout.count, members, members))
    moments = np.empty((holdout.count, members, 1))
    for block, rows in enumerate(holdout.blocks()):
        features = distances[rows].astype(float)
        grams[block] = features.T @ features
        moments[block, :, 0] = residual[rows] @ features
    one_row = np.trace(grams.sum(0)) / distances.size
    if one_row > 0:
        fade = holdout.fades[0]
        gram = holdout.learnt(grams, fade)
        moment = holdout.learnt(moments, fade)
        for ridge in RIDGES:
            yield np.linalg.solve(gram + ridge * members * one_row * np.eye(members), moment)[
                ..., 0
            ]
