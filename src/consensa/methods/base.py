"""What every method does."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np

from consensa._utils.memo import Memo
from consensa.errors import InputError
from consensa.methods.choice import Choice
from consensa.methods.examples import Batch, Examples
from consensa.methods.solvers import kernels
from consensa.methods.solvers.subsets import group_rows
from consensa.panel.answers import Answers
from consensa.panel.gather import same_on_all_rows

MOST_KNOWN = 250_000  # weights that are kept for subsets which may come again
_ALIKE = np.empty(0, np.int32)


class Method(Memo):
    """Fits on examples, then combines whichever members are in use on each row.

    A method of your own needs only a `fit` that sets `weights_`, one number of 0 or more for each
    member. It then predicts the weighted average of the members in use.

    Blocks are (members, classes, rows) and zero where there is no answer. `used` is
    (members, rows), with at least one member on each row.
    """

    name: ClassVar[str]  # by default the class's, in lower case
    needs_labels: ClassVar[bool] = True
    takes_numbers: ClassVar[bool] = True
    weighs_members: ClassVar[bool] = True  # whether the fit itself sets a useless member aside
    takes_crowds: ClassVar[bool] = False  # whether it has the methods that work on `Answers`
    precision: ClassVar[Any] = np.float64  # of probabilities; numbers always get float64

    weights_: np.ndarray  # each member's overall share
    choice_: Choice | None = None  # where the fit chose how far to depart from the plain rule

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    def choose(self, examples: Examples) -> "Method":
        """The method to fit: this one, or another that suits these examples better."""
        return self

    def fit(self, examples: Examples) -> Self:
        raise NotImplementedError

    def check_fitted(self, members: int) -> None:
        """Refuse a fit that breaks the contract, which would otherwise show as wrong results."""
        weights = np.asarray(getattr(self, "weights_", np.nan), float)
        if (
            weights.shape != (members,)
            or not (weights >= 0).all()
            or not 0 < weights.sum() < np.inf
        ):
            raise InputError(
                f"{type(self).__name__}.fit must set weights_ to {members} finite numbers, one for "
                "each member, that are 0 or more and not all 0."
            )
        if not np.isclose(weights.sum(), 1, rtol=1e-9) or not isinstance(self.weights_, np.ndarray):
            self.weights_ = weights / weights.sum()

    def learn(self, batch: Batch) -> None:
        """Follow labelled rows. Fitted arrays are replaced, never changed: copies share them."""

    def forget(self, member: int) -> None:
        """Let labels reweigh a retrained member quickly."""

    def solve(self, subsets: np.ndarray) -> np.ndarray:
        """The weights, (subsets, weights), for each row of a (subsets, members) mask."""
        weights = subsets * self.weights_
        # Where only members without weight are left, they count equally.
        weights = np.where(weights.any(1, keepdims=True), weights, subsets)
        return weights / weights.sum(1, keepdims=True)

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
        table, which = self.subset_weights(used)
        return table.take(which, axis=1) if len(which) else table

    def subset_weights(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(weights, subsets), and each row's subset, unless there is only one."""
        if used.shape[1] == 1 or same_on_all_rows(used):
            key = (used if used.shape[1] == 1 else used[:, 0]).tobytes()
            return self.recall(key, lambda: self.solve(used.T[:1]).T.copy()), _ALIKE
        first, which = group_rows(used)
        subsets = np.ascontiguousarray(used.T[first])
        known: dict[bytes, Any] = self.recall("subsets", dict)
        keys = subsets.view(f"V{len(used)}").ravel().tolist()
        columns: list[Any] = list(map(known.get, keys))
        if new := [j for j, column in enumerate(columns) if column is None]:
            for j, column in zip(new, self.solve(subsets[new]), strict=True):
                columns[j] = column
            if (len(known) + len(new)) * len(columns[0]) < MOST_KNOWN:
                known.update(zip(keys, columns, strict=True))
        return np.array(columns).T.copy(), which

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        """`combine` for a crowd."""
        raise NotImplementedError

    def answer_shares(self, answers: Answers) -> np.ndarray:
        """Each answer's part in its row."""
        raise NotImplementedError

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        """`learn` for a crowd."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **options: Any) -> Self:
        vars(self).update(vars(type(self)(**self.get_params() | options)))
        return self

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({options})"
