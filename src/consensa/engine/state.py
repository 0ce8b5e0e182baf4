"""All that changes while a blend is in service."""

import copy
from typing import Any, Self, TypeVar

import numpy as np

from consensa.engine.intervals import Intervals
from consensa.engine.options import Options
from consensa.engine.passes import Pass
from consensa.engine.recorder import Recorder
from consensa.health import Health, Log
from consensa.health.hypotheses import Mixture
from consensa.health.status import HEALTHY
from consensa.methods import Method
from consensa.methods.classes.selection import Selection
from consensa.panel import Panel

RETIRED = "it was retired"
T = TypeVar("T")


def snapshot(value: T) -> T:
    """`copy.copy` without its cost, which would show in a one-row call."""
    twin = object.__new__(type(value))
    twin.__dict__ = value.__dict__.copy()
    return twin


def corrects(options: Options) -> bool:
    return bool(options.self_correct) and options.self_correct != "warn"


class State:
    """A call works on a draft, which replaces the state only on success."""

    def __init__(
        self,
        method: Method,
        monitor: Any,
        corrects: bool,
        baseline: Any,
        intervals: Intervals | None,
    ) -> None:
        self.method = method
        self.monitor = monitor  # None without self-correction
        self.corrects = corrects  # whether the monitor's findings change the answers
        self.baseline = baseline
        self.intervals = intervals
        self.selection: Selection | None = None  # which rows get labels, for classes
        self.watch: Any = None  # `performance.Watch`: how the blend itself is doing
        self.unreviewed: Any = None  # the calls since the watch last looked
        self.label_weights = (0.0, 0)  # the sum of the weights of all labels, and their number
        self.spent: dict[str, float] = {}  # by calendar period, for the `max_spend` of a service
        self.standing: Mixture | None = None  # the hypotheses to mix where there is no monitor
        self.rows = 0
        self.retired: dict[int, int] = {}  # the member, and the row from which

    def predict(
        self,
        panel: Panel,
        on_empty: str,
        recorder: Recorder | None,
        log: Log,
        asked: np.ndarray | None = None,
        fair: np.ndarray | None = None,
    ) -> Pass:
        """Combine the rows in their order, and add each change of health to `log`.

        `asked`, (members, rows), says who was asked about each row; by default everyone was.
        `fair`, (rows,), marks the rows on which that choice did not depend on the answers. Only
        they count as evidence of disagreement.
        """
        raise NotImplementedError

    def screen(self, block: np.ndarray, answered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The block with its repairs, and the answers to use. This adds no evidence."""
        raise NotImplementedError

    def learn(
        self, panel: Panel, target: np.ndarray, weight: np.ndarray, asked: np.ndarray | None
    ) -> None:
        """Follow the rows that have a label and a weight, without the members that are out."""
        self.method = copy.copy(self.method)
        known = np.flatnonzero(~np.isnan(target) & (weight > 0))
        if len(known) == len(panel):
            self._learn(panel, target, weight, asked)
        elif len(known):
            own = None if asked is None else asked[:, known]
            self._learn(panel.take(known), target[known], weight[known], own)

    def _learn(
        self, panel: Panel, target: np.ndarray, weight: np.ndarray, asked: np.ndarray | None
    ) -> None:
        raise NotImplementedError

    def unretired(self, members: int) -> np.ndarray:
        unretired = np.ones(members, bool)
        unretired[list(self.retired)] = False
        return unretired

    def draft(self) -> Self:
        draft = snapshot(self)
        draft.monitor = self.monitor and snapshot(self.monitor)
        return draft

    def health(self, members: int) -> list[Health]:
        health = [HEALTHY] * members if self.monitor is None else self.monitor.health()
        if not self.corrects:  # the monitor only warns
            for k, each in enumerate(health):
                if not each.in_use and each.cause != "silent":
                    health[k] = Health(each.status, each.reason, each.since, each.cause, True)
        for k, row in self.retired.items():
            health[k] = Health("excluded", RETIRED, row, "retired")
        return health

    def dispute(self) -> int | None:
        """The row since which most members have been in dispute, or None if they are not."""
        return None

    def hypotheses(self) -> Mixture | None:
        """Of which members are sound, while the answers are mixed over several."""
        return None

    def retire(self, member: int) -> None:
        self.retired = {member: self.rows} | self.retired

    def reset(self, member: int) -> None:
        self.retired = {k: row for k, row in self.retired.items() if k != member}
        self.method = copy.copy(self.method)
        self.method.forget(member)
        if self.monitor is not None:
            self.monitor.forget(member)
