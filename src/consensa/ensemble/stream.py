"""An ensemble in service: the members, and a live blend of their outputs."""

import os
from typing import Any

import numpy as np

from consensa.engine.model import Model
from consensa.ensemble.fitted import FittedMembers
from consensa.ensemble.polling import Output, explanation, poll
from consensa.errors import InputError
from consensa.health import Health
from consensa.live import Live, logger


class LiveEnsemble:
    """What `model.live()` returns: the calls of a live blend, taking `X` and not predictions.

    `blend` is that live blend. `named_estimators_` is the ensemble's own mapping and not a copy,
    so a member that is swapped in is also stored when the ensemble is.
    """

    def __init__(self, members: FittedMembers, blend: Live) -> None:
        self._members = members
        self.named_estimators_ = members.models
        self.blend = blend
        self.members_, self.classes_ = blend.members_, blend.classes_
        self._errors: dict[str, str] = {}  # what members raised on the latest batch

    def predict(self, X: Any) -> np.ndarray:
        return self.blend.predict(self._poll(X)[0])

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.blend.predict_proba(self._poll(X)[0])

    def explain(self, X: Any) -> Any:
        """Predict, and return a line for each row and member: share, status and reason."""
        outputs, errors = self._poll(X)
        return explanation(self.blend.trace(outputs), X, errors)

    def learn(self, X: Any, y: Any, sample_weight: Any = None) -> "LiveEnsemble":
        """Take labels for rows that were predicted earlier. This trains the blend, not members."""
        self.blend.learn(self._poll(X)[0], y, sample_weight)
        return self

    def health(self) -> dict[str, Health]:
        health = self.blend.health()
        for name, error in self._errors.items():
            if health[name].status != "healthy":
                health[name] = health[name]._replace(reason=f"{health[name].reason}; {error}")
        return health

    def retire(self, member: str) -> "LiveEnsemble":
        """Stop calling a member, until it is `reset`."""
        self.blend.retire(member)
        return self

    def reset(self, member: str, retrained: Any = None) -> "LiveEnsemble":
        """Judge a member afresh. `retrained`, a fitted model, first takes its place."""
        if retrained is not None and member in self.members_:
            self._members.replace(member, retrained)
        self.blend.reset(member)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend and its state, for `model.live(state=consensa.load(path))`."""
        self.blend.save(path)

    def _poll(self, X: Any) -> tuple[dict[str, Output], dict[str, str]]:
        retired = self.blend.retired
        members = {n: member for n, member in self._members.calls().items() if n not in retired}
        outputs, errors = poll(members, X, on_empty=self.blend.on_empty)
        for name in errors.keys() - self._errors.keys():
            logger.warning("member %r: %s", name, errors[name])
        self._errors = errors
        return outputs, errors

    def __repr__(self) -> str:
        return f"<LiveEnsemble on {self.blend!r}>"


def resume(state: Any, model: Model) -> Live:
    """A stream that starts from `state`, a live or plain blend of the same members as `model`."""
    if isinstance(state, LiveEnsemble):
        state = state.blend
    if isinstance(state, Live):
        stream = state.copy()
    elif hasattr(state, "model_"):
        stream = state.live()
    else:
        raise InputError(f"state must be what consensa.load(path) returns, not {state!r}.")
    if set(stream.members_) != set(model.members):
        raise InputError(
            f"The state is for the members {list(stream.members_)}, and this ensemble has "
            f"{list(model.members)}. Load the ensemble that it was saved from."
        )
    theirs, ours = (None if c is None else c.tolist() for c in (stream.classes_, model.classes))
    if theirs != ours:
        raise InputError(
            f"The state has the classes {theirs}, and this ensemble has {ours}. "
            "Load the ensemble that it was saved from."
        )
    return stream
