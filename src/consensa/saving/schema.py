"""The record of a blend's members and classes, and of what confidences and scores are worth."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from consensa.engine import Model
from consensa.errors import InputError
from consensa.panel import Kind, Task, keys
from consensa.panel.calibration import Calibration, Confidences, Scores
from consensa.panel.curves import GRADES, KNOTS
from consensa.panel.open_ended import OpenEnded
from consensa.panel.schema import Schema
from consensa.saving.fields import (
    FLAG,
    TEXT,
    WHOLE,
    Array,
    Each,
    Field,
    Optional,
    Plain,
    Record,
    Row,
    Scope,
    require,
)


class _Classes(Field):
    """Text, numbers or booleans, in their own type."""

    def write(self, value: np.ndarray) -> np.ndarray:
        return value

    def read(self, saved: Any, scope: Scope) -> np.ndarray:
        require(isinstance(saved, np.ndarray) and saved.ndim == 1, "it is no list")
        require(saved.dtype.kind in "biufU", "they are neither text nor numbers")
        require(len(np.unique(saved)) == len(saved) > 1, "they are not two or more distinct ones")
        scope["classes"] = len(saved)
        return saved


class _Key(Field):
    """A name, or a pattern with its flags. Of a function, a file says only that there was one."""

    def write(self, value: keys.Key) -> Any:
        if isinstance(value, re.Pattern):
            return {"pattern": value.pattern, "flags": value.flags}
        return value if isinstance(value, str) else "function"

    def read(self, saved: Any, scope: Scope) -> keys.Key:
        if isinstance(saved, str):
            require(saved == "function" or saved in keys.NAMED, f"{saved!r} is unknown")
            return keys.unsaved if saved == "function" else saved
        try:
            return re.compile(*Row(pattern=TEXT, flags=WHOLE).read(saved, scope))
        except re.error as error:
            raise ValueError(error) from None


KEY = Optional(_Key())


def with_function(model: Model, key: Any) -> None:
    """Give a model that was just read the function that was its key, if it had one."""
    if model.schema.key is not keys.unsaved:
        if key is not None and key != model.schema.key:
            raise InputError("load takes a key only for a blend that was fitted with a function.")
        return
    if not callable(key):
        raise InputError(keys.UNSAVED)
    model.schema = model.schema.with_key(key)
    model.options = replace(model.options, key=key)


def _confidences(attributes: dict[str, Any], scope: Scope) -> Confidences:
    curves = Confidences(**attributes)
    chances = np.r_[curves.ranks.ravel(), curves.right.ravel(), curves.right_unstated.ravel()]
    require(((chances >= 0) & (chances <= 1)).all(), "a share is not between 0 and 1")
    require(scope["lines"] in (1, scope["classes"]), "the mistakes do not fit the classes")
    possible = (curves.mistakes > 0) & (curves.mistakes < 1)
    require(possible.all(), "the share of a mistake is not between 0 and 1")
    return curves


def _schema(attributes: dict[str, Any], scope: Scope) -> Schema:
    members = attributes["members"]
    kinds = attributes["kinds"]
    task = Task.REGRESSION if attributes["classes"] is None else Task.CLASSIFICATION
    require(len(set(members)) == len(members) == len(kinds), "the members do not fit their kinds")
    require({kind.task for kind in kinds} == {task}, "the kinds do not fit the classes")
    require(set(attributes["refusers"]) <= set(members), "a refuser is no member")
    calibration = attributes["calibration"]
    if calibration is None:
        require(not any(kind.is_calibrated for kind in kinds), "the calibration is missing")
    else:
        _check_curves(calibration.confidence_curve, calibration.confidences, Kind.CONFIDENCE, kinds)
        _check_curves(calibration.score_curve, calibration.scores, Kind.SCORE, kinds)
    if not attributes.pop("open_ended"):
        return Schema(**attributes)
    codes = attributes["classes"]
    require(np.array_equal(codes, np.arange(np.size(codes))), "the codes do not count up")
    require(attributes["key"] is not None, "the key is missing")
    return OpenEnded(**attributes)


def _check_curves(
    places: np.ndarray, curves: Confidences | Scores | None, kind: Kind, kinds: tuple[Kind, ...]
) -> None:
    count = 0 if curves is None else len(curves.knots)
    needed = [own is kind for own in kinds]
    fits = (places >= 0).tolist() == needed and places.max() < count
    require(fits, f"the {kind} curves do not fit the members")


_CONFIDENCES = Record(
    Confidences,
    _confidences,
    knots=("knots", Array("curves", KNOTS)),
    ranks=("ranks", Array("curves", KNOTS)),
    right=("right", Array("curves", "classes", KNOTS)),
    right_unstated=("right_unstated", Array("curves", "classes")),
    mistakes=("mistakes", Array("curves", "lines", GRADES, "classes")),
    limits=("limits", Array("curves", 2, finite=False)),
)
_SCORES = Record(
    Scores,
    knots=("knots", Array("curves", KNOTS)),
    log_odds=("log_odds", Array("curves", KNOTS)),
    offsets=("offsets", Array("curves", "classes")),
    limits=("limits", Array("curves", 2, finite=False)),
)
_CALIBRATION = Record(
    Calibration,
    confidence_curve=("confidence_curve", Array("members", dtype=np.int64)),
    score_curve=("score_curve", Array("members", dtype=np.int64)),
    confidences=("confidences", Optional(_CONFIDENCES)),
    scores=("scores", Optional(_SCORES)),
)
SCHEMA = Record(
    Schema,
    _schema,
    members=("members", Each(TEXT)),
    classes=("classes", Optional(_Classes())),
    kinds=("kinds", Each(Plain(Kind))),
    calibration=("calibration", Optional(_CALIBRATION)),
    key=("key", KEY),
    refusers=("refusers", Each(TEXT)),
    open_ended=("open_ended", FLAG),
)
