"""What a pickle of a service holds: its live blend, the user's members, and plain data.

Its usage and the answers that wait for labels are kept. Audits and the budget's balance start
afresh, as they do with `state=`.
"""

import sys
from typing import Any

from consensa.saving import stand_ins
from consensa.serving.side_by_side import PerRow

# Release 0.2.0 pickled a service with all its parts.
stand_ins.register(
    {
        "serving.alarms": "Alarms Cusum",
        "serving.audits": "Auditor Inquiry",
        "serving.ledger": "Entry",
        "serving.one_row": "PerRow",
        "serving.spending": "Account",
        "serving.waiting": "Lock",
    }
)
vars(sys.modules["consensa.serving.one_row"])["PerRow"] = PerRow


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """The state that `Service.__getstate__` gives today, from itself or that of release 0.2.0."""
    if "usage" in state:
        return state
    books, caller, memory = vars(state["_dispatcher"]), state["_caller"], state["_memory"]
    usage = {
        name: {"calls": own.calls, "rows": own.rows, "failures": own.failures, "time": own.seconds}
        for name, own in zip(state["members_"], books["entries"], strict=True)
    }
    if (plans := state["blend"].model.plans) is not None:
        for own, price in zip(usage.values(), plans.costs.tolist(), strict=True):
            own["cost"] = own["rows"] * price
    return state | {
        "max_spend": None,
        "budget": books["budget"],
        "usage": usage,
        "memory": memory and vars(memory),
        "members": caller.members,
        "timeout": getattr(caller, "timeout", None),
    }
