"""What late labels say of the members, while any of them is in doubt. They outrank agreement."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from consensa.health.baseline import as_values
from consensa.health.evidence import ALARM
from consensa.health.incidents import VERDICT, Finding, Stage, Verdict, Watch
from consensa.health.window import APART, Window

if TYPE_CHECKING:
    from consensa.health.monitor import Monitor

STRIDE = 32  # labelled rows between two appeals
FADE = 0.7  # of the sums, in a stride: about a hundred rows count
MOST_LOSS = 100.0  # of one row, so that a wild label or answer decides nothing alone
SURE = 2.5  # standard errors
WORSE = 1.5  # times the best member's loss, and its own at fitting
BETTER = 0.9  # of its peers' loss, for labels to bear a member out
COUNT, LOSS, SQUARE, EVIDENCE, SUMS = range(5)


@dataclass(frozen=True)
class Audit:
    """Fading sums over labelled rows: each member's answers, their squared errors, the squares of
    those, and the evidence that it strayed on those rows."""

    sums: np.ndarray  # (SUMS, members), up to the last whole stride
    stride: np.ndarray  # the same since then
    rows: int = 0
    until: int = 0  # up to so many, labelled rows could date from an incident
    outdated: bool = False  # whether the last stride showed a fault that has since ended


def hear(monitor: "Monitor", window: Window, target: np.ndarray) -> np.ndarray:
    """Take labelled rows, up to the end of the present stride at most.

    Returns those to learn from: not where a member now in good standing looks broken. Such rows
    date from a fault that has since ended, or from before a repair.
    """
    audit = monitor.audit
    plain = replace(window, repairs={}) if window.repairs else window
    truth = as_values(target, monitor.baseline.units, window.rows.raw.shape[1])
    losses = np.minimum(((plain.values - truth) ** 2).sum(1), MOST_LOSS) * plain.answered
    steps = window.steps(monitor.calibration)[:-1]
    so_far = (audit.stride[EVIDENCE, :, None] + steps.cumsum(1))[monitor.peers]
    current = ~(so_far > ALARM).any(0) & (not audit.outdated)
    stride = audit.stride + np.stack([plain.answered, losses, losses**2, steps]).sum(2)
    monitor.audit = audit = replace(audit, stride=stride, rows=audit.rows + len(target))
    if audit.rows % STRIDE == 0:
        outdated = bool((stride[EVIDENCE, monitor.peers] > ALARM).any())
        sums = FADE * audit.sums + stride
        monitor.audit = replace(audit, sums=sums, stride=0 * sums, outdated=outdated)
        if monitor.recent:
            _appeal(monitor, sums)
    return current


def _appeal(monitor: "Monitor", sums: np.ndarray) -> None:
    """Clear a member that strayed and was right, or refute those that it was blamed for leaving."""
    stages = np.array([monitor.incident(k).stage for k in range(monitor.members)], object)
    judged = (sums[COUNT] >= STRIDE / 2) & (stages != Stage.BARRED)
    if not (judged & monitor.peers).any():
        return
    counts = np.maximum(sums[COUNT], 1e-9)
    losses = sums[LOSS] / counts
    doubts = np.maximum(sums[SQUARE] / counts - losses**2, 0) / counts
    errors = monitor.baseline.truth.errors
    best = int(np.where(judged, losses, np.inf).argmin())
    slipped = judged & (losses > WORSE * np.maximum(losses[best], errors))
    excess = losses - losses[best] - np.maximum(errors - errors[best], 0)
    wrong = slipped & (excess > SURE * np.sqrt(doubts + doubts[best])) & (stages != Stage.CONVICTED)
    # Those that a better informed member leaves behind are not broken. Its peers are on trial only
    # where their word put it out, or nobody's word stood.
    blamed = stages[best] in (Stage.EXCLUDED, Stage.REPAIRED, Stage.CONVICTED)
    contested = blamed or (stages == Stage.DISPUTED).any()
    wrong &= contested | (stages == Stage.HELD)
    if wrong.any():  # labels may be old news: the two must still be at odds
        wrong &= replace(monitor.window().last(VERDICT), repairs={}).apart[best] > APART
    if wrong.any():
        since = min(each.since for each in monitor.incidents.values())
        refuted = Verdict(Finding.REFUTED, "labels show that its answers have gone wrong")
        for k in np.flatnonzero(wrong).tolist():
            monitor.record(k, refuted, since)
        for k in np.flatnonzero(judged & ~slipped & contested).tolist():
            if monitor.treatment(k).watch is not Watch.FRESH_ANSWER and (
                blamed or k not in monitor.repairs
            ):
                monitor.record(k, Verdict(Finding.AGREES))
    elif not (contested and slipped[monitor.peers].any()):
        better = losses < BETTER * np.median(losses[judged & monitor.peers])
        for k in np.flatnonzero(
            judged & better & (sums[EVIDENCE] > 0) & monitor.in_doubt()
        ).tolist():
            monitor.record(k, Verdict(Finding.BORNE_OUT))
