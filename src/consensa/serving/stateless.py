"""Predictions from members in which each row stands alone, as an ensemble's own `predict` gives."""

from typing import Any

import numpy as np

from consensa.engine import Model
from consensa.panel import Task
from consensa.performance import Answer, InUse, answer
from consensa.planning import Budget, check_budget
from consensa.serving.replies import Caller
from consensa.serving.sheet import Sheet
from consensa.serving.sweep import Sweep

Notes = dict[str, str]  # the members that were left out of some rows, and why


class Poll:
    """Asks the members about `X`. Under a budget one fixed plan is followed: there are no audits,
    and spending is not steered."""

    def __init__(self, model: Model, caller: Caller, X: Any, budget: Budget = None) -> None:
        self.model = model
        self.sheet = Sheet(model.schema, caller, X)
        self.budget = budget
        self.sweep: Sweep | None = None
        everyone = np.ones(len(model.members), bool)
        if budget is None:
            self.sheet.ask(everyone[:, None])
        else:
            check_budget(budget, model.plans and model.plans.costs)
            # Between two levels, a named budget takes the more careful and an amount the cheaper.
            whole = np.ceil if isinstance(budget, str) else np.floor
            self.sweep = Sweep(model.plans, model.start(), self.sheet)
            nobody = np.zeros((len(everyone), 1), bool)
            self.sweep.run(budget, everyone, nobody, lambda _, start, *__: int(whole(start)))
        self.sheet.require_answers(on_every_row=model.options.on_empty == "raise")

    def combine(self) -> tuple[np.ndarray, Notes]:
        if self.sweep is None:
            output, notes = self.model.predict_rows(self.sheet.panel())
            return output, notes | self.sheet.errors
        if not self.sweep.used.any(0).all():
            self.model.predict_rows(self.sheet.panel())  # raises, unless rows may be missing
        output = self.sweep.output
        return output[:, 0] if self.model.task is Task.REGRESSION else output, self._notes({})

    def answer(self) -> tuple[Answer, Notes]:
        output, notes = self.combine()
        if self.model.bars is None:
            return answer(self.model, output, None), notes
        in_use = InUse(self.model, self.sheet.asked)
        raw = self.model.each_row(self.sheet.panel(), in_use).output
        found = answer(self.model, output, in_use.mask(), raw)
        if self.budget is not None:
            found.accepted[:] &= self.model.plans.accepts(self.budget, found.confidence)
        return found, notes

    def bounds(self, level: float) -> tuple[np.ndarray, Notes]:
        bounds, notes = self.model.bound_rows(self.sheet.panel(), level)
        return bounds, self._notes(notes)

    def explain(self) -> Any:
        trace = self.model.trace_rows(self.sheet.panel())
        return self.sheet.explanation(trace)

    def _notes(self, notes: Notes) -> Notes:
        """The model's `notes` take every member for asked, so under a budget they are replaced."""
        if self.sweep is not None:
            counts = (self.sheet.asked & ~self.sweep.used).sum(1)
            notes = {
                name: f"it gave no usable answer on {count:,} of {self.sheet.length:,} rows"
                for name, count in zip(self.model.members, counts, strict=True)
                if count
            }
        return notes | self.sheet.errors
