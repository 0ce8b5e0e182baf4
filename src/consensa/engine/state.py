"""All that changes while a blend is in service."""

import copy
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from consensa.engine.model import Model
from consensa.engine.passes import CrowdPass, Pass
from consensa.health import Health, Reference, Watch
from consensa.health.cases import Log
from consensa.health.crowd import CrowdWatch, Norms
from consensa.health.reference import Units
from consensa.methods.examples import Batch
from consensa.panel import Panel, answers
from consensa.panel.answers import Answers

RETIRED = "it was retired"
T = TypeVar("T")


def _snapshot(value: T) -> T:
    """`copy.copy` without its cost, which would show in a one-row call."""
    twin = object.__new__(type(value))
    twin.__dict__ = value.__dict__.copy()
    return twin


class Stream:
    """A call works on a snapshot, which replaces the state only on success."""

    kind_of_pass: ClassVar[type[Pass]]
    watch: Any

    def __init__(self, model: Model) -> None:
        self.method, self.rows, self.watch = model.method, 0, None
        self.retired: dict[int, int] = {}  # the member, and the row from which

    def draft(self) -> Self:
        draft = _snapshot(self)
        draft.watch = self.watch and _snapshot(self.watch)
        return draft

    def health(self, members: int) -> list[Health]:
        health = [Health()] * members if self.watch is None else self.watch.health()
        for k, row in self.retired.items():
            health[k] = Health("excluded", RETIRED, row)
        return health

    def retire(self, member: int) -> None:
        self.retired = {member: self.rows} | self.retired

    def reset(self, member: int) -> None:
        self.retired = {k: row for k, row in self.retired.items() if k != member}
        self.method = copy.copy(self.method)
        self.method.forget(member)
        if self.watch is not None:
            self.watch.forget(member)


class State(Stream):
    kind_of_pass = Pass
    watch: Watch | None

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if isinstance(model.reference, Reference) and model.self_correct:
            names = [] if model.classes is None else [repr(c) for c in model.classes.tolist()]
            self.watch = Watch(model.reference, names)
            for k in model.misfits:
                self.watch.bar(k, "it was already out of line with the others at fitting")

    def silence_retired(self, answered: np.ndarray) -> None:
        for k in self.retired:
            answered[k] = False

    def judge(
        self, log: Log, block: np.ndarray, answered: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
        self.silence_retired(answered)
        if self.watch is None:
            return block, answered, answered, bool(answered.all())
        block, used, whole = self.watch.step(block, answered, log)
        return block, answered, used, whole

    def learn(self, panel: Panel, target: np.ndarray, reference: Units | None) -> None:
        self.method = copy.copy(self.method)
        for rows, block, answered in panel.blocks(self.method.precision):
            self.silence_retired(answered)
            known = np.flatnonzero(~np.isnan(target[rows]) & answered.any(0))
            block, answered = block.take(known, 2), answered.take(known, 1)
            labels = target[rows][known]
            if self.watch is None:
                self._teach(
                    block, reference.credible(block, answered) if reference else answered, labels
                )
            else:
                for part, repaired, used in self.watch.learn(block, answered, labels):
                    self._teach(repaired, used, labels[part])

    def _teach(self, block: np.ndarray, used: np.ndarray, labels: np.ndarray) -> None:
        rows = np.flatnonzero(used.any(0))
        if len(rows):
            used = used.take(rows, 1)
            block = np.where(used[:, None], block.take(rows, 2), 0)
            self.method.learn(Batch(block, used, labels[rows], np.ones(len(rows))))

    def retire(self, member: int) -> None:
        super().retire(member)
        if self.watch is not None:
            self.watch.bar(member, RETIRED)


class CrowdState(Stream):
    kind_of_pass = CrowdPass
    watch: CrowdWatch | None

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        if isinstance(model.reference, Norms) and model.self_correct:
            self.watch = CrowdWatch(model.reference)

    def _serving(self, given: Answers) -> Answers:
        return given.keep(~np.isin(given.who, list(self.retired))) if self.retired else given

    def judge(self, log: Log, given: Answers) -> tuple[Answers, np.ndarray]:
        given = self._serving(given)
        return given, self.watch.step(given, log) if self.watch else np.ones(len(given.who), bool)

    def learn(self, panel: Panel, target: np.ndarray, reference: Units | None) -> None:
        assert reference is not None
        self.method = copy.copy(self.method)
        known = np.flatnonzero(np.abs(target) < np.inf)
        for rows, given in answers.read(panel.take(known)) if len(known) else ():
            given = self._serving(given)
            given = given.keep(given.passed(reference.credible))
            self.method.learn_answers(given, target[known[rows]])


AnyState = State | CrowdState


def start(model: Model) -> AnyState:
    return CrowdState(model) if isinstance(model.reference, Norms) else State(model)
