"""Weights that follow each member's confidence on the row.

Do, Nguyen, Nguyen, Luong, Liew and McCall, "Confidence in prediction: an approach for dynamic
weighted ensemble". Equation numbers are theirs.
"""

from typing import Self

import numpy as np

from consensa.errors import InputError
from consensa.jit import kernel
from consensa.methods import kernels, logistic
from consensa.methods.examples import Examples
from consensa.methods.quadratic import Quadratic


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
            from scipy.optimize import minimize

            options = {"ftol": 1e-9, "gtol": 1e-6, "maxiter": 300}
            thresholds = minimize(
                objective, thresholds, jac=True, method="L-BFGS-B", options=options
            ).x
            curve = list(np.minimum.accumulate(curve))  # a line search's misses are passes too
        self.loss_curve_ = np.array(curve)
        self.typical_ = np.array(
            [
                np.quantile(own[own > -np.inf], [0.17, 0.5, 0.83])
                if (own > -np.inf).any()
                else np.zeros(3)
                for own in e.T
            ]
        )
        self._adopt(-thresholds)
        self._measure(examples)
        return self

    def _measure(self, examples: Examples) -> None:
        """The curvature, and how thresholds make up for a member's `e_k p_k` term."""
        members, sample = len(self.coef_), examples.sample(600_000)
        both = np.zeros((2 * members, 2 * members))
        for block, used, _, weight in sample.batches():
            slopes, rest = self._terms(block, used, self.coef_)
            p = np.empty(block.shape[:0:-1])
            kernels.softmax(self._scores(block, used, self.coef_[:, None]), p)
            both += logistic.curvature(np.concatenate([slopes, rest]), p.T, weight, bias=False)
        both *= examples.weight.sum() / sample.weight.sum()
        self.owner_, self.prior_ = np.arange(members), np.eye(members) / 4
        self._bend(both[:members, :members] + 0.1 * np.eye(members))
        self.uncertainty_ = np.linalg.inv(self.curvature_ + np.eye(members))
        self.make_up_ = both[members:, :members] @ self.inverse_

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        return self._restrict(self.coef_ + ~subsets @ self.make_up_, subsets)

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        gates = self._parts(block, used)
        kernels.softmax(kernels.weighted_sum(block, gates).astype(np.float32), out)
        shut = np.flatnonzero(~gates.any(0))
        if len(shut):
            out[shut] = ((block[..., shut] * used[:, None, shut]).sum(0) / used[:, shut].sum(0)).T

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return _gates(block, used, self.row_weights(used))

    @staticmethod
    def _scores(block: np.ndarray, used: np.ndarray, coef: np.ndarray) -> np.ndarray:
        return kernels.weighted_sum(block, _gates(block, used, coef)).astype(np.float32)

    @staticmethod
    def _terms(block: np.ndarray, used: np.ndarray, coef: np.ndarray) -> tuple[np.ndarray, ...]:
        """A member's score as `coef * slope + rest`. A shut gate leaks, so that it can reopen."""
        gates = _gates(block, used, coef[:, None])
        slope = np.where(gates > 0, 1.0, 0.1) * used
        return slope[:, None] * block, (gates - coef[:, None] * slope)[:, None] * block

    def _linearise(
        self, block: np.ndarray, used: np.ndarray, coef: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        slopes, rest = self._terms(block, used, np.maximum(coef, -1))
        return slopes, rest.sum(0) + np.einsum("kn,kj,jcn->cn", ~used, self.make_up_, slopes)

    def _adopt(self, coef: np.ndarray) -> None:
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
