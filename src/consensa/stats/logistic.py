"""The penalised conditional logit, of which logistic and softmax regression are special cases.

Each row `i` chooses one of its candidates `c`, which are usually the classes::

    P(c | i) = softmax_c(base[c, i] + sum_d coef[d] * features[d, c, i] + offset[c])

A fit is the posterior mode under a Gaussian prior. `fit` finds it by Newton's method, which suits
up to a few hundred coefficients. `fit_large` finds it by L-BFGS, for models whose features are too
many to hold as an array.

McFadden, "Conditional logit analysis of qualitative choice behavior".
"""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

# With more classes than this, too few rows stand behind each one to give it an offset, and the
# offsets' Hessian grows too costly.
MOST_OFFSETS = 100
# Newton's method stops after a step that promised less than this gain in log-posterior. Such a
# step is a seventh of a posterior standard deviation long, and leaves about the square of that.
LEAST_GAIN = 0.01
# A step is halved until it gains. One that is a millionth of Newton's and still loses is rounding.
MOST_HALVINGS = 20
# L-BFGS stops when no slope exceeds this. In whitened units it is the distance that is left to the
# mode, in posterior standard deviations.
LEAST_SLOPE = 0.02
# A step of L-BFGS must gain this share of what its slope promised. Newton's gains a half, so one
# that gains less has overshot.
SUFFICIENT = 0.1
# L-BFGS keeps this many past steps. A pass over the rows costs far more than a longer memory does.
MEMORY = 20


class Design(NamedTuple):
    """What the scores of some rows are made of.

    A `base` of -inf takes a candidate from a row, so rows may differ in how many they have. With
    `offsets`, the coefficients end with one for each class.
    """

    features: np.ndarray  # (coefficients, classes, rows), finite
    base: np.ndarray | float = 0.0  # (classes, rows), or whatever broadcasts to that
    offsets: bool = False

    @classmethod
    def binary(cls, features: np.ndarray) -> "Design":
        """Logistic regression: `features`, (coefficients, rows), give the log-odds of class 1."""
        return cls(np.stack([np.zeros_like(features), features], axis=1))

    def scores(self, coef: np.ndarray) -> np.ndarray:
        """(classes, rows)."""
        size, classes, rows = self.features.shape
        scores = (coef[:size] @ self.features.reshape(size, classes * rows)).reshape(classes, rows)
        return scores + self.base + (coef[size:, None] if self.offsets else 0)

    def probabilities(self, coef: np.ndarray) -> np.ndarray:
        """(classes, rows)."""
        return softmax(self.scores(coef))

    def sums(self, values: np.ndarray) -> np.ndarray:
        """For each coefficient, the sum of its feature times `values`, (classes, rows)."""
        sums = self.features.reshape(len(self.features), values.size) @ values.ravel()
        return np.concatenate([sums, values.sum(1)]) if self.offsets else sums

    def information(self, p: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The Hessian of the log-loss where the probabilities are `p`, (classes, rows). It is the
        weighted sum of each row's covariance of the features under `p`, and needs no labels."""
        features = self.features
        p = p.astype(features.dtype, order="C")
        if len(p) == 2:  # Only the difference between two classes counts, which halves the work.
            root = np.sqrt(p[0] * p[1] * weight, dtype=np.float64)
            flat = (features[:, 1] - features[:, 0]) * root
            cross = np.outer(flat @ root, [-1, 1])
        else:
            root = np.sqrt(p * weight.astype(features.dtype))
            centred = features - np.einsum("dcn,cn->dn", features, p)[:, None]
            centred *= root
            flat = centred.reshape(len(features), p.size).astype(np.float64, copy=False)
            cross = np.einsum("dcn,cn->dc", centred, root, dtype=np.float64)
        if not self.offsets:
            return flat @ flat.T
        p = p / p.sum(0, dtype=np.float64)
        among_offsets = np.diag(p @ weight) - (p * weight) @ p.T
        return np.block([[flat @ flat.T, cross], [cross.T, among_offsets]])


def softmax(scores: np.ndarray) -> np.ndarray:
    """Along the first axis."""
    odds = np.exp(scores - scores.max(0))
    return odds / odds.sum(0)


def soften(p: np.ndarray, power: float = 0.6) -> np.ndarray:
    """Flatter probabilities, (classes, rows), at which to measure the information for a model
    that may turn out less sure. Rows that are certain under `p` would otherwise carry no weight."""
    p = p**power
    return p / p.sum(0)


def counts_of(labels: np.ndarray, weight: np.ndarray, classes: int) -> np.ndarray:
    """Class indexes in the form that `fit` takes."""
    return (np.arange(classes)[:, None] == labels) * weight


def fit(
    design: Design,
    counts: np.ndarray,
    precision: np.ndarray,
    *,
    centre: np.ndarray | None = None,
    start: np.ndarray | None = None,
    lower: np.ndarray | None = None,
    steps: int = 50,
) -> np.ndarray:
    """The coefficients, none below `lower`, that minimise::

        -sum(counts * log P) + (coef - centre) @ precision @ (coef - centre) / 2

    `counts`, (classes, rows), is the weight with which each row chose each candidate, so it holds
    weighted labels, soft labels and binomial counts alike. `precision` is a matrix or its diagonal.
    The centre is 0 by default, and the search starts there. One step from the fit to all rows is
    nearly a fit to most of them, which makes cross-validation cheap.
    """
    precision = np.diag(precision) if precision.ndim == 1 else precision
    mean = np.zeros(len(precision)) if centre is None else centre
    lower = np.full(len(precision), -np.inf) if lower is None else lower
    weight, chosen = counts.sum(0), np.flatnonzero(counts)
    chosen_counts = counts.ravel()[chosen]

    def evaluate(coef: np.ndarray) -> tuple[float, np.ndarray]:
        scores = design.scores(coef)
        scores -= scores.max(0)
        odds = np.exp(scores)
        totals = odds.sum(0)
        loss = weight @ np.log(totals) - chosen_counts @ scores.ravel()[chosen]
        return loss + (coef - mean) @ precision @ (coef - mean) / 2, odds / totals

    coef = np.maximum(mean if start is None else start, lower)
    loss, p = evaluate(coef)
    for _ in range(steps):
        gradient = design.sums(p * weight - counts) + precision @ (coef - mean)
        step = _bounded_step(gradient, design.information(p, weight) + precision, coef - lower)
        if abs(gradient @ step) / 2 < LEAST_GAIN:
            return np.maximum(coef - step, lower)
        for _ in range(MOST_HALVINGS):
            new_loss, p = evaluate(coef - step)
            if new_loss < loss:
                break
            step /= 2
        else:
            break
        coef, loss = np.maximum(coef - step, lower), new_loss
    return coef


def _bounded_step(gradient: np.ndarray, hessian: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The step, to be subtracted, that minimises the quadratic model with `step <= room`.

    It is the active-set method of Nocedal and Wright, "Numerical Optimization".
    """
    if np.isinf(room).all():
        return np.linalg.solve(hessian, gradient)
    step = np.zeros(len(room))
    held = (room <= 0) & (gradient > 0)
    for _ in range(4 * len(room)):  # Rounding could otherwise hold and release one for ever.
        free = ~held
        move = np.zeros(len(room))
        move[free] = np.linalg.solve(hessian[np.ix_(free, free)], (gradient - hessian @ step)[free])
        reach = np.divide(room - step, move, out=np.full(len(room), np.inf), where=move > 0)
        step += min(reach.min(), 1) * move
        pull = np.where(held, gradient - hessian @ step, 0)
        if reach.min() < 1:
            held[reach.argmin()] = True
        elif pull.min() < 0:
            held[pull.argmin()] = False
        else:
            break
    return step


class Block(NamedTuple):
    """Coefficients, (..., size), for `fit_large`. Each matrix is (size, size) or its diagonal."""

    start: np.ndarray
    centre: np.ndarray | float  # of the prior
    precision: np.ndarray
    whitening: np.ndarray  # from `whiten`; a rough one only costs more passes


def fit_large(
    log_loss: Callable[..., tuple[float, Sequence[np.ndarray]]],
    blocks: Sequence[Block],
    rounds: int,
    tolerance: float,
) -> list[np.ndarray]:
    """Each block's coefficients at the posterior mode, or after so many rounds of L-BFGS, or once
    a round gains less than `tolerance` of the loss.

    `log_loss` takes an array for each block, and returns the rows' loss and its gradient in each.
    """
    ends = list(accumulate(block.start.size for block in blocks))

    def unpack(x: np.ndarray) -> list[np.ndarray]:
        return [
            start + _times(x[end - start.size : end].reshape(start.shape), whitening)
            for (start, _, _, whitening), end in zip(blocks, ends, strict=True)
        ]

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        coefs = unpack(x)
        loss, gradients = log_loss(*coefs)
        slopes = []
        for block, coef, gradient in zip(blocks, coefs, gradients, strict=True):
            departure = coef - block.centre
            pull = _times(departure, block.precision)
            loss += np.vdot(pull, departure) / 2
            slopes.append(_times(gradient + pull, block.whitening.T).ravel())
        return loss, np.concatenate(slopes)

    # These products are too small to gain from threads, which only get in each other's way.
    with _blas().limit(limits=1):
        return unpack(_lbfgs(objective, ends[-1], rounds, tolerance))


def _lbfgs(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    size: int,
    rounds: int,
    tolerance: float,
) -> np.ndarray:
    """Minimise a strictly convex function of whitened unknowns, from zero, by the two-loop
    recursion of Nocedal and Wright, "Numerical Optimization".

    Whitening makes the gradient nearly Newton's step, so it is tried in full. SciPy's search starts
    with a step of unit length, which wastes passes, and its set-up costs more than a small fit.
    """
    x = np.zeros(size)
    loss, gradient = objective(x)
    past: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=MEMORY)
    for _ in range(rounds):
        if np.abs(gradient).max() < LEAST_SLOPE:
            break
        step, shares = gradient.copy(), []
        for move, change, curvature in reversed(past):
            shares.append(move @ step / curvature)
            step -= shares[-1] * change
        if past:
            _, change, curvature = past[-1]
            step *= curvature / (change @ change)
        for move, change, curvature in past:
            step += (shares.pop() - change @ step / curvature) * move
        for _ in range(MOST_HALVINGS):
            new_loss, new_gradient = objective(x - step)
            promised = gradient @ step
            if new_loss < loss - SUFFICIENT * promised:
                break
            # Go to the lowest point of the parabola through what is known, but not too far back.
            step *= max(promised / (2 * (new_loss - loss + promised)), 0.1)
        else:
            break
        change = gradient - new_gradient
        if step @ change > 0:  # Only rounding can make it otherwise.
            past.append((step, change, step @ change))
        gained, x, loss, gradient = loss - new_loss, x - step, new_loss, new_gradient
        if gained < tolerance * max(loss, 1):
            break
    return x


def whiten(hessian: np.ndarray) -> np.ndarray:
    """`W` with `W @ hessian @ W.T = I`. In its units a posterior with this Hessian is round, so
    that a search needs few passes. A diagonal gives a diagonal."""
    if hessian.ndim == 1:
        return hessian**-0.5
    values, vectors = np.linalg.eigh(hessian)
    return (vectors / np.sqrt(np.maximum(values, 1e-14 * values.max(initial=0)))).T


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _times(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return values * matrix if matrix.ndim == 1 else values @ matrix
