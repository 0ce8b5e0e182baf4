"""Get `sample_weight`, `groups` and `member__param` to the members that take them.

Most models take them as keywords of `fit`. Some wrappers, such as `RFECV` and
`OneVsRestClassifier`, hand them on only through scikit-learn's metadata routing.
"""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sklearn import clone, config_context, get_config
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from consensa.ensemble.members import parts_of
from consensa.errors import InputError

WEIGHT = "sample_weight"
_COMMITTEES = (StackingClassifier, StackingRegressor, VotingClassifier, VotingRegressor)


@dataclass(frozen=True)
class Recipe:
    """A model to clone, the keywords of its `fit`, and whether metadata routing is on for it."""

    model: Any
    params: dict[str, Any]
    routed: bool


def route(
    members: Mapping[str, Any],
    sample_weight: Any,
    groups: Any,
    params: Mapping[str, Any],
    *,
    prefit: bool,
) -> dict[str, Recipe]:
    """A recipe for each member that is to be fitted. Warns once about unweighted members."""
    requested = _requested(members, params)
    own = _by_member(members, {key: params[key] for key in params if key not in requested})
    given = {WEIGHT: sample_weight, "groups": groups} | {key: params[key] for key in requested}
    given = {key: value for key, value in given.items() if value is not None}
    recipes = {}
    unweighted = []
    for name, member in members.items():
        if prefit or isinstance(member, FrozenEstimator):
            continue
        wanted = [key for key in given if key != WEIGHT or not _resamples(member)]
        model, keywords, routed = _choose(member, wanted, may_reroute=not own[name])
        values = {keyword: given[key] for key, keyword in keywords.items()}
        recipes[name] = Recipe(model, values | own[name], routed)
        parts = parts_of(member) if requested else ()
        aliased = any(_request_for(part, WEIGHT) in requested for part in parts)
        if WEIGHT in given and not (aliased or (WEIGHT in keywords and _trains_on_weights(member))):
            unweighted.append(repr(name))
    if unweighted:
        warnings.warn(
            f"These members take no sample_weight and are fitted without it: "
            f"{', '.join(unweighted)}. The blend and any other members use it.",
            stacklevel=3,
        )
    return recipes


def _requested(members: Mapping[str, Any], params: Mapping[str, Any]) -> set[str]:
    """The keywords that members ask for through metadata routing, under an alias or not."""
    if not params or not get_config()["enable_metadata_routing"]:
        return set()
    return {key for member in members.values() for key in _routing(member).consumes("fit", params)}


def _by_member(members: Mapping[str, Any], params: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    own: dict[str, dict[str, Any]] = {name: {} for name in members}
    for key, value in params.items():
        name, _, param = key.partition("__")
        if name not in members or not param:
            raise InputError(
                f"fit does not know {key!r}. It takes sample_weight, groups, and member__param "
                f"for one of {', '.join(members)}. With metadata routing on, it also takes what a "
                "member requests."
            )
        own[name][param] = value
    return own


def _resamples(member: Any) -> bool:
    """Whether a pipeline in it adds or drops rows, after which the weights would fit no longer."""
    pipelines = [part for part in parts_of(member) if isinstance(part, Pipeline)]
    return any(hasattr(step, "fit_resample") for each in pipelines for _, step in each.steps)


def _trains_on_weights(member: Any) -> bool:
    """Routing is content if a scorer or a scaler takes them."""
    return any(hasattr(part, "predict") and _keyword(part, WEIGHT) for part in parts_of(member))


def _choose(member: Any, keys: list[str], may_reroute: bool) -> tuple[Any, dict[str, str], bool]:
    """The model to fit, the keyword for each key that reaches it, and whether to route."""
    if get_config()["enable_metadata_routing"]:
        requested = _routable(member, keys)
        # Routing rejects weights that nothing has requested, so such a member goes on below.
        if WEIGHT in requested or WEIGHT not in keys or requested.keys() - {"groups"}:
            return member, requested, True
        keys = [key for key in keys if key in (WEIGHT, "groups")]
    keywords = {key: keyword for key in keys if (keyword := _keyword(member, key))}
    if may_reroute and len(keywords) < len(keys):
        keys = [key for key in keys if key != WEIGHT or _trains_on_weights(member)]
        requesting = _requesting_weights(member) if WEIGHT in keys else member
        requested = _routable(requesting, keys)
        if requested.keys() > keywords.keys():
            return requesting, requested, True
    return member, keywords, False


def _routing(model: Any) -> Any:
    try:
        return get_routing_for_object(model)
    except (NotImplementedError, RecursionError):  # AdaBoost has none, and RidgeCV's can loop
        return get_routing_for_object(None)


def _routable(model: Any, keys: list[str]) -> dict[str, str]:
    """The keys that metadata routing takes to something in `model`, each with its keyword.

    A router resolves its parts' aliases itself. A plain model takes its parameter's own name.
    """
    if not keys:
        return {}
    routing = _routing(model)
    consumed = routing.consumes("fit", keys)
    keywords = {key: key for key in keys if key in consumed}
    if isinstance(routing, MetadataRequest):
        aliases = routing.fit.requests.items()
        keywords |= {alias: parameter for parameter, alias in aliases if alias in keywords}
    if isinstance(routing, MetadataRouter):
        try:
            routing.route_params(caller="fit", params=keywords)
        except UnsetMetadataPassedError:  # some part has not said whether it wants them
            return {key: key for key in keywords if key != WEIGHT}
    return keywords


def _requesting_weights(member: Any) -> Any:
    """A clone in which the predictors and scorers request weights, and transformers do not."""
    model = clone(member, safe=False)
    with config_context(enable_metadata_routing=True):
        for part in parts_of(model):
            if has_fit_parameter(part, WEIGHT) and not _declines(part, WEIGHT):
                _request(part, "fit", hasattr(part, "predict"))
            _request(part, "score", True)
            scoring = getattr(part, "scoring", None)
            if isinstance(part, RFECV) and scoring is None:  # its default, which takes no request
                scoring = "accuracy" if is_classifier(part) else "r2"
            if isinstance(scoring, str) and scoring in get_scorer_names():
                scorer = get_scorer(scoring)
                _request(scorer, "score", True)
                part.set_params(scoring=scorer)
    return model


def _request(part: Any, method: str, wanted: bool) -> None:
    with suppress(AttributeError, TypeError):  # it has no such method, or that takes no weights
        getattr(part, f"set_{method}_request")(sample_weight=wanted)


def _request_for(model: Any, key: str) -> bool | str | None:
    routing = _routing(model)
    return routing.fit.requests.get(key) if isinstance(routing, MetadataRequest) else None


def _declines(model: Any, key: str) -> bool:
    """Whether it has refused the key, or asked for that parameter under another name."""
    request = _request_for(model, key)
    return request is False or (isinstance(request, str) and request.isidentifier())


def _keyword(member: Any, key: str) -> str | None:
    """The keyword by which `key` reaches the model inside `member` when routing is off."""
    if not hasattr(member, "fit") or isinstance(member, FrozenEstimator):
        return None
    if isinstance(member, Pipeline):
        step, last = member.steps[-1]
        inner = _keyword(last, key)
        return f"{step}__{inner}" if inner else None
    if isinstance(member, _COMMITTEES):
        inside = [model for _, model in member.estimators if model != "drop"]
        if getattr(member, "final_estimator", None) is not None:
            inside.append(member.final_estimator)
        takes = key == WEIGHT and all(_keyword(model, key) == key for model in inside)
        return key if takes else None
    if has_fit_parameter(member, key):
        return None if _declines(member, key) else key
    # These wrappers hand their keywords on. Only a parameter search has both attributes below.
    if isinstance(member, TransformedTargetRegressor):
        return _keyword(member.regressor, key)
    if type(member) is RFE:
        return _keyword(member.estimator, key)
    if hasattr(member, "refit") and hasattr(member, "error_score"):
        if key == WEIGHT:
            return _keyword(member.estimator, key)
        return key if _routing(member.cv).consumes("split", [key]) else None
    routing = _routing(member)
    return key if isinstance(routing, MetadataRequest) and routing.consumes("fit", [key]) else None
