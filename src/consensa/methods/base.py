"""What every method does."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np

from consensa.answers import Answers
from consensa.methods import kernels
from consensa.methods.examples import Batch, Examples


class Method:
    """Fits on examples, then combines whichever members are in use on each row.

    Blocks are (members, classes, rows) and zero where there is no answer. `used` is
    (members, rows), with at least one member on each row. Unless a method says otherwise, it has
    one weight for each member and predicts their weighted average.
    """

    name: ClassVar[str]
    needs_labels: ClassVar[bool] = True
    takes_numbers: ClassVar[bool] = True
    weighs_members: ClassVar[bool] = True  # whether the fit itself sets a useless member aside
    takes_crowds: ClassVar[bool] = False  # whether it has the methods that work on `Answers`
    averages: ClassVar[bool] = False  # whether the result is always the plain mean
    precision: ClassVar[Any] = np.float64  # of probabilities; numbers always get float64

    weights_: np.ndarray  # each member's overall share

    def fit(self, examples: Examples) -> Self:
        raise NotImplementedError

    def learn(self, batch: Batch) -> None:
        """Follow labelled rows. Fitted arrays are replaced, never changed: copies share them."""

    def forget(self, member: int) -> None:
        """Let labels reweigh a retrained member quickly."""

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        """The weights, (subsets, weights), for each row of a (subsets, members) mask."""
        return subsets / subsets.sum(1, keepdims=True)

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        """Write predictions to `out`, (rows, classes)."""
        kernels.average(block, self.row_weights(used), out)

    def shares(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Each member's part in each row, (members, rows), adding up to one."""
        parts = np.abs(self._parts(block, used)) * used
        parts = np.where(parts.any(0), parts, used)
        return parts / parts.sum(0)

    def _parts(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return self.row_weights(used)

    def row_weights(self, used: np.ndarray) -> np.ndarray:
        """(weights, rows), or (weights, 1) where all rows use the same members."""
        if used.shape[1] > 1 and not kernels.same_on_all_rows(used):
            packed = np.ascontiguousarray(np.packbits(used, axis=0).T)
            keys = packed.view(f"V{packed.shape[1]}").ravel()
            _, first, which = np.unique(keys, return_index=True, return_inverse=True)
            return self.solve(used.T[first]).T.take(which, axis=1)
        solved = self.__dict__.setdefault("_solved", {})
        key = used[:, 0].tobytes()
        weights = solved.get(key)
        if weights is None:
            if len(solved) >= 256:
                solved.clear()
            weights = solved[key] = np.ascontiguousarray(self.solve(used.T[:1]).T)
        return weights

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        """`combine` for a crowd."""
        raise NotImplementedError

    def answer_shares(self, answers: Answers) -> np.ndarray:
        """Each answer's part in its row."""
        raise NotImplementedError

    def learn_answers(self, answers: Answers, target: np.ndarray) -> None:
        """`learn` for a crowd."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **options: Any) -> Self:
        vars(self).update(vars(type(self)(**self.get_params() | options)))
        return self

    def __getstate__(self) -> dict[str, Any]:
        # Copies and saved files go without the cache, which holds only for the present weights.
        return {name: value for name, value in vars(self).items() if name != "_solved"}

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({options})"
