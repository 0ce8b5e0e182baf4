"""An ensemble in service: a live blend that calls the ensemble's own members."""

from typing import Any, Self

import numpy as np

from consensa.ensemble.fitted import FittedMembers
from consensa.ensemble.pickles import describe, stored_members
from consensa.ensemble.readers import Reader
from consensa.live import Live
from consensa.planning import Budget
from consensa.serving import Service
from consensa.serving.in_turn import InTurn
from consensa.serving.sheet import Sheet


class LiveEnsemble(Service):
    """What `model.live()` returns: the calls of a live blend, taking `X` and not predictions.

    `named_estimators_` is the ensemble's own mapping and not a copy, so a member that is swapped in
    is also stored when the ensemble is. Without a budget every member is asked about every row, so
    that results do not depend on how rows are cut into batches.
    """

    def __init__(self, members: FittedMembers, blend: Live, budget: Budget) -> None:
        super().__init__(blend, InTurn(members.calls()), budget, thrifty=budget is not None)
        self._members = members
        self.named_estimators_ = members.models

    def reset(self, member: str, retrained: Any = None) -> Self:
        """Judge a member afresh. `retrained`, a fitted model, first takes its place, and what is
        usual for the member is then learnt anew. True does that for a model changed in place."""
        return super().reset(member, retrained)

    def add(self, member: str, model: Any, cost: float | None = None) -> Self:  # type: ignore[override]
        """Ask a fitted model too, as a service's `add` does. The ensemble's own `predict` does not
        use it, but stores it, so that a saved state can be resumed."""
        return super().add(member, model, cost)

    def _described(self) -> dict[str, Any]:
        return {"named_estimators_": self.named_estimators_, "_members": describe(self._members)}

    def _rebuild(self, state: dict[str, Any]) -> None:
        members = stored_members(state, state["blend"].model.schema)
        LiveEnsemble.__init__(self, members, state["blend"], state["budget"])

    def _checked(self, name: str, function: Any) -> tuple[Any, Reader]:
        return function, self._members.reader_for(name, function, name in self.members_)

    def _call_with(self, name: str, function: tuple[Any, Reader]) -> None:
        self._members.put(name, *function)
        self._caller = InTurn(self._members.calls())

    def _require_answers(self, sheet: Sheet) -> None:
        """Where no member takes any row, the fault is in `X`, whatever `on_empty` says."""
        sheet.require_answers(on_every_row=self.blend.on_empty == "raise")

    def _supply(self, sheet: Sheet, rows: np.ndarray) -> None:
        """The ensemble's own members can be asked again."""
        retired = self.blend.retired
        sheet.ask(np.array([[name not in retired] for name in self.members_]) & rows)
        self._dispatcher.book(sheet)
        sheet.require_answers(on_every_row=False)
