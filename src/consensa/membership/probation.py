"""Members that were added or retrained, until their usual behaviour is known.

The monitor neither judges such a candidate, nor any other member by it. The candidate is in use
unless `vetting` finds it plainly broken. Once a whole window of its answers has passed, those rows
join the baseline, and the monitor takes over. An added member also waits until it has a weight, so
that it changes no verdict on the others while it is a shadow.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from consensa.health.baseline import as_values
from consensa.health.hypotheses import Mixture
from consensa.health.labels import MOST_LOSS
from consensa.health.monitor import Monitor, Screened, Stretch
from consensa.health.scan import ALL_ASKED, ALL_FAIR
from consensa.health.status import HEALTHY, Health, Log
from consensa.health.window import MOSTLY, WINDOW, Rows, Window, join, remember
from consensa.membership import relearning, vetting
from consensa.panel.invalid import Invalid

# The wait between two checks is this share of the rows so far, within these bounds. A bad release
# shows at once, and one that runs for months must cost little.
WAIT_SHARE, SHORTEST_WAIT, LONGEST_WAIT = 1 / 16, 16, 128
# A shadow's fault harms no answer, so it may go unseen for this many times longer.
SHADOW_PATIENCE = 8
# From this many labels on, a candidate with less loss than its peers may differ as it likes.
FEWEST_LABELS = 32
# The silence of a member that left more than this share of its rows unanswered is no news.
OFTEN_ABSENT = 0.01
# The next check is sought among so many rows at a time, so that a long block is read only once.
LOOK_AHEAD = 2 * SHADOW_PATIENCE * LONGEST_WAIT
# A budget pays for at most so many rows to learn a member from, however few of them it answers.
MOST_SOUGHT = 4 * WINDOW
INVALID = "invalid", "its answers are not valid"
SILENT = "silent", "it has stopped answering"


@dataclass(frozen=True)
class Candidate:
    shadow: bool  # whether it has yet to earn a weight
    added: bool  # If so, no plan picks its rows, and they are all a fair sample.
    punctual: bool  # whether it is known to answer every row
    health: Health = HEALTHY
    recent: tuple[Rows, ...] = ()  # rows that it answered, with the answers of its peers
    checked: int = 0  # the row of the stream on which the last check fell
    asked: int = 0  # rows, from its first answer on
    answers: int = 0
    wait: int = SHORTEST_WAIT  # rows to be asked about before the next check
    tally: tuple[int, int, int] = (0, 0, 0)  # since the last check: asked, valid and invalid
    passed: int = 0  # valid answers since a check last failed
    labels: int = 0
    gain: float = 0.0  # on those, in squared error over its peers' mean one

    @property
    def usable(self) -> bool:
        """The first answer after a silence counts."""
        return self.health.in_use or self.health.cause == "silent"

    def counted(self, asked: np.ndarray, fair: np.ndarray) -> np.ndarray:
        """The rows to judge it on. A plan calls in others only where it is in doubt."""
        return asked if self.added or not fair.size else asked & fair


class Probation:
    """Stands in for a `Monitor`, which may know fewer members than there are. Attributes are
    replaced and never changed, so a shallow copy is a snapshot."""

    def __init__(self, monitor: Monitor, candidates: dict[int, Candidate]) -> None:
        self.monitor = monitor
        self.candidates = dict(sorted(candidates.items()))
        self.members = max([monitor.members, *(k + 1 for k in candidates)])
        # This one has a line for every member, and serves only for units and wild numbers.
        self.baseline = reduce(relearning.blank, self.candidates, monitor.baseline.without_rows())
        self.trusted = self._padded(monitor.trusted, False)

    @classmethod
    def begin(
        cls, monitor: "Monitor | Probation", k: int, shadow: bool, added: bool
    ) -> "Probation":
        """With member `k` as a candidate. It may be a new last member."""
        candidates: dict[int, Candidate] = {}
        if isinstance(monitor, Probation):
            candidates, monitor = monitor.candidates, monitor.monitor
        known = k < monitor.members
        if known:
            monitor = copy.copy(monitor)
            relearning.set_aside(monitor, k)
        elif k not in candidates:
            candidates = {
                j: replace(each, recent=tuple(map(relearning.widened, each.recent)))
                for j, each in candidates.items()
            }
        punctual = known and bool(monitor.baseline.absence[k] < OFTEN_ABSENT)
        new = Candidate(shadow, added, punctual, checked=monitor.rows)
        return cls(monitor, candidates | {k: new})

    @property
    def incidents(self) -> dict[int, Any]:
        return self.monitor.incidents

    @property
    def mixture(self) -> Mixture | None:
        return self._widened(self.monitor.mixture)

    def unlearnt(self) -> list[int]:
        """The retrained members whose answers have yet to be set against the others'."""
        return [
            k for k, each in self.candidates.items() if not each.added and each.asked < MOST_SOUGHT
        ]

    def dispute(self) -> int | None:
        return self.monitor.dispute()

    def health(self) -> list[Health]:
        return list((dict(enumerate(self.monitor.health())) | self._own_health()).values())

    def bar(self, k: int, cause: str, reason: str) -> None:
        if k in self.candidates:
            self._update(k, health=Health("excluded", reason, self.monitor.rows, cause))
        else:
            self._own_monitor().bar(k, cause, reason)

    def forget(self, k: int) -> None:
        if old := self.candidates.get(k):
            new = Candidate(old.shadow, old.added, old.punctual, checked=self.monitor.rows)
            self._update(k, **vars(new))
        else:
            self._own_monitor().forget(k)

    def note_shadows(self, shadows: list[int]) -> None:
        """These members have no weight yet."""
        for k in self.candidates:
            self._update(k, shadow=k in shadows)

    def step(
        self,
        block: np.ndarray,
        answered: np.ndarray,
        log: Log,
        invalid: Invalid | None = None,
        asked: np.ndarray = ALL_ASKED,
        fair: np.ndarray = ALL_FAIR,
    ) -> Screened:
        """As a monitor's. Checks fall on rows that do not depend on batches."""
        if not self.candidates:
            return self._own_monitor().step(block, answered, log, invalid, asked, fair)
        parts, stretches, start = [], [], 0
        asked = asked if asked.size else np.ones_like(answered)
        while start < answered.shape[1]:
            waits = [
                np.searchsorted(
                    each.counted(asked[k], fair)[start:][:LOOK_AHEAD].cumsum(), each.wait
                )
                for k, each in self.candidates.items()
            ]
            rows = slice(start, start + int(min(waits, default=answered.shape[1])) + 1)
            given = (each[..., rows] for each in (block, answered, asked, fair))
            own = invalid and Invalid(invalid.mask[:, rows], invalid.values[..., rows])
            part = self._advance(log, own, *given)
            stretches += [each._replace(start=start + each.start) for each in part.stretches]
            parts.append(part[:3])
            for k in [k for k, each in self.candidates.items() if not each.wait]:
                self._check(k, log)
            start = rows.stop
        block, answered, used = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
        return Screened(block, answered, used, bool(used.all()), stretches)

    def _advance(
        self,
        log: Log,
        invalid: Invalid | None,
        block: np.ndarray,
        answered: np.ndarray,
        asked: np.ndarray,
        fair: np.ndarray,
    ) -> Screened:
        monitor = self._own_monitor()
        changes: Log = []
        known = slice(monitor.members)
        raw, given, own_asked = (np.ascontiguousarray(x[known]) for x in (block, answered, asked))
        seen = monitor.step(raw, given, changes, self._for_monitor(invalid), own_asked, fair)
        log += [(row, health | self._own_health()) for row, health in changes]
        block, used = self._completed(block, answered, seen.block, seen.used)
        answered = np.concatenate([seen.answered, answered[monitor.members :]])
        stretches = [
            Stretch(each.start, self._serving(each.serving), self._widened(each.mixture))
            for each in seen.stretches or [Stretch(0, monitor.serving)]
        ]
        for k, each in self.candidates.items():
            heard = self._peers(used)
            counted = each.counted(asked[k], fair)
            heard[k] = answered[k] & counted
            rows = Rows(block, heard, range(len(counted))).take(heard[k])
            counts = counted.sum(), heard[k].sum(), invalid.mask[k, counted].sum() if invalid else 0
            self._update(
                k,
                recent=remember(each.recent, rows) if counts[1] else each.recent,
                tally=tuple(np.add(each.tally, counts).tolist()),
                wait=each.wait - int(counts[0]),
            )
        return Screened(block, answered, used, False, stretches)

    def _check(self, k: int, log: Log) -> None:
        old, row = self.candidates[k], self.monitor.rows
        asked, valid, _ = old.tally
        health = old.health
        if health.cause != "retired":
            health = HEALTHY
            if fault := self._fault(k):
                since = old.checked if old.health.since is None else old.health.since
                health = Health("excluded", fault[1], since, fault[0])
        if health != old.health:
            log.append((row, {k: health}))
        total = old.asked + asked * bool(old.answers + valid)
        longest = LONGEST_WAIT * (SHADOW_PATIENCE if old.shadow else 1)
        new = self._update(
            k,
            punctual=old.punctual or old.answers + valid == total > 0,
            health=health,
            checked=row,
            asked=total,
            answers=old.answers + valid,
            wait=int(min(max(WAIT_SHARE * total, SHORTEST_WAIT), longest)),
            tally=(0, 0, 0),
            passed=old.passed + valid if health.in_use else 0,
        )
        if new.passed >= WINDOW and not new.shadow:
            absence = 0.0 if new.punctual else 1 - new.answers / new.asked
            monitor = relearning.admitted(self.monitor, k, join(new.recent), absence)
            others = {j: each for j, each in self.candidates.items() if j != k}
            vars(self).update(vars(Probation(monitor, others)))

    def _fault(self, k: int) -> vetting.Fault | None:
        candidate = self.candidates[k]
        _, valid, invalid = candidate.tally
        if invalid > valid:
            return INVALID
        if not valid and candidate.punctual:
            return SILENT
        if not candidate.recent:
            return None
        window = Window(self.baseline, join(candidate.recent), {})
        if self.trusted[k] or (candidate.labels >= FEWEST_LABELS and candidate.gain > 0):
            return vetting.stuck(window, k, share=1)
        return vetting.stuck(window, k, MOSTLY) or vetting.at_odds(window, k)

    def screen(self, raw: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known = slice(self.monitor.members)
        return self._completed(raw, given, *self.monitor.screen(raw[known], given[known]))

    def learn(
        self, block: np.ndarray, answered: np.ndarray, invalid: Invalid | None, target: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray]]:
        monitor = self._own_monitor()
        known = slice(monitor.members)
        lessons = monitor.learn(block[known], answered[known], self._for_monitor(invalid), target)
        for rows, repaired, used, serving in lessons:
            whole, used = self._completed(block[..., rows], answered[:, rows], repaired, used)
            self._score(whole, answered[:, rows], used, target[rows])
            yield rows, whole, used, self._serving(serving)

    def _score(
        self, block: np.ndarray, answered: np.ndarray, used: np.ndarray, target: np.ndarray
    ) -> None:
        """Set each candidate's squared errors against its peers'."""
        units = self.baseline.units
        values = units.embed(block) if self.baseline.numbers else block
        errors = values - as_values(target, units, block.shape[1])
        losses = np.minimum((errors**2).sum(1), MOST_LOSS)
        for k, each in self.candidates.items():
            peers = self._peers(used)
            peers[k] = False
            rows = answered[k] & peers.any(0)
            usual = np.where(peers, losses, 0).sum(0)[rows] / peers.sum(0)[rows]
            gain = float((usual - losses[k, rows]).sum())
            self._update(k, labels=each.labels + int(rows.sum()), gain=each.gain + gain)

    def _completed(
        self, raw: np.ndarray, answered: np.ndarray, repaired: np.ndarray, used: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The monitor's block and mask, with the candidates' lines."""
        block = np.concatenate([repaired, raw[len(repaired) :]])
        used = np.concatenate([used, answered[len(used) :]])
        for k, each in self.candidates.items():
            used[k] = answered[k] & each.usable
        own = list(self.candidates)
        used[own] = self.baseline.credible(block, used, np.where(self.trusted, np.inf, 0))[own]
        return block, used

    def _peers(self, used: np.ndarray) -> np.ndarray:
        """The answers in use, without those of shadows."""
        peers = used.copy()
        peers[[k for k, each in self.candidates.items() if each.shadow]] = False
        return peers

    def _serving(self, serving: np.ndarray) -> np.ndarray:
        serving = self._padded(serving, True)
        serving[list(self.candidates)] = [each.health.in_use for each in self.candidates.values()]
        return serving

    def _widened(self, mixture: Mixture | None) -> Mixture | None:
        return mixture and mixture._replace(sound=self._padded(mixture.sound, True))

    def _padded(self, masks: np.ndarray, value: bool) -> np.ndarray:
        more = np.full((*masks.shape[:-1], self.members - masks.shape[-1]), value)
        return np.concatenate([masks, more], -1)

    def _for_monitor(self, invalid: Invalid | None) -> Invalid | None:
        return invalid and invalid.select(np.arange(self.monitor.members))

    def _own_health(self) -> dict[int, Health]:
        return {k: each.health for k, each in self.candidates.items()}

    def _own_monitor(self) -> Monitor:
        """The monitor, as a copy that may be changed."""
        self.monitor = copy.copy(self.monitor)
        return self.monitor

    def _update(self, k: int, **changes: Any) -> Candidate:
        self.candidates = self.candidates | {k: replace(self.candidates[k], **changes)}
        return self.candidates[k]
