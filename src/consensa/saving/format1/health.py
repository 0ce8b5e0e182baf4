"""Self-correction: what was normal, and a stream's evidence. Of labels, only statistics stay."""

import numpy as np

from consensa.health.baseline import Truth
from consensa.saving.format1.shared import Tree, renamed

# These describe format 2, whatever the monitor does today.
DISTANCE, OUTPUT, DIGEST = range(3)  # the lines of the evidence
ALARM = 12.5  # the evidence, in nats, that raised an alarm
GRAIN = 1 / 64  # evidence was a multiple of this
UNSEEN = 1e30  # the digest before the first output
VERDICT = 20  # rows from an onset to a verdict
SUMS = 4  # statistics of each member's loss

_STAGES = {"doubted": "quarantined", "benched": "quarantined"}
_OWN_FAULTS = {"it has stopped answering": "silent"}
_DISPUTE = "the members disagree, and no majority can tell which of them changed"
_ONSET_RATE = 3e-6  # the odds of a fault, where there was no evidence
_PATIENCE_STEP = 0.7  # of the evidence, which each step of patience left


def _units(table: np.ndarray) -> Tree:
    centre, scale, stray, reach = table.T
    edge = float(reach[0]) / 1.5
    return {
        "units": {"centre": centre, "scale": scale, "stretch": 0.0, "shift": 0.0},
        "limits": {"stray": stray, "low": -edge, "high": edge},
    }


def baseline(old: Tree) -> Tree:
    if old["type"] == "Norms":
        names = {"peer_weights": "voices", "usual_distance": "usual", "likelihood_ratios": "ratios"}
        return renamed(old, edges="edges", **names) | _units(old["units"])
    values = old["z"]
    truth = old["target"][None]
    if values.shape[1] > 1:
        values = values**2
        truth = np.where(np.isnan(truth), np.nan, np.arange(values.shape[1])[:, None] == truth)
    thresholds = np.full((2, len(values) + 1), ALARM)
    thresholds[DISTANCE, :-1] /= _PATIENCE_STEP ** old["patience"].clip(0, 8)
    return _units(old["units"]) | {
        "outputs": values,
        "answered": old["answered"],
        "absence": old["absence"],
        "label_statistics": Truth.of(values, old["answered"], truth)._asdict(),
        "thresholds": thresholds,
    }


def monitor(old: Tree) -> Tree:
    if old["type"] == "CrowdWatch":
        return renamed(old, rows="rows", filter="state", hardship="hardship")
    members = len(old["state"])
    classes = len(old["audit"]["truths"])
    incidents = {k: _incident(case, old["rows"]) for k, case in old["cases"].items()}
    if old["storm"] and old["storm"]["split"]:
        case = old["storm"] | {"stage": "disputed", "reason": _DISPUTE, "repair": None}
        incidents.setdefault(
            min(set(range(members)) - set(incidents), default=0), _incident(case, old["rows"])
        )
    odds = np.stack([old["state"][:, :3].sum(1), old["state"][:, 3:5].sum(1)])
    evidence = np.zeros((3, members + 1), np.float32)
    nats = np.log1p(odds.clip(0, 0.5) / _ONSET_RATE)
    evidence[[DISTANCE, OUTPUT], :-1] = np.floor(nats / GRAIN) * GRAIN
    evidence[:, list(incidents)] = 0
    evidence[DIGEST] = UNSEEN
    nothing = np.empty((members, classes, 0)), np.empty((members, 0), bool)
    outputs, given = (
        np.concatenate(parts, -1) for parts in zip(nothing, *old["recent"], strict=True)
    )
    numbers = np.arange(old["rows"] - given.shape[1], old["rows"])
    sums = np.zeros((SUMS, members))
    return {
        "rows": old["rows"],
        "evidence": evidence,
        "window": {"outputs": outputs, "given": given, "numbers": numbers},
        "audit": {"sums": sums, "stride": sums, "rows": 0, "until": 0, "outdated": False},
        "incidents": [{"member": k, "value": each} for k, each in incidents.items()],
    }


def _incident(case: Tree, rows: int) -> Tree:
    stage = _STAGES.get(case["stage"], case["stage"])
    due = case["due"]
    if stage == "quarantined":
        due = max(case["since"] + VERDICT, rows + 1)
    elif stage == "excluded":
        stage = _OWN_FAULTS.get(case["reason"], stage)
    repair = case["repair"]
    return {
        "stage": stage,
        "since": case["since"],
        "reason": case["reason"],
        "entered": case["since"],
        "due": due,
        "repair": repair
        and repair | {"offset": np.full(len(repair["scale"]), repair["offset"], float)},
        "allowance": 32,  # all, until its next review
    }
