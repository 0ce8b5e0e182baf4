"""What the fixed rules share. They learn nothing from the rows."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Self

import numpy as np

from consensa.errors import InputError
from consensa.methods.base import Method
from consensa.methods.examples import Examples
from consensa.panel.answers import Answers


class Rule(Method):
    """Treats all members alike."""

    needs_labels = False
    weighs_members = False
    takes_crowds = True

    def fit(self, examples: Examples) -> Self:
        members = len(examples.panel.members)
        self.weights_ = np.full(members, 1 / members)
        return self

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        for rows, places, block in answers.blocks():
            part = np.empty((len(rows), out.shape[1]))
            self.combine(block, np.ones(places.shape, bool), part)
            out[rows] = part

    def answer_shares(self, answers: Answers) -> np.ndarray:
        shares = np.empty(len(answers.who))
        for _, places, block in answers.blocks():
            shares[places] = self.shares(block, np.ones(places.shape, bool))
        return shares


class WeightedRule(Rule):
    """A weighted average, with equal weights unless the user sets them. A member whose weight is
    zero counts only on rows that no other answered."""

    given_: np.ndarray  # the weights in the members' order, before they are scaled

    def __init__(self, *, weights: Sequence[float] | Mapping[str, float] | None = None) -> None:
        self.weights = weights

    def fit(self, examples: Examples) -> Self:
        return self.weigh(_in_order(self.weights, list(examples.panel.members)))

    def weigh(self, given: np.ndarray) -> Self:
        self.given_, self.weights_ = given, given / given.sum()
        return self

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        parts, rows = self._answer_parts(answers), answers.rows
        totals = np.bincount(rows, parts, len(out))
        for c, values in enumerate(self._counted(answers.values)):
            out[:, c] = np.bincount(rows, parts * values, len(out)) / np.where(totals, totals, 1)

    def answer_shares(self, answers: Answers) -> np.ndarray:
        parts, rows = self._answer_parts(answers), answers.rows
        return parts / np.bincount(rows, parts)[rows]

    def _answer_parts(self, answers: Answers) -> np.ndarray:
        parts, rows = self.given_[answers.who], answers.rows
        return np.where(np.bincount(rows, parts)[rows] > 0, parts, 1.0)

    def _counted(self, values: np.ndarray) -> np.ndarray:
        """What is averaged, for answers of (classes, answers)."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}()" if self.weights is None else super().__repr__()


def _in_order(weights: Any, members: list[str]) -> np.ndarray:
    if weights is None:
        return np.ones(len(members))
    if hasattr(weights, "keys"):
        by_name = {str(name): weight for name, weight in weights.items()}
        for name in sorted(by_name.keys() - set(members)):
            raise InputError(f"weights names {name!r}, which is no member.", member=name)
        for name in sorted(set(members) - by_name.keys()):
            raise InputError(f"weights has no entry for member {name!r}.", member=name)
        weights = [by_name[name] for name in members]
    if np.asarray(weights, object).shape != (len(members),):
        raise InputError(
            f"weights must hold {len(members)} numbers, one for each member, or map their names to "
            f"numbers; it is {weights!r}."
        )
    for name, weight in zip(members, weights, strict=True):
        if not isinstance(weight, Real) or not 0 <= float(weight) < np.inf:
            raise InputError(
                f"the weight of member {name!r} is {weight!r}; it must be a finite number of 0 or "
                "more.",
                member=name,
            )
    if not any(weights):
        raise InputError("all weights are 0; at least one member must count.")
    return np.array(weights, float)
