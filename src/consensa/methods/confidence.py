"""Weights that follow each member's confidence on the row.

Do, Nguyen, Nguyen, Luong, Liew and McCall, "Confidence in prediction: an approach for dynamic
weighted ensemble". Equation numbers are theirs.
"""

from typing import Self

import numpy as np

from consensa._jit import kernel
from consensa.errors import InputError
from consensa.methods.examples import Examples
from consensa.methods.solvers import kernels
from consensa.methods.solvers.quadratic import Quadratic
from consensa.methods.solvers.scores import softmax
from consensa.stats import logistic

# The curvature is stored at these thresholds and interpolated between them, so no rows are kept.
KNOTS = np.array([-1, 0, 0.35, 0.65, 0.85])


class Confidence(Quadratic):
    """`softmax(sum_k max(0, e_k - thresholds_[k]) p_k)`, where the confidence `e_k` is the member's
    top probability less the average of its others (equations 1 to 4).

    Thresholds minimise the log-loss from a start at zero. `solver="lbfgs"` runs to convergence;
    `"sgd"` is the paper's mini-batch descent, and the other options are for it alone.
    `loss_curve_` is the training loss at the start and after each pass over the rows.

    Where every gate is shut, equation 4 gives a tie. Training uses that, but the prediction there
    is the members' mean.
    """

    name = "confidence"
    takes_numbers = False
    linear = False

    def __init__(
        self,
        *,
        solver: str = "lbfgs",
        epochs: int = 50,
        batch_size: int = 16,
        learning_rate: float = 0.001,
    ) -> None:
        self.solver, self.epochs = solver, epochs
        self.batch_size, self.learning_rate = batch_size, learning_rate

    @property
    def thresholds_(self) -> np.ndarray:
        return -self.coef_

    def fit(self, examples: Examples) -> Self:
        if self.solver not in ("lbfgs", "sgd"):
            raise InputError(f"solver is {self.solver!r}; it must be 'lbfgs' or 'sgd'.")
        if self.epochs < 0 or self.batch_size < 1 or not self.learning_rate > 0:
            raise InputError("epochs must be 0 or more, and batch_size and learning_rate positive.")
        examples = examples.labelled()
        members = len(examples.panel.members)
        p = np.empty((len(examples), members, examples.panel.width), np.float32)
        e = np.empty(p.shape[:2], np.float32)
        for rows, block, used in examples.panel.blocks():
            p[rows], e[rows] = block.transpose(2, 0, 1), _confidence(block, used).T
        data = p, e, examples.target.astype(np.intp), examples.weight / examples.weight.mean()
        thresholds, curve = np.zeros(members), []

        def objective(trial: np.ndarray) -> tuple[float, np.ndarray]:
            gradient = np.zeros(members)
            loss = _loss_and_gradient(*data, np.arange(len(p)), trial, gradient)
            curve.append(loss)
            return loss, gradient

        if self.solver == "sgd":
            rng = np.random.default_rng(examples.seed)
            objective(thresholds)
            for _ in range(self.epochs):
                order = rng.permutation(len(p))
                _epoch(*data, order, thresholds, self.batch_size, float(self.learning_rate))
                objective(thresholds)
        else:
            from scipy.optimize import minimize  # It is slow to import.

            options = {"ftol": 1e-9, "gtol": 1e-6, "maxiter": 300}
            thresholds = minimize(
                objective, thresholds, jac=True, method="L-BFGS-B", options=options
            ).x
            curve = list(np.minimum.accumulate(curve))  # a line search's misses are passes too
        self.loss_curve_ = np.array(curve)
        self.typical_ = np.sort(e[:: 1 + len(e) // 5000], axis=0).T
        self.typical_ = self.typical_[
            :, np.linspace(0, self.typical_.shape[1] - 1, 22).astype(int)[1:-1]
        ]
        self.adopt(-thresholds)
        self._measure(examples)
        return self

    def lay_out(self, members: int) -> None:
        self.owner_ = np.arange(members)
        self.prior_ = np.eye(members) / 4

    def _measure(self, examples: Examples) -> None:
        """The log-loss's curvature along each member's gates at the knots."""
        members, sample = len(self.coef_), examples.sample(400_000)
        self.gram_ = np.zeros((members * len(KNOTS),) * 2)
        for block, used, _, weight in sample.batches():
            p = np.empty(block.shape[:0:-1])
            softmax(_scores(block, _gates(block, used, self.coef_[:, None])), p)
            gates = np.maximum(_confidence(block, used)[:, None] - KNOTS[:, None], 0)
            features = (gates[:, :, None] * block[:, None]).reshape(-1, *block.shape[1:])
            self.gram_ += logistic.Design(features).information(logistic.soften(p.T), weight)
        self.gram_ *= examples.weight.sum() / sample.weight.sum()
        self.lay_out(members)
        slopes = _on_knots(np.minimum(self.thresholds_, 0.9)[None])[1]
        self.set_hessian(self._along(slopes)[0] + 0.1 * np.eye(members))
        self.uncertainty_ = np.linalg.inv(self.hessian_ + np.eye(members))

    def _along(self, slopes: np.ndarray) -> np.ndarray:
        """The curvature in the thresholds, (subsets, members, members)."""

        def between_knots() -> np.ndarray:
            size = slopes.shape[1:]
            steps = np.diff(np.diff(self.gram_.reshape(size * 2), axis=1, append=0), append=0)
            return steps.reshape(self.gram_.shape)

        # A threshold moves weight from one knot to the next, and to no other.
        sizes, places = slopes.min(2), slopes.argmin(2) + np.arange(0, len(self.gram_), len(KNOTS))
        products = self.recall("steps", between_knots)[places[:, :, None], places[:, None]]
        return products * sizes[:, :, None] * sizes[:, None]

    def _restrict(self, coef: np.ndarray, subsets: np.ndarray) -> np.ndarray:
        """Gates open and shut as others make up for a member, so this takes Gauss-Newton steps,
        from the fitted thresholds and from open gates."""
        short = np.flatnonzero(~subsets.all(1))
        ridge = 1e-3 * np.eye(subsets.shape[1])
        for rows in np.array_split(short, 1 + len(short) * ridge.size // 400_000):
            goals, lowest = _on_knots(-coef[rows])[0], np.full(len(rows), np.inf)
            for thresholds in (-coef[rows], np.minimum(-coef[rows], -0.01)):
                moving = np.arange(len(rows))
                for _ in range(8):
                    if not len(moving):
                        break
                    (values, slopes), kept = _on_knots(thresholds), subsets[rows[moving], :, None]
                    gap = values * kept - goals[moving]
                    projected = (gap.reshape(len(moving), -1) @ self.gram_).reshape(gap.shape)
                    loss = (projected * gap).sum((1, 2))
                    better = loss < lowest[moving]
                    lowest[moving[better]] = loss[better]
                    coef[rows[moving[better]]] = -thresholds[better]
                    gradient = (projected * slopes * kept).sum(2, keepdims=True)
                    step = np.linalg.solve(self._along(slopes * kept) + ridge, gradient)[..., 0]
                    # A gate that is nearly shut has little slope, and would overshoot.
                    floor, far = np.where(thresholds > 0, -0.01, -np.inf), abs(step).max(1) > 1e-4
                    thresholds, moving = np.maximum(thresholds - step, floor)[far], moving[far]
        return coef

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        gates = self._parts(block, used)
        softmax(_scores(block, gates), out)
        shut = np.flatnonzero(~gates.any(0))
        if len(shut):
            out[shut] = ((block[..., shut] * used[:, None, shut]).sum(0) / used[:, shut].sum(0)).T

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return _gates(block, used, self.row_weights(used))

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # A shut gate keeps a little slope, so that labels can open it again.
        gates = _gates(
            block, used, self._restrict(np.tile(coef, (used.shape[1], 1)), used.T).T.copy()
        )
        slopes = self._stand_in(np.where(gates > 0, 1.0, 0.1)[:, None] * block, used)
        return slopes, kernels.weighted_sum(block, gates) - np.einsum("k,kcn->cn", coef, slopes)

    def adopt(self, coef: np.ndarray) -> None:
        self.coef_ = coef
        gates = np.maximum(self.typical_ + coef[:, None], 0).sum(1) + 1e-300
        self.weights_ = gates / gates.sum()


def _confidence(block: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Equation 1 for probabilities that add up to one; no answer shuts any gate."""
    width = block.shape[1]
    return np.where(used, (block.max(1) * width - 1) / (width - 1), -np.inf)


def _gates(block: np.ndarray, used: np.ndarray, coef: np.ndarray) -> np.ndarray:
    """Equation 2."""
    return np.maximum(_confidence(block, used) + coef, 0)


def _scores(block: np.ndarray, gates: np.ndarray) -> np.ndarray:
    """Equation 3."""
    return kernels.weighted_sum(block, gates).astype(np.float32)


def _on_knots(thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gate as a mixture of the gates at the knots, and that mixture's derivative.

    Below zero this is exact. A gate at 1 or above is shut.
    """
    edges = np.r_[KNOTS, 1.0]
    left = np.searchsorted(edges, thresholds, side="right").clip(1, len(KNOTS))[..., None] - 1
    width = np.diff(edges)[left]
    along, knots = (thresholds[..., None] - edges[left]) / width, np.arange(len(KNOTS))
    at_left, at_right = (knots == left) * (thresholds[..., None] < 1), knots == left + 1
    return at_left * (1 - along) + at_right * along, (1.0 * at_right - at_left) / width


@kernel
def _loss_and_gradient(
    p: np.ndarray,
    e: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    rows: np.ndarray,
    thresholds: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """The mean loss over `rows` (equation 5); writes its gradient (equations 7 to 10)."""
    _, members, classes = p.shape
    scores, loss = np.empty(classes), 0.0
    gradient.fill(0)
    for i in rows:
        scores.fill(0)
        for k in range(members):
            gate = e[i, k] - thresholds[k]
            if gate > 0:
                for c in range(classes):
                    scores[c] += gate * p[i, k, c]
        top, total, true = scores.max(), 0.0, scores[labels[i]]
        for c in range(classes):
            scores[c] = np.exp(scores[c] - top)
            total += scores[c]
        share = weight[i] / len(rows)
        loss += share * (top + np.log(total) - true)
        for k in range(members):
            if e[i, k] > thresholds[k]:
                expected = 0.0
                for c in range(classes):
                    expected += scores[c] * p[i, k, c]
                gradient[k] -= share * (expected / total - p[i, k, labels[i]])
    return loss


@kernel
def _epoch(
    p: np.ndarray,
    e: np.ndarray,
    labels: np.ndarray,
    weight: np.ndarray,
    order: np.ndarray,
    thresholds: np.ndarray,
    batch_size: int,
    rate: float,
) -> None:
    """Equation 11, once for each mini-batch."""
    gradient = np.empty(len(thresholds))
    for start in range(0, len(order), batch_size):
        rows = order[start : start + batch_size]
        _loss_and_gradient(p, e, labels, weight, rows, thresholds, gradient)
        for k in range(len(thresholds)):
            thresholds[k] -= rate * gradient[k]
