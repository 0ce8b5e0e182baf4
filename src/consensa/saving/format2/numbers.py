"""From format 2: the records of numbers, of intervals, and of the mean, the vote and `greedy`."""

from typing import Any

import numpy as np


def migrate(tree: dict[str, Any]) -> None:
    members = len(tree["schema"]["members"])
    for part in (tree, tree.get("state") or {}):
        _method(part.get("method"), members)
        if intervals := part.get("intervals"):
            _bounds(intervals)
            _method(intervals.get("snapshot"), members)


def _method(method: dict[str, Any] | None, members: int) -> None:
    if not isinstance(method, dict):
        return
    if method["type"] in ("mean", "vote"):
        method.update(parameter=None, weights=np.ones(members))
    elif method["type"] == "greedy":
        method["metric"] = None
    elif "nonnegative" in method.get("model", ()):
        _bounds(method["model"])
        if method["model"]["type"] == "number_crowd":
            method["model"]["units"] = {"scale": 1, "shift": 0}


def _bounds(record: dict[str, Any]) -> None:
    """Only the labels' sign was recorded. One label above 1 stands for them, and bounds no more."""
    negative = int(not record.pop("nonnegative"))
    record["bounds"] = {"negative": negative, "zero": 0, "between": 0, "one": 0, "above": 1}
