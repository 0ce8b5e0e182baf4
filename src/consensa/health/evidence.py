"""What a stream has shown so far."""

from dataclasses import dataclass, replace

import numpy as np

from consensa.health import layout
from consensa.health.audit import Audit
from consensa.health.baseline import Baseline
from consensa.health.calibration import calibrate
from consensa.health.cases import CLEAR, DISPUTE, STAGES, Case, Health
from consensa.health.gauge import fresh_state
from consensa.health.inquiry import Inquiry

WINDOW = 256  # the most rows that an inquiry reads
NEVER = 2**62


@dataclass(frozen=True)
class Storm:
    """A spell in which the trusted members disagree more than they ever did at fitting."""

    since: int
    due: int  # the row of the next review
    split: bool  # most members have changed, so all are suspect


class Evidence:
    """Attributes are replaced and never changed, so a shallow copy is a snapshot."""

    def __init__(self, reference: Baseline, classes: list[str], protected: np.ndarray) -> None:
        self.protected = protected  # never left out for disagreeing
        self.reference, self.classes = reference, classes
        self.sorted_until = 0  # while rows come sorted: when to look again
        self.size = len(reference.units)
        self.rows, self.state = 0, fresh_state(self.size)
        self.recent: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # outputs, and who answered
        self.audit = Audit.empty(reference)
        self.late, self.outdated = self.state, False  # the same filter, over labelled rows
        self.storm: Storm | None = None
        self.cases: dict[int, Case] = {}
        self.trusted = np.ones(self.size, bool)
        self.strict = calibrate(reference, self.trusted)
        self.file({})

    def health(self) -> list[Health]:
        disputes = [case.since for case in self.cases.values() if case.stage == "disputed"]
        if self.storm is not None and self.storm.split:
            disputes.append(self.storm.since)
        found = [Health("suspect", DISPUTE, min(disputes)) if disputes else Health()] * self.size
        for k, case in self.cases.items():
            if case.stage != "vouched":
                found[k] = Health(STAGES[case.stage].status, case.reason, case.since)
        return found

    def odds(self) -> np.ndarray:
        """That each member is broken, in any way."""
        return self.state[:, : layout.WEATHER].sum(1)

    def weather(self) -> float:
        return float(self.state[self.trusted, layout.WEATHER].sum() / max(self.trusted.sum(), 1))

    def at(self, *stages: str) -> list[int]:
        return [k for k, case in self.cases.items() if case.stage in stages]

    def file(self, changes: dict[int, Case | None]) -> None:
        """Open, change or close cases, and bring all that follows from them up to date."""
        for k, case in changes.items():
            plain = self.state[k, layout.STUCK : layout.WEATHER].max() > 1
            if case and self.protected[k] and not plain and case.stage not in ("barred", "vouched"):
                due = max(case.due, self.rows + 20)
                changes[k] = Case("held", case.since, "it disagrees with the others", due)
        cases = sorted({**self.cases, **changes}.items())
        self.cases = {k: case for k, case in cases if case is not None}
        self.repairs = {k: case.repair for k, case in self.cases.items() if case.repair}
        stages = [CLEAR] * self.size
        for k, case in self.cases.items():
            stages[k] = STAGES[case.stage]
        self.usable = np.array([stage.used for stage in stages])
        self.bands = np.array([(stage.low, stage.high) for stage in stages], float)
        trusted = np.array([stage.trusted for stage in stages])
        if (trusted != self.trusted).any():
            self.trusted, self.strict = trusted, calibrate(self.reference, trusted)
        self.gauge = self.strict.lenient() if self.sorted_until else self.strict
        dues = [case.due for case in self.cases.values()] + [self.storm.due if self.storm else 0]
        dues.append(self.sorted_until)
        self.due = min((due for due in dues if due > self.rows), default=NEVER)
        # Under four members there is no minority of several to look for.
        self.storm_limit = np.inf if self.storm or trusted.sum() < 4 else self.gauge.storm

    def wipe(self, k: int, odds: float = 0.0) -> None:
        self.state = self.state.copy()
        self.state[k] = fresh_state(1, self.rows)[0]
        self.state[k, : layout.STUCK] = odds

    def repaired(self, raw: np.ndarray) -> np.ndarray:
        block = raw.copy()
        for k, repair in self.repairs.items():
            block[k] = repair.apply(raw[k])
        return block

    def remember(self, raw: np.ndarray, answered: np.ndarray, start: int, stop: int) -> None:
        if stop - start < answered.shape[1]:
            raw, answered = raw[..., start:stop], answered[:, start:stop]
        self.recent = (*(self.recent if stop - start < WINDOW else ()), (raw, answered))
        if len(self.recent) > 64:
            self.recent = (self.window(),)

    def window(self, rows: int = WINDOW) -> tuple[np.ndarray, np.ndarray]:
        rows = min(max(rows, 1), WINDOW)
        # Only the first part can be longer than the window.
        raw, answered = (
            np.concatenate([first[..., -rows:], *rest], -1)[..., -rows:].copy()
            for first, *rest in zip(*self.recent, strict=True)
        )
        return raw, answered

    @property
    def saved_window(self) -> tuple[tuple[np.ndarray, np.ndarray], ...]:
        return (self.window(),) if self.recent else ()

    def inquire(self, rows: int) -> Inquiry:
        raw, answered = self.window(rows)
        block, first_row = self.repaired(raw), self.rows - answered.shape[1]
        return Inquiry(self.reference, self.gauge, raw, block, answered, self.usable, first_row)

    def forget(self, k: int) -> None:
        """Drop all that is known about a member."""
        others = np.arange(self.size) != k
        self.recent = tuple((raw, answered & others[:, None]) for raw, answered in self.recent)
        self.audit = replace(self.audit, sums=self.audit.sums * others)
        self.wipe(k)
        self.file({k: None})
