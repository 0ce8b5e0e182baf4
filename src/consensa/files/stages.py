"""One member under the names of several stages, such as `oof_lgb` and `sub_lgb`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from consensa.files.names import finder

_STAGES = frozenset(
    {"oof", "train", "val", "valid", "validation", "holdout", "test", "sub", "subm", "submission"}
)
_FILLERS = frozenset({"pred", "preds", "prediction", "predictions", "proba", "probas", "probs"})


def _words(name: str) -> list[str]:
    return re.split(r"[-_. ]+", name.casefold())


def _by_model(names: Iterable[str]) -> dict[tuple[str, ...], list[str]]:
    """The names, by what is left of them without words for the stage."""
    groups = defaultdict(list)
    for name in names:
        if model := tuple(word for word in _words(name) if word not in _STAGES | _FILLERS):
            groups[model].append(name)
    return groups


def members_of(names: Collection[str], members: Collection[str]) -> dict[str, str]:
    """The member that each name stands for: its namesake, or else the only one that differs from
    it just in the stage."""
    find = finder(members)
    found = {name: member for name in names if (member := find(name)) is not None}
    absent = set(members).difference(found.values())
    if not absent or len(found) == len(names):
        return found
    theirs = _by_model(members)
    for model, ours in _by_model(names).items():
        if len(ours) == len(theirs.get(model, ())) == 1 and theirs[model][0] in absent:
            found.setdefault(ours[0], theirs[model][0])
    return found


def twins(names: Collection[str]) -> tuple[str, str] | None:
    """Two names of one model that are marked as different stages."""
    for alike in _by_model(names).values():
        stages = {stage: name for name in alike if (stage := _STAGES.intersection(_words(name)))}
        if len(stages) > 1:
            first, second, *_ = stages.values()
            return first, second
    return None
