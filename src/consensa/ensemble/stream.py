"""An ensemble in service: the members, and a live blend of their outputs."""

import os
from collections.abc import MutableMapping
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from consensa.engine.model import Model
from consensa.ensemble.answers import Output, check_classes
from consensa.ensemble.members import check_member, tags_of
from consensa.ensemble.polling import explanation, poll
from consensa.errors import InputError
from consensa.health import Health
from consensa.live import Live, logger


class LiveEnsemble:
    """What `model.live()` returns: the calls of a live blend, taking `X` and not predictions.

    `blend` is that live blend. `named_estimators_` is the ensemble's own mapping and not a copy,
    so a member that is swapped in is also stored when the ensemble is.
    """

    def __init__(self, members: MutableMapping[str, Any], blend: Live) -> None:
        self.named_estimators_, self.blend = members, blend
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

    def learn(self, X: Any, y: Any) -> "LiveEnsemble":
        """Take labels for rows that were predicted earlier. This trains the blend, not members."""
        self.blend.learn(self._poll(X)[0], y)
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
            check_member(member, retrained, classify=self.classes_ is not None)
            try:
                if tags_of(retrained):
                    check_is_fitted(retrained)
            except NotFittedError:
                raise InputError(f"The new {member!r} is not fitted. Fit it first.") from None
            check_classes(member, retrained, self.classes_)
            self.named_estimators_[member] = retrained
        self.blend.reset(member)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the blend and its state, for `model.live(state=consensa.load(path))`."""
        self.blend.save(path)

    def _poll(self, X: Any) -> tuple[dict[str, Output], dict[str, str]]:
        retired = self.blend.retired
        members = {n: member for n, member in self.named_estimators_.items() if n not in retired}
        outputs, errors = poll(members, X, self.classes_, on_empty=self.blend.on_empty)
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
