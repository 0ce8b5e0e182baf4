"""Check what `connect` is given, and make a service of it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from consensa.engine import Model
from consensa.errors import InputError
from consensa.live import Live
from consensa.planning import Budget
from consensa.serving.service import Service
from consensa.serving.side_by_side import SideBySide


def connect(stream: Live, members: Any, budget: Budget, timeout: float | None) -> Service:
    if not isinstance(members, Mapping):
        raise InputError("connect takes a mapping from each member's name to a function of X.")
    calls = {str(name): call for name, call in members.items()}
    for name, call in calls.items():
        if name not in stream.members_:
            known = list(stream.members_)
            raise InputError(f"member {name!r} is unknown; there are {known}.", member=name)
        if not callable(call):
            raise InputError(
                f"member {name!r} is {call!r}, and must be a function of X, such as a model's "
                "predict_proba.",
                member=name,
            )
    for name in stream.members_:
        if name not in calls:
            raise InputError(f"member {name!r} has no function to call.", member=name)
    if timeout is not None and not (isinstance(timeout, Real) and 0 < timeout < math.inf):
        raise InputError(f"timeout is {timeout!r}; it must be a number of seconds, or None.")
    return Service(stream, SideBySide(calls, timeout), budget)


def resume(state: Any, model: Model) -> Live:
    """A stream that starts from `state`, a live or plain blend of the same members as `model`."""
    if isinstance(state, Service):
        state = state.blend
    if isinstance(state, Live):
        stream = state.copy()
    elif hasattr(state, "model_"):
        stream = state.live()
    else:
        raise InputError(f"state must be what consensa.load(path) returns, not {state!r}.")
    if set(stream.members_) != set(model.members):
        raise InputError(
            f"The state is for the members {list(stream.members_)}, and this model has "
            f"{list(model.members)}. Load the model that it was saved from."
        )
    theirs, ours = (None if c is None else c.tolist() for c in (stream.classes_, model.classes))
    if theirs != ours:
        raise InputError(
            f"The state has the classes {theirs}, and this model has {ours}. "
            "Load the model that it was saved from."
        )
    return stream
