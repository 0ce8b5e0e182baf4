"""Check the list of members."""

from collections.abc import Collection
from typing import Any

from sklearn.utils import Tags, get_tags

from consensa.errors import InputError
from consensa.panel import MAX_MEMBERS


def check_members(estimators: Any, reserved: Collection[str], *, classify: bool) -> dict[str, Any]:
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
        if "__" in name or name in reserved:
            raise InputError(
                f"Rename member {name!r}: a name cannot hold '__' or be one of the ensemble's "
                "own parameters."
            )
    for name, member in members.items():
        check_member(name, member, classify=classify)
    return members


def check_member(name: str, member: Any, *, classify: bool) -> None:
    """Refuse what is not a model, or is a model for the other task."""
    if isinstance(member, type) or not hasattr(member, "predict"):
        raise InputError(f"Member {name!r} must be a model with a predict method, not {member!r}.")
    tags = tags_of(member)
    wanted = "classifier" if classify else "regressor"
    if tags and tags.estimator_type not in (wanted, None):
        raise InputError(
            f"Member {name!r} is a {tags.estimator_type}, and this ensemble needs a {wanted}."
        )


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


def _dropped(member: Any) -> bool:
    return isinstance(member, str) and member == "drop"
