"""What late labels say of the members, while any of them is in doubt."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from consensa.health.baseline import as_values
from consensa.health.calibration import Calibration
from consensa.health.evidence import ALARM
from consensa.health.window import Window

STRIDE = 32  # labelled rows are summed in strides, so that batches make no difference
FADE = 0.7  # of the sums, in a stride: about a hundred rows count
MOST_LOSS = 100.0  # of one row, so that a wild label or answer decides nothing alone
STANDARD_ERRORS = 2.5  # by which a loss must have grown; the test is repeated in every stride
WORSE = 1.5  # times the best member's loss, and its own at fitting: less is no fault
BETTER = 0.9  # of its peers' loss, for labels to bear a member out
COUNT, LOSS, SQUARE, EVIDENCE, SUMS = range(5)


class Testimony(NamedTuple):
    """Masks of the members."""

    accurate: np.ndarray  # enough labels show that it is as good as ever
    refuted: np.ndarray  # its loss has grown, and the best member's has not
    borne_out: np.ndarray  # it strayed from its peers on the labelled rows, and did better


@dataclass(frozen=True)
class Audit:
    """Fading sums over labelled rows: each member's answers, their squared errors before any
    repair, the squares of those, and the evidence that it strayed on those rows."""

    sums: np.ndarray  # (SUMS, members), up to the last whole stride
    stride: np.ndarray  # the same since then
    rows: int = 0
    until: int = 0  # up to so many, labelled rows could date from an incident
    outdated: bool = False  # whether the last stride showed a fault that has since ended

    def hear(
        self, window: Window, target: np.ndarray, calibration: Calibration, peers: np.ndarray
    ) -> tuple["Audit", np.ndarray]:
        """Take labelled rows, up to the end of the present stride at most.

        Also returns those to learn from: not where a member now in good standing looks broken.
        Such rows date from a fault that has since ended, or from before a repair.
        """
        plain = replace(window, repairs={}) if window.repairs else window
        truth = as_values(target, window.baseline.units, window.rows.raw.shape[1])
        losses = np.minimum(((plain.values - truth) ** 2).sum(1), MOST_LOSS) * plain.answered
        steps = window.steps(calibration)[:-1]
        so_far = (self.stride[EVIDENCE, :, None] + steps.cumsum(1))[peers]
        current = ~(so_far > ALARM).any(0) & (not self.outdated)
        stride = self.stride + np.stack([plain.answered, losses, losses**2, steps]).sum(2)
        audit = replace(self, stride=stride, rows=self.rows + len(target))
        if audit.rows % STRIDE == 0:
            outdated = bool((stride[EVIDENCE, peers] > ALARM).any())
            sums = FADE * self.sums + stride
            audit = replace(audit, sums=sums, stride=0 * sums, outdated=outdated)
        return audit, current

    def testimony(self, errors: np.ndarray, peers: np.ndarray) -> Testimony:
        """A z-test of each member's loss against the best one's, allowing for the difference of
        their `errors` at fitting."""
        judged = self.sums[COUNT] >= STRIDE / 2
        if not (judged & peers).any():
            return Testimony(*np.zeros((3, len(judged)), bool))
        counts = np.maximum(self.sums[COUNT], 1e-9)
        losses = self.sums[LOSS] / counts
        variances = np.maximum(self.sums[SQUARE] / counts - losses**2, 0) / counts
        best = np.where(judged, losses, np.inf).argmin()
        worse = judged & (losses > WORSE * np.maximum(losses[best], errors))
        excess = losses - losses[best] - np.maximum(errors - errors[best], 0)
        refuted = worse & (excess > STANDARD_ERRORS * np.sqrt(variances + variances[best]))
        better = judged & (losses < BETTER * np.median(losses[judged & peers]))
        return Testimony(judged & ~worse, refuted, better & (self.sums[EVIDENCE] > 0))

    def without(self, members: np.ndarray) -> "Audit":
        return replace(self, sums=self.sums * ~members, stride=self.stride * ~members)
