"""From format 2: a stream's incidents, which had stages and a review each."""

from typing import Any

NEVER = 2**62
_DISPUTE = "the members disagree, and no majority can tell which of them changed"
# Each stage's verdict and cause, whether the member was a peer, and whether it had an allowance.
_STAGES = {
    "healthy": ("sound", None, True, False),
    "excused": ("sound", None, True, True),
    "vouched": ("sound", None, False, True),
    "repaired": ("sound", None, True, False),
    "held": ("doubtful", "disagrees", False, True),
    "disputed": ("doubtful", "disputed", False, True),
    "quarantined": ("pending", "disagrees", False, False),
    "excluded": ("broken", "disagrees", False, False),
    "convicted": ("broken", "inaccurate", False, False),
    "silent": ("silent", "silent", False, False),
    "stuck": ("stuck", "stuck", False, False),
    "barred": ("barred", "unfit", False, False),
}
_NO_INCIDENT = {"stage": "healthy", "since": 0, "reason": "", "repair": None}
_CAUSES = {
    "it is stuck on one answer": "stuck",
    "its answers are not valid": "invalid",
    "some of its answers are not valid": "invalid",
    "it was retired": "retired",
}


def migrate(tree: dict[str, Any]) -> None:
    if tree["layout"] != "dense":
        return
    if (baseline := tree["baseline"]) and tree["options"]["self_correct"] == "off":
        baseline |= {name: baseline[name][..., :0] for name in ("outputs", "answered")}
    if monitor := tree.get("state", {}).get("monitor"):
        _migrate_monitor(monitor)


def _migrate_monitor(monitor: dict[str, Any]) -> None:
    """Members that were in use stay so, under one hypothesis, until the next review."""
    old = {each["member"]: each["value"] for each in monitor["incidents"]}
    incidents = {k: _incident(each) for k, each in old.items()}
    members = monitor["evidence"].shape[1] - 1
    # With a quarter of the members in dispute, the others were suspect as well.
    disputes = [each["since"] for each in old.values() if each["stage"] == "disputed"]
    for k in range(members if 4 * len(disputes) >= members else 0):
        own = incidents.get(k) or _incident(_NO_INCIDENT)
        if own["verdict"] == "sound" and own["repair"] is None:
            doubt = {"verdict": "doubtful", "cause": "disputed", "reason": _DISPUTE}
            incidents[k] = own | doubt | {"since": min(disputes)}
    monitor |= {
        "incidents": [{"member": k, "value": each} for k, each in incidents.items()],
        "hypotheses": None,
        "schedule": {
            "latest_change": max((each["since"] for each in old.values()), default=0),
            "next_review": min((e["due"] for e in old.values() if e["due"] >= 0), default=NEVER),
            "first_allowed": -NEVER,
        },
    }


def _incident(old: dict[str, Any]) -> dict[str, Any]:
    verdict, cause, peer, tolerated = _STAGES[old["stage"]]
    return {
        "verdict": verdict,
        "since": old["since"],
        "cause": _CAUSES.get(old["reason"], cause),
        "reason": old["reason"],
        "peer": peer,
        "repair": old["repair"],
        "allowance": old["allowance"] if tolerated else None,
        "abrupt": False,
    }
