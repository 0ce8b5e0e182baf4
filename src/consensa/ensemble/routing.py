"""Get `sample_weight`, `groups` and `member__param` to the members that take them."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sklearn import get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from consensa.errors import InputError

_COMMITTEES = (StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor)


@dataclass(frozen=True)
class FitParams:
    """Keywords for one member's `fit`, and whether scikit-learn is to route them inside it."""

    values: dict[str, Any]
    routed: bool


def route(
    members: Mapping[str, Any], sample_weight: Any, groups: Any, params: Mapping[str, Any]
) -> dict[str, FitParams]:
    """The keywords of each member that is to be fitted. Warns once about unweighted members."""
    own: dict[str, dict[str, Any]] = {name: {} for name in members}
    for key, value in params.items():
        name, _, param = key.partition("__")
        if name not in members or not param:
            raise InputError(
                f"fit does not know {key!r}. It takes sample_weight, groups, and member__param "
                f"for one of {', '.join(members)}."
            )
        own[name][param] = value

    given = {"sample_weight": sample_weight, "groups": groups}
    given = {key: value for key, value in given.items() if value is not None}
    plans, unweighted = {}, []
    for name, member in members.items():
        if isinstance(member, FrozenEstimator):
            continue
        # With routing on, scikit-learn rejects weights that nothing has requested. A member
        # whose owner made no request is therefore fitted with routing off.
        routed = get_config()["enable_metadata_routing"] and (
            sample_weight is None or _requests(member, "sample_weight")
        )
        if routed:
            keywords = {key: key if _requests(member, key) else None for key in given}
        else:
            keywords = {key: _keyword(member, key) for key in given}
        if sample_weight is not None and not keywords["sample_weight"]:
            unweighted.append(repr(name))
        values = {keyword: given[key] for key, keyword in keywords.items() if keyword}
        plans[name] = FitParams(values | own[name], routed)
    if unweighted:
        warnings.warn(
            f"These members take no sample_weight and are fitted without it: "
            f"{', '.join(unweighted)}. The blend and any other members use it.",
            stacklevel=3,
        )
    return plans


def _routing(member: Any) -> Any:
    try:
        return get_routing_for_object(member)
    except NotImplementedError:  # AdaBoost, and whatever holds one
        return get_routing_for_object(None)


def _requests(member: Any, key: str) -> bool:
    return bool(_routing(member).consumes("fit", [key]))


def _keyword(member: Any, key: str) -> str | None:
    """The keyword by which `key` reaches the model inside `member` when routing is off."""
    if not hasattr(member, "fit") or isinstance(member, FrozenEstimator):
        return None
    if isinstance(member, Pipeline):
        step, last = member.steps[-1]
        inner = _keyword(last, key)
        return f"{step}__{inner}" if inner else None
    if has_fit_parameter(member, key):
        request = getattr(_routing(member), "fit", None)
        return None if request and request.requests.get(key) is False else key
    if _requests(member, key):
        return key
    # These wrappers hand their keywords on. Every kind of parameter search has `refit`.
    if isinstance(member, TransformedTargetRegressor):
        return _keyword(member.regressor, key)
    if isinstance(member, RFE) or (hasattr(member, "refit") and hasattr(member, "estimator")):
        return _keyword(member.estimator, key)
    if isinstance(member, _COMMITTEES):
        inside = [model for _, model in member.estimators if model != "drop"]
        return key if all(_keyword(model, key) == key for model in inside) else None
    return None
