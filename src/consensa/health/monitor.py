"""Follow a stream of rows, and say which members to use on each."""

from collections.abc import Iterator

import numpy as np

from consensa.health import appeal, audit, judge, layout, wild
from consensa.health.cases import Case, Log
from consensa.health.evidence import Evidence
from consensa.health.scan import scan

EVERYONE = np.empty((0, 0), bool)


class Monitor(Evidence):
    """Decisions fall on rows that the evidence alone picks, never at the edge of a batch."""

    def step(
        self, raw: np.ndarray, answered: np.ndarray, asked: np.ndarray | None, log: Log
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """The block with its repairs, who is used on each row, and whether that is everyone."""
        block, used, count = raw, np.empty_like(answered), answered.shape[1]
        start, gaps, reach, mended = 0, 0, count, set(self.repairs)
        while start < count:
            stop = min(count, start + reach, start + self.due - self.rows)
            if mended:  # also those whose repair has ended, since rows may be scanned again
                block = raw.copy() if block is raw else block
                for k in mended:
                    own = raw[k, :, start:stop]
                    block[k, :, start:stop] = (
                        self.repairs[k].apply(own) if k in self.repairs else own
                    )
            event, state, missed = self._scan(block, answered, asked, start, stop, used)
            if 0 <= event < stop - start - 1:
                stop = start + event + 1
                _, state, missed = self._scan(block, answered, asked, start, stop, used)
            self.remember(raw, answered, start, stop)
            self.state, self.rows, gaps = state, self.rows + stop - start, gaps + missed
            if event >= 0 or self.rows == self.due:
                gaps += self._decide(used[:, stop - 1], log)
                mended.update(self.repairs)
            # Decisions come in clusters, and rows scanned past one are scanned again.
            start, reach = stop, 64 if event >= 0 else 4 * reach
        return block, used, gaps == 0

    def _decide(self, used: np.ndarray, log: Log) -> bool:
        """A member is left out from the row that raised the doubt, and taken back from the next."""
        health, usable = self.health(), self.usable
        judge.decide(self)
        dropped = bool((usable & ~self.usable).any())
        used &= self.usable
        if self.health() != health:
            log.append((self.rows - dropped, dict(enumerate(self.health()))))
        return dropped

    def _scan(
        self,
        block: np.ndarray,
        answered: np.ndarray,
        asked: np.ndarray | None,
        start: int,
        stop: int,
        used: np.ndarray,
    ) -> tuple[int, np.ndarray, bool]:
        gauge, state = self.gauge, self.state.copy()
        values, tamed, roots = block, answered, block.itemsize == 4
        if not roots:  # only float32 probabilities are read where they lie
            values = wild.embed(block, start, stop, self.reference.units)
            tamed = answered[:, start:stop].copy()
            if block.shape[1] == 1:
                if self.cases:
                    tamed[~self.usable] = False
                wild.mask_outliers(values, tamed, self.reference.units)
        event, missed = scan(
            values, tamed, roots, answered, EVERYONE if asked is None else asked, start, stop,
            self.usable,
            gauge.witnesses, gauge.dials, gauge.offsets, gauge.edges, gauge.scales, gauge.tables,
            self.bands, self.storm_limit, state, self.rows, used,
        )  # fmt: skip
        if missed:
            kept = self.protected & self.usable
            used[kept, start:stop] = answered[kept, start:stop]
        return event, state, missed

    def bar(self, k: int, reason: str) -> None:
        """Leave a member out until it is forgotten."""
        self.file({k: Case("barred", self.rows, reason)})

    def learn(
        self, raw: np.ndarray, answered: np.ndarray, target: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Hear labels. Yields stretches of the rows, treated as rows are now, with the members to
        learn from. It skips stretches on which a member now in use looks broken: they date from a
        fault that has since ended, or from before a repair."""
        reference, start = self.reference, 0
        z, truth = reference.embed(raw), reference.truth(reference.standard(target))
        while start < len(target):
            rows = slice(start, start + audit.STRIDE - self.audit.rows % audit.STRIDE)
            block, given = self.repaired(raw[..., rows]), answered[:, rows].copy()
            used = reference.credible(block, given & self.usable[:, None])
            if not self.outdated:
                yield rows, block, used
            reading = self.gauge.read(reference.embed(block), used)
            self.late = self.gauge.replay(reading, given, state=self.late)
            self.audit = self.audit.add(z[..., rows], given, truth[:, rows], reading.expected)
            if self.audit.rows % audit.STRIDE == 0:
                appeal.overrule(self)
                appeal.vouch(self)
                doubted = self.late[:, : layout.SILENT].sum(1) > self.bands[:, 1]
                self.outdated = bool(self.recent) and bool((doubted & self.usable).any())
            start = rows.stop
