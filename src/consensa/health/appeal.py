"""Let labels overturn the judge's decisions."""

import numpy as np

from consensa.health.baseline import pair_distances
from consensa.health.cases import Case
from consensa.health.evidence import WINDOW, Evidence
from consensa.health.judge import VERDICT, plain_fault


def overrule(e: Evidence) -> None:
    """Let labels settle what the members' agreement could not, or got the wrong way round."""
    audit, free = e.audit, ~np.isin(np.arange(e.size), e.at("barred"))
    suspects = [each.since or 0 for each in e.health() if each.status == "suspect"]
    best, wrong = audit.verdict(e.reference, free, 2.5 if e.cases or suspects else 4)
    # Labels judge raw outputs, so a member under repair is expected to look wrong.
    settled = e.at("convicted") + ([] if best in e.cases else e.at("repaired"))
    wrong[settled] = False
    if not (wrong & e.trusted).any() or not e.recent:
        return
    # Labels may be old news: the two must still be at odds now.
    gap = np.maximum(1.5 * e.reference.distances[best], 0.6 * (audit.losses - audit.losses[best]))
    for rows in (16, 64):
        raw, answered = e.window(rows)
        wrong &= pair_distances(e.reference.embed(raw), answered)[0][best] > gap
    if not (wrong & e.trusted).any():
        return
    if not (best in e.cases or suspects or audit.is_typical(e.reference)):
        return
    since = e.cases[best].since if best in e.cases else min(suspects, default=e.rows)
    reason = "labels show that its answers have gone wrong"
    # Verdicts that the guilty helped to reach no longer stand.
    doubtful = list(e.cases) if best in e.cases else e.at("disputed")
    changes: dict[int, Case | None] = {}
    for k in np.flatnonzero(free).tolist():
        if wrong[k]:
            e.wipe(k, odds=1e3)
            # A repair that labels have rejected is not tried again.
            due = -1 if k in e.repairs else e.rows + VERDICT
            changes[k] = Case("convicted", since, reason, due)
        elif k in doubtful and k not in settled and plain_fault(e, k) is None:
            e.wipe(k)
            changes[k] = None
    e.storm = None
    e.file(changes)


def vouch(e: Evidence) -> None:
    """Stop holding its disagreement against a member that labels show to be right."""
    if not e.cases or not e.trusted.any():
        return
    right = e.audit.bears_out(e.gauge.usual, e.trusted)
    accused = e.at("doubted", "benched", "held", "excluded", "repaired", "vouched")
    case = Case("vouched", e.rows, "", e.rows + 4 * WINDOW)
    changes: dict[int, Case | None] = {
        k: case for k in accused if right[k] and plain_fault(e, k) is None
    }
    _, wrong = e.audit.verdict(e.reference, np.ones(e.size, bool), 0)
    for k in e.at("convicted"):  # what labels decided, labels can undo
        if not wrong[k] and e.audit.losses[k] < 1.2 * np.median(e.audit.losses[e.trusted]):
            e.wipe(k)
            changes[k] = None
    if changes:
        e.file(changes)
