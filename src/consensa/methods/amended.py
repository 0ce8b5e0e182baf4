"""A fitted method that has gained members. It serves every method, so none needs code for it."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from consensa.losses import Loss
from consensa.methods.base import Method
from consensa.methods.examples import Batch
from consensa.methods.numbers.bounds import Bounds
from consensa.methods.solvers.newcomer import STRIDE, Newcomer
from consensa.panel.answers import Answers
from consensa.stats.sizes import Sizes


class Amended(Method):
    """`Amended.of(method, classes, loss).with_member()` has one more member.

    The members are those of `base_`, and then the newcomers. Each newcomer is stacked on the blend
    of all before it, as `Newcomer` describes. Until it has earned a part, it is used only where
    nobody else answers.
    """

    base_: Method
    classes_: int  # a number is one class
    loss_: Loss
    newcomers_: tuple[Newcomer, ...] = ()
    # Newcomers are judged against `base_` as it was when the stride began, so that what they learn
    # does not depend on how rows are batched.
    earlier_: Method
    labelled_ = 0

    @classmethod
    def of(cls, method: Method, classes: int, loss: Loss) -> "Amended":
        if isinstance(method, cls):
            return method
        amended = cls()
        amended.base_ = amended.earlier_ = method
        amended.classes_, amended.loss_ = classes, loss
        return amended.derive()

    def with_member(self) -> "Amended":
        """With one more member, the last."""
        amended = copy.copy(self)
        amended.newcomers_ = (*self.newcomers_, Newcomer.start(self.classes_))
        return amended.derive()

    def derive(self) -> "Amended":
        everyone = np.ones((len(self.newcomers_), 1), bool)
        rest, theirs = self._newcomers_shares(everyone, np.ones(1, bool))
        self.weights_ = np.r_[rest * self.base_.weights_, theirs[:, 0]]
        self.choice_ = self.base_.choice_
        return self

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.base_.name

    @property
    def fitted(self) -> int:
        """How many members `base_` has."""
        return len(self.base_.weights_)

    @property
    def precision(self) -> Any:  # type: ignore[override]
        return self.base_.precision

    @property
    def abstainers_(self) -> np.ndarray | None:
        return self._for_members(getattr(self.base_, "abstainers_", None))

    @property
    def silence_(self) -> np.ndarray | None:
        return self._for_members(getattr(self.base_, "silence_", None))

    def _for_members(self, values: np.ndarray | None) -> np.ndarray | None:
        if values is None:
            return None
        none = np.zeros_like(values, shape=(len(self.newcomers_), *values.shape[1:]))
        return np.concatenate([values, none])

    def combine(self, block: np.ndarray, used: np.ndarray, out: np.ndarray) -> None:
        self._combine(_Blocks(self, block, used), out)

    def combine_answers(self, answers: Answers, out: np.ndarray) -> None:
        self._combine(_Lists(self, answers), out)

    def learn(self, batch: Batch) -> None:
        for rows in self._strides(len(batch.target)):
            block, used, target, weight = batch.take(rows)
            self._learn(_Blocks(self, block, used), target, weight)

    def learn_answers(self, answers: Answers, target: np.ndarray, weight: np.ndarray) -> None:
        for rows in self._strides(len(target)):
            starts = answers.starts[rows.start : rows.stop + 1]
            own = slice(starts[0], starts[-1])
            part = Answers(starts - starts[0], answers.who[own], answers.values[:, own].copy())
            self._learn(_Lists(self, part), target[rows], weight[rows])

    def forget(self, member: int) -> None:
        if member < self.fitted:
            self.base_ = copy.copy(self.base_)
            self.base_.forget(member)
        else:
            newcomers = list(self.newcomers_)
            newcomers[member - self.fitted] = Newcomer.start(self.classes_)
            self.newcomers_ = tuple(newcomers)
        self.derive()

    def shares(self, block: np.ndarray, used: np.ndarray) -> np.ndarray:
        given = _Blocks(self, block, used)
        rest, theirs = self._newcomers_shares(given.new_used, given.heard)
        own = np.zeros((self.fitted, len(rest)))
        if given.heard.any():
            own[:, given.heard] = self.base_.shares(given.block, given.used)
        return np.concatenate([rest * own, theirs])

    def answer_shares(self, answers: Answers) -> np.ndarray:
        given = _Lists(self, answers)
        rest, theirs = self._newcomers_shares(given.new_used, given.heard)
        old, rows = answers.who < self.fitted, answers.rows
        shares = np.empty(len(old))
        shares[old] = rest[rows[old]] * self.base_.answer_shares(given.answers)
        shares[~old] = theirs[answers.who[~old] - self.fitted, rows[~old]]
        return shares

    def _newcomers_shares(
        self, used: np.ndarray, heard: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The share that is left to `base_` on each row, and that of each newcomer."""
        rest, shares = 1.0 * heard, np.zeros(used.shape)
        for k, newcomer in enumerate(self.newcomers_):
            share = used[k] * np.where(heard, newcomer.share, 1.0)
            rest, shares = rest * (1 - share), shares * (1 - share)
            shares[k], heard = share, heard | used[k]
        return rest, shares

    def _combine(self, given: "_Blocks | _Lists", out: np.ndarray) -> None:
        given.combine(self.base_, out)
        if not given.heard.all() or any(newcomer.earned for newcomer in self.newcomers_):
            out[:] = self._stack(given, out).T

    def _stack(
        self,
        given: "_Blocks | _Lists",
        base: np.ndarray,
        labels: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """The result, (classes, rows). With a target and weights, newcomers also learn."""
        loss, heard = self.loss_, given.heard
        blend = loss.transform(np.array(base.T, np.float64))
        scale = getattr(self.base_, "sizes_", Sizes()).of(np.abs(blend[0]))
        newcomers = list(self.newcomers_)
        for k, (answer, used) in enumerate(zip(given.new, given.new_used, strict=True)):
            answer, both = loss.transform(answer), used & heard
            pair = blend[:, both], answer[:, both]
            if labels is not None and both.any():
                seen = *pair, loss.transform(labels[0][both]), labels[1][both]
                if self.classes_ == 1:
                    newcomers[k] = newcomers[k].observe_numbers(*seen, scale[both], loss)
                else:
                    newcomers[k] = newcomers[k].observe_classes(*seen)
            blend[:, both] = newcomers[k].combine(*pair, scale[both])
            blend[:, used & ~heard] = answer[:, used & ~heard]
            heard = heard | used
        if labels is not None:
            self.newcomers_ = tuple(newcomers)
        if self.classes_ > 1:
            return blend
        bounds = getattr(self.base_, "bounds_", Bounds(negative=1))
        lowest = np.where(given.new_used, given.new[:, 0], np.inf).min(0, initial=np.inf)
        lowest = np.minimum(lowest, np.where(given.heard, base[:, 0], np.inf))
        return bounds.clip(
            loss.restore(np.maximum(blend, 0) if loss.logarithmic else blend), lowest
        )

    def _strides(self, count: int) -> Iterator[slice]:
        ends = [*range(STRIDE - self.labelled_ % STRIDE, count, STRIDE), count]
        return map(slice, [0, *ends], ends)

    def _learn(self, given: "_Blocks | _Lists", target: np.ndarray, weight: np.ndarray) -> None:
        self.loss_.check(target)
        base = np.empty((len(target), self.classes_), self.precision)
        given.combine(self.earlier_, base)
        self._stack(given, base, (target, weight))
        self.base_ = copy.copy(self.base_)
        if given.heard.any():
            given.teach(self.base_, target, weight)
        self.labelled_ += len(target)
        if self.labelled_ % STRIDE == 0:
            self.earlier_ = self.base_
            self.newcomers_ = tuple(newcomer.step() for newcomer in self.newcomers_)
        self.derive()


class _Blocks:
    """A block, divided between the base's members and the newcomers."""

    def __init__(self, method: Amended, block: np.ndarray, used: np.ndarray) -> None:
        count = method.fitted
        self.new, self.new_used = block[count:], used[count:]
        self.heard = np.asarray(used[:count].any(0))  # the base can answer these rows
        self.block = block[:count].compress(self.heard, -1)
        self.used = used[:count].compress(self.heard, -1)

    def combine(self, base: Method, out: np.ndarray) -> None:
        part = np.empty((self.used.shape[1], out.shape[1]), out.dtype)
        if len(part):
            base.combine(self.block, self.used, part)
        out[:] = 0
        out[self.heard] = part

    def teach(self, base: Method, target: np.ndarray, weight: np.ndarray) -> None:
        base.learn(Batch(self.block, self.used, target[self.heard], weight[self.heard]))


class _Lists:
    """The same for a crowd's answers."""

    def __init__(self, method: Amended, answers: Answers) -> None:
        count, rows = method.fitted, len(answers.counts)
        new = answers.who >= count
        places = answers.who[new] - count, answers.rows[new]
        self.new = np.zeros((len(method.newcomers_), len(answers.values), rows))
        self.new_used = np.zeros((len(method.newcomers_), rows), bool)
        self.new[places[0], :, places[1]] = answers.values[:, new].T
        self.new_used[places] = True
        self.answers = answers.keep(~new)
        self.heard = self.answers.counts > 0

    def combine(self, base: Method, out: np.ndarray) -> None:
        out[:] = 0
        base.combine_answers(self.answers, out)

    def teach(self, base: Method, target: np.ndarray, weight: np.ndarray) -> None:
        base.learn_answers(self.answers, target, weight)
