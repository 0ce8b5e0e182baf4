"""Check the list of members."""

from typing import Any

from sklearn.utils import Tags, get_tags

from consensa.errors import InputError
from consensa.panel import MAX_MEMBERS, Task

_RESERVED = ("estimators", "method", "cv")  # parameters that `set_params` could take for members
# As in stacking, a regressor or an outlier detector can give a classifier its scores.
_TYPES = {
    Task.CLASSIFICATION: ("classifier", "regressor", "outlier_detector"),
    Task.REGRESSION: ("regressor",),
}


def check_members(estimators: Any, task: Task) -> dict[str, Any]:
    """The members by name, without those set to "drop"."""
    if not is_named_list(estimators):
        raise InputError('estimators must be a list of (name, model) pairs: [("rf", rf), ...].')
    names = [name for name, _ in estimators]
    members = {name: member for name, member in estimators if not _dropped(member)}
    if not 1 <= len(members) <= MAX_MEMBERS:
        raise InputError(f"An ensemble takes 1 to {MAX_MEMBERS} members, not {len(members)}.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two members are named {name!r}. Give each its own name.")
        if "__" in name or name in _RESERVED:
            raise InputError(
                f"Rename member {name!r}: a name cannot hold '__' or be one of {_RESERVED}."
            )
    for name, member in members.items():
        check_member(name, member, task)
    return members


def check_member(name: str, member: Any, task: Task) -> None:
    """Refuse what is not a model, or is a model for another task."""
    methods = ["predict"]
    if task is Task.CLASSIFICATION:
        methods += ["predict_proba", "decision_function"]
    # An unfitted stack hides its methods, but its class has them.
    has_one = any(hasattr(owner, method) for owner in (member, type(member)) for method in methods)
    if isinstance(member, type) or not has_one:
        raise InputError(
            f"Member {name!r} must be a model with a predict method, not {member!r}.", member=name
        )
    given = type_of(member)
    if given is not None and given not in _TYPES[task]:
        raise InputError(
            f"Member {name!r} is a {given}, and this ensemble needs a {_TYPES[task][0]}.",
            member=name,
        )


def is_member(value: Any) -> bool:
    return _dropped(value) or hasattr(value, "fit") or hasattr(value, "predict")


def is_named_list(estimators: Any) -> bool:
    return isinstance(estimators, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in estimators
    )


def tags_of(member: Any) -> Tags | None:
    """scikit-learn's tags, which a duck-typed model does not have."""
    try:
        return get_tags(member)
    except AttributeError:
        return None


def type_of(member: Any) -> str | None:
    tags = tags_of(member)
    return tags.estimator_type if tags else None


def parts_of(member: Any) -> list[Any]:
    """The member, and every estimator that is nested in it."""
    nested = member.get_params(deep=True).values() if hasattr(member, "get_params") else ()
    return [member, *(part for part in nested if _is_estimator(part))]


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"
