"""Follow a stream of rows, and decide which members to use on each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from consensa.health import audit
from consensa.health import kernels as kn
from consensa.health.audit import Audit
from consensa.health.cases import CLEAR, STAGES, Case, Health
from consensa.health.gauge import Gauge, calibrate, fresh_state
from consensa.health.inquiry import Inquiry
from consensa.health.reference import Reference

WINDOW = 256  # the most rows that an inquiry reads
VERDICT = 20  # rows from a fault's onset to its verdict
LONGEST_WAIT = 8_192  # between two reviews
DISPUTE = "the members disagree, and there is no majority to tell which of them changed"
SILENT, STUCK = "it has stopped answering", "it is stuck on one answer"

Piece = tuple[np.ndarray, np.ndarray]


class Watch:
    """The evidence so far. Every attribute is replaced and never changed, so a shallow copy is a
    snapshot. Decisions fall on rows that the evidence alone picks, never at a batch's edge."""

    def __init__(self, reference: Reference, gauge: Gauge, classes: list[str]) -> None:
        self.reference, self.gauge, self.classes = reference, gauge, classes
        self.size = len(reference.units)
        self.rows, self.state = 0, fresh_state(self.size)
        self.recent: tuple[Piece, ...] = ()
        self.audit = Audit(np.zeros((3, self.size)))
        self.storm = (-1, -1)  # when general disagreement began, and its next review
        self.cases: dict[int, Case] = {}
        self.trusted = np.ones(self.size, bool)
        self._file({})

    def health(self) -> list[Health]:
        dispute = next((case for case in self.cases.values() if case.stage == "disputed"), None)
        found = [Health() if dispute is None else Health("suspect", DISPUTE, dispute.since)]
        found *= self.size
        for k, case in self.cases.items():
            found[k] = Health(STAGES[case.stage].status, case.reason, case.since)
        return found

    def step(
        self, raw: np.ndarray, answered: np.ndarray, log: list[tuple[int, list[Health]]]
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """The repaired block, who is used on each row, and whether that is everyone.

        Each change of health goes to `log`, with the first row on which it holds.
        """
        block, used, count = raw, np.empty_like(answered), answered.shape[1]
        start, gaps, reach = 0, 0, count
        while start < count:
            stop = min(count, start + reach, start + self.due - self.rows)
            if self.repairs or block is not raw:
                block = raw.copy() if block is raw else block
                block[..., start:stop] = self._repaired(raw[..., start:stop])
            event, state, missed = self._scan(block, answered, start, stop, used)
            if 0 <= event < stop - start - 1:
                stop = start + event + 1
                _, state, missed = self._scan(block, answered, start, stop, used)
            self._remember(raw, answered, start, stop)
            self.state, self.rows, gaps = state, self.rows + stop - start, gaps + missed
            if event >= 0 or self.rows == self.due:
                cases, usable = self.cases, self.usable
                self._decide()
                if self.cases is not cases:
                    # A decision holds from the row that led to it.
                    last = block[..., stop - 1 : stop] = (
                        self._repaired(raw[..., stop - 1 : stop])
                        if block is not raw
                        else raw[..., stop - 1 : stop]
                    )
                    back = self.usable & ~usable & answered[:, stop - 1]
                    back[list(self.repairs)] &= block is not raw
                    on = (used[:, stop - 1] & self.usable | back)[:, None]
                    used[:, stop - 1 : stop] = self.reference.tame(last.copy(), on)
                    log.append((self.rows - 1, self.health()))
                    gaps += 1
            # Decisions come in clusters, and rows scanned past one are scanned again.
            start, reach = stop, 64 if event >= 0 else 4 * reach
        return block, used, gaps == 0

    def _scan(
        self, block: np.ndarray, answered: np.ndarray, start: int, stop: int, used: np.ndarray
    ) -> tuple[int, np.ndarray, int]:
        gauge, state, units = self.gauge, self.state.copy(), self.reference.units
        event, missed = kn.scan(
            kn.embed(block, start, stop, units), answered, start, self.usable, units,
            gauge.witnesses, gauge.dials, gauge.offsets, gauge.edges, gauge.scales, gauge.tables,
            self.bands, self.storm_limit, state, self.rows, used,
        )  # fmt: skip
        return event, state, missed

    def _repaired(self, raw: np.ndarray) -> np.ndarray:
        block = raw.copy()
        for k, repair in self.repairs.items():
            block[k] = repair.apply(raw[k])
        return block

    def _remember(self, raw: np.ndarray, answered: np.ndarray, start: int, stop: int) -> None:
        if stop - start < answered.shape[1] or stop - start > WINDOW:
            start = max(start, stop - WINDOW)
            raw, answered = raw[..., start:stop], answered[:, start:stop]
        self.recent = (*(self.recent if stop - start < WINDOW else ()), (raw, answered))
        if len(self.recent) > 64:
            self.recent = (self.window(WINDOW),)

    def window(self, rows: int) -> Piece:
        raw, answered = (np.concatenate(arrays, -1) for arrays in zip(*self.recent, strict=True))
        rows = min(rows, WINDOW)
        return raw[..., -rows:].copy(), answered[:, -rows:].copy()

    def _inquire(self, rows: int) -> Inquiry:
        raw, answered = self.window(max(rows, 1))
        block, first_row = self._repaired(raw), self.rows - answered.shape[1]
        return Inquiry(self.reference, self.gauge, raw, block, answered, self.usable, first_row)

    def _file(self, changes: dict[int, Case | None]) -> None:
        """Open, change or close cases, and bring everything that follows from them up to date."""
        cases = {**self.cases, **changes}
        self.cases = {k: case for k, case in sorted(cases.items()) if case is not None}
        self.repairs = {k: case.repair for k, case in self.cases.items() if case.repair}
        stages = [
            STAGES[self.cases[k].stage] if k in self.cases else CLEAR for k in range(self.size)
        ]
        self.usable = np.array([stage.used for stage in stages])
        self.bands = np.array([(stage.low, stage.high) for stage in stages], float)
        trusted = np.array([stage.trusted for stage in stages])
        if (trusted != self.trusted).any():
            self.trusted, self.gauge = trusted, calibrate(self.reference, trusted)
        self._schedule()

    def _schedule(self) -> None:
        dues = [case.due for case in self.cases.values()] + [self.storm[1]]
        self.due = min((due for due in dues if due > self.rows), default=2**62)
        waiting = self.storm[1] > self.rows or self.trusted.sum() < 4
        self.storm_limit = np.inf if waiting else self.gauge.storm

    def _odds(self) -> np.ndarray:
        return self.state[:, : kn.WEATHER].sum(1)

    def _next_review(self, since: int) -> int:
        age = self.rows - since
        return since + VERDICT if age < VERDICT else self.rows + min(age, LONGEST_WAIT)

    def _decide(self) -> None:
        odds = self._odds()
        cleared = {k: _closed(case) for k, case in self.cases.items() if odds[k] < self.bands[k, 0]}
        if cleared:
            self._file(cleared)
        if (self.storm[1] == self.rows) or self._weather() > self.storm_limit:
            self._look_into_storm()
        for _ in range(self.size):
            odds = self._odds()
            accused = np.where(odds > self.bands[:, 1], odds, 0)
            if not accused.any():
                break
            self._accuse(int(accused.argmax()))
        for k in [k for k, case in self.cases.items() if case.due == self.rows]:
            if k in self.cases:
                self._review(k)
        self._schedule()

    def _weather(self) -> float:
        return (
            float(self.state[self.trusted, kn.WEATHER].sum() / max(self.trusted.sum(), 1)) * 1.001
        )

    def _case(self, k: int, stage: str, reason: str, since: int | None = None) -> Case:
        """A new stage for a member, who keeps any repair and the onset of an open case."""
        old = self.cases.get(k)
        if old is not None and old.stage != "repaired":
            since = old.since
        elif since is None:
            since = min(int(self.state[k, kn.ONSET]), self.rows - 1)
        due = -1 if stage == "doubted" else self._next_review(since)
        return replace(
            old or Case(stage, since, reason), stage=stage, since=since, reason=reason, due=due
        )

    def _accuse(self, k: int) -> None:
        own, odds = self.state[k], self._odds()[k]
        plain = SILENT if own[kn.SILENT] > 1 else STUCK if own[kn.STUCK] > 1 else None
        company = any(case.stage == "doubted" for j, case in self.cases.items() if j != k)
        if plain is None and self.usable.sum() - self.usable[k] < 2 and not company:
            self._file({k: self._case(k, "disputed", DISPUTE)})
        elif odds <= STAGES["doubted"].high and not company:
            self._file({k: self._case(k, "doubted", plain or "it disagrees with the others")})
        elif plain is SILENT:
            self._file({k: replace(self._case(k, "excluded", SILENT), due=-1)})
        else:
            doubted = [j for j, case in self.cases.items() if case.stage == "doubted"]
            k = max([k, *doubted], key=self._odds().__getitem__)
            if self.trusted.sum() < 3 and self.state[k, kn.STUCK : kn.WEATHER].max() <= 1:
                self._file({k: self._case(k, "disputed", DISPUTE)})
            else:
                self._bench({k: self._case(k, "benched", "it disagrees with the others")})

    def _bench(self, cases: dict[int, Case]) -> None:
        """Take members out, then judge the recent rows again without their word."""
        self._file({**cases})
        since = min(case.since for case in cases.values())
        replayed = self._inquire(self.rows - since + 8).replay()
        again = self.trusted.copy()
        again[[k for k, case in self.cases.items() if case.stage in ("held", "disputed")]] = False
        state = self.state.copy()
        state[again, : kn.STUCK] = replayed[again, : kn.STUCK]
        state[again, kn.ONSET] = np.minimum(
            replayed[again, kn.ONSET],
            np.where(state[again, kn.STUCK : kn.WEATHER].any(1), state[again, kn.ONSET], np.inf),
        )
        state[:, kn.WEATHER] = replayed[:, kn.WEATHER]
        for k in cases:
            state[k, : kn.STUCK] = np.maximum(state[k, : kn.STUCK], replayed[k, : kn.STUCK])
            state[k, kn.FAR] = max(state[k, kn.FAR], 1.0)
        self.state, odds = state, state[:, : kn.WEATHER].sum(1)
        self._file(
            {k: _closed(case) for k, case in self.cases.items() if odds[k] < self.bands[k, 0]}
        )
        for k in cases:
            if self.rows - cases[k].since >= VERDICT:
                self._review(k)

    def _look_into_storm(self) -> None:
        """Several faults at once excuse each other, as if the rows were hard. Look for a majority
        that still agrees."""
        began = self.storm[0] if self.storm[1] == self.rows else self.rows - 3
        if self._weather() < self.gauge.storm * 0.7:
            self.storm = (-1, -1)
            return
        self.storm = (began, self.rows + min(self.rows - began, WINDOW * 4))
        inquiry = self._inquire(min(self.rows - began, 64))
        strays, split = inquiry.strays(self.trusted)
        if strays:
            trusted = self.trusted.copy()
            trusted[strays] = False
            trial = replace(
                inquiry, gauge=calibrate(self.reference, trusted), usable=self.usable & trusted
            )
            state = trial.replay()
            guilty = [k for k in strays if state[k, : kn.WEATHER].sum() > 1]
            if guilty:
                self.storm = (-1, -1)
                reason = "it disagrees with the others"
                self._bench(
                    {k: self._case(k, "benched", reason, int(state[k, kn.ONSET])) for k in guilty}
                )
        self._schedule()

    def _review(self, k: int) -> None:
        case = self.cases[k]
        age = self.rows - case.since
        inquiry = self._inquire(age - min(age // 4, 16))
        if self.state[k, kn.SILENT] > 1:
            new = replace(self._case(k, "excluded", SILENT), due=-1)
        elif self.state[k, kn.STUCK] > 1:
            new = self._case(k, "excluded", STUCK)
        elif case.stage == "repaired":
            passes, repair = inquiry.find_repair(k, self.classes)
            due = self._next_review(case.since) if age < 2 * WINDOW else -1
            new = replace(
                case, due=due, repair=repair or case.repair, reason=(repair or case).reason
            )
        elif case.stage != "convicted" and (
            self.trusted.sum() - self.trusted[k] < 2
            and case.stage == "disputed"
            or inquiry.others_moved(k)
        ):
            new = self._case(k, "disputed", DISPUTE)
        elif case.stage != "convicted" and case.repair is None and inquiry.may_be_right(k):
            new = self._case(
                k, "held", "it strays from the others, but may be the one that is right"
            )
        else:
            passes, repair = inquiry.find_repair(k, self.classes)
            if passes and (repair or case.repair):
                self._wipe(k)
                due = self._next_review(case.since)
                self._file(
                    {
                        k: repair
                        and Case("repaired", case.since, repair.reason, due, repair, case.since)
                    }
                )
                return
            if case.stage == "convicted":
                new = replace(case, due=self._next_review(case.since))
            else:
                new = replace(self._case(k, "excluded", inquiry.describe(k)), repair=None)
        self._file({k: new})

    def _wipe(self, k: int) -> None:
        self.state = self.state.copy()
        self.state[k] = fresh_state(1, self.rows)[0]

    def bar(self, k: int, reason: str) -> None:
        self._file({k: Case("barred", self.rows, reason)})

    def reset(self, k: int) -> None:
        self._wipe(k)
        self.recent = tuple(
            (raw, on & (np.arange(self.size) != k)[:, None]) for raw, on in self.recent
        )
        self.audit = replace(self.audit, sums=self.audit.sums * (np.arange(self.size) != k))
        self._file({k: None})

    def learn(
        self, raw: np.ndarray, answered: np.ndarray, target: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Hear labels. Yields stretches of the rows, repaired, with the members to learn from."""
        reference, start = self.reference, 0
        if reference.numbers:
            centre, scale = np.median(reference.units[:, : kn.LIMIT], axis=0)
            target = ((target - centre) / scale).clip(-1e12, 1e12)
        losses = ((reference.embed(raw) - reference.truth(target)) ** 2).sum(1)
        while start < len(target):
            rows = slice(start, start + audit.STRIDE - self.audit.rows % audit.STRIDE)
            block = self._repaired(raw[..., rows])
            yield rows, block, reference.tame(block, answered[:, rows] & self.usable[:, None])
            self.audit = self.audit.add(losses[:, rows], answered[:, rows])
            if self.audit.rows % audit.STRIDE == 0 and self.cases:
                self._overrule()
            start = rows.stop

    def _overrule(self) -> None:
        """Where labels show that the accused were right, turn the verdict round."""
        stages = [self.cases[k].stage if k in self.cases else "" for k in range(self.size)]
        free = np.array([stage != "barred" for stage in stages])
        best, wrong = self.audit.verdict(self.reference, free)
        if not (stages[best] or "disputed" in stages):
            wrong &= np.array([stage == "held" for stage in stages])
        wrong &= np.array(
            [
                stage != "convicted" and (stage != "repaired" or bool(stages[best]))
                for stage in stages
            ]
        )
        if not (wrong & self.trusted).any():
            return
        since = min(case.since for case in self.cases.values() if case.stage != "barred")
        reason = "labels show that its answers have gone wrong"
        changes: dict[int, Case | None] = {}
        for k in np.flatnonzero(free).tolist():
            if wrong[k]:
                self._wipe(k)
                self.state[k, : kn.STUCK] = 1e3
                changes[k] = Case("convicted", since, reason, self.rows + VERDICT)
            elif stages[k] != "convicted" and not self.state[k, kn.STUCK : kn.WEATHER].max() > 1:
                if stages[best] or stages[k] == "disputed":
                    self._wipe(k)
                    changes[k] = None
        self._file(changes)


def _closed(case: Case) -> Case | None:
    """What is left of a case once the member agrees with the others again."""
    if case.repair is None:
        return None
    return replace(
        case, stage="repaired", since=case.repaired_since, reason=case.repair.reason, due=-1
    )
