"""Check what `connect` is given, and make a service of it."""

import copy
import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

from consensa.engine import Model
from consensa.errors import InputError
from consensa.live import Live
from consensa.planning import Budget
from consensa.serving.service import Service, check_callable
from consensa.serving.side_by_side import SideBySide


def connect(
    stream: Live, members: Any, budget: Budget, timeout: float | None, max_spend: Any = None
) -> Service:
    if not isinstance(members, Mapping):
        raise InputError("connect takes a mapping from each member's name to a function of X.")
    calls = {str(name): call for name, call in members.items()}
    for name, call in calls.items():
        if name not in stream.members_:
            known = list(stream.members_)
            raise InputError(f"member {name!r} is unknown; there are {known}.", member=name)
        check_callable(name, call)
    for name in stream.members_:
        if name not in calls:
            raise InputError(f"member {name!r} has no function to call.", member=name)
    if timeout is not None and not (isinstance(timeout, Real) and 0 < timeout < math.inf):
        raise InputError(f"timeout is {timeout!r}; it must be a number of seconds, or None.")
    caller = SideBySide.of(stream, calls, timeout, max_spend)
    return Service(stream, caller, budget, cap=caller.cap)


def resume(state: Any, model: Model) -> Live:
    """A stream that starts from `state`, a live or plain blend of the same fit as `model`.

    Prices and plans are those of `model`, since the same rows may be fitted again at new prices.
    """
    if isinstance(state, Service):
        state = state.snapshot()
    if isinstance(state, Live):
        stream = state.copy()
    elif hasattr(state, "model_"):
        stream = state.live()
    else:
        raise InputError(f"state must be what consensa.load(path) returns, not {state!r}.")
    fitted = stream.members_[: stream.model.fitted]
    if set(fitted) != set(model.members):
        raise InputError(
            f"The state is for the members {list(fitted)}, and this model has "
            f"{list(model.members)}. Load the model that it was saved from."
        )
    theirs, ours = (
        None if c is None else c.tolist() for c in (stream.classes_, model.named_classes)
    )
    if theirs != ours:
        raise InputError(
            f"The state has the classes {theirs}, and this model has {ours}. "
            "Load the model that it was saved from."
        )
    if stream.model.fingerprint != model.fingerprint:
        raise InputError(
            "The state is from another fit, whose weights and plans would replace this model's. "
            "Load the model that it was saved from, or start without a state."
        )
    stream.model = copy.copy(stream.model)
    stream.model.plans, stream.model.reference = model.plans, model.reference
    stream.model.options = replace(stream.model.options, costs=model.options.costs)
    return stream
