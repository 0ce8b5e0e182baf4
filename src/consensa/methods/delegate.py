"""Methods that fit one of several models, by the task and by how the answers are spread."""

import copy
from typing import Any, Self

import numpy as np

from consensa.methods.base import Method
from consensa.methods.examples import Batch
from consensa.panel.answers import Answers


class Delegate(Method):
    """Passes every call on to `model_`, whose fitted attributes are its own."""

    needs_labels = False
    takes_crowds = True

    model_: Method

    @property
    def precision(self) -> Any:  # type: ignore[override]
        return self.model_.precision

    def __getattr__(self, name: str) -> Any:
        if name == "model_" or not name.endswith("_") or name.startswith("_"):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.model_, name)

    def _delegate_to(self, model: Method) -> Self:
        self.model_ = model
        self.choice_ = model.choice_
        return self

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        self.model_.combine(block, used, out)

    def shares(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        return self.model_.shares(block, used)

    def learn(self, batch: Batch) -> None:
        self._own_model().learn(batch)

    def forget(self, member: int) -> None:
        self._own_model().forget(member)

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        self.model_.combine_answers(answers, out)

    def answer_shares(self, answers: Answers) -> np.ndarray:
        return self.model_.answer_shares(answers)

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        self._own_model().learn_answers(answers, target, weight)

    def _own_model(self) -> Method:
        """Copies of the method share their model until one of them changes it."""
        self.model_ = copy.copy(self.model_)
        return self.model_
