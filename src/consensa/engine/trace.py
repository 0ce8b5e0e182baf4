"""The record of who counted on each row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from consensa.engine.mixing import Mixed
from consensa.engine.recorder import Recorder
from consensa.health import STATUSES, Health, Log
from consensa.methods import Method
from consensa.panel.answers import Answers

NO_ANSWER, WILD = "it gave no answer", "its answer was an extreme outlier"


class Lines(NamedTuple):
    """One for each row and member or, in a crowd, for each answer; ordered by row."""

    row: np.ndarray
    member: np.ndarray
    share: np.ndarray
    answered: np.ndarray
    used: np.ndarray


class Tracer(Recorder):
    def __init__(self) -> None:
        self._parts: list[Lines] = []
        self._rows = 0

    def add_block(
        self,
        method: Method,
        block: np.ndarray,
        answered: np.ndarray,
        used: np.ndarray,
        out: np.ndarray,
    ) -> None:
        rows, members = np.indices(answered.T.shape, np.int32).reshape(2, -1)
        shares = method.shares(block, used) * answered
        flat = (each.T.ravel() for each in (shares, answered, used & answered))
        self._add(Lines(rows, members, *flat), len(out))

    def add_mixed(self, mixed: Mixed) -> None:
        self._parts[-1].share.reshape(-1, len(mixed.block))[mixed.rows] = mixed.shares().T

    def add_answers(
        self, method: Method, given: Answers, used: np.ndarray, out: np.ndarray
    ) -> None:
        shares = np.zeros(len(used))
        shares[used] = method.answer_shares(given.keep(used))
        self._add(Lines(given.rows, given.who, shares, np.ones(len(used), bool), used), len(out))

    def _add(self, lines: Lines, rows: int) -> None:
        self._parts.append(lines._replace(row=lines.row + np.int64(self._rows)))
        self._rows += rows

    def trace(
        self, members: tuple[str, ...], output: np.ndarray, log: Log | None = None
    ) -> "Trace":
        """The first entry of `log` has the first row's number, and every member's health there."""
        lines = Lines(*map(np.concatenate, zip(*self._parts, strict=True)))
        log = log or [(0, dict.fromkeys(range(len(members)), Health()))]
        return Trace(members, output, lines, log)


@dataclass
class Trace:
    """Predictions with their reasons."""

    members: tuple[str, ...]
    output: np.ndarray
    lines: Lines
    log: Log

    @property
    def first_row(self) -> int:
        return self.log[0][0]

    def frame(self, like: Any = None) -> Any:
        """The lines with their statuses: pandas if `like` holds pandas, otherwise Polars."""
        lines = self.lines
        healths, which = self._health_of_lines()
        reasons = {NO_ANSWER: 0, WILD: 1}
        status = np.array([STATUSES.index(each.status) for each in healths])[which]
        reason = np.array([reasons.setdefault(each.reason, len(reasons)) for each in healths])[
            which
        ]
        # A member that is out has its own reason. One in use needs one on each row that it missed.
        in_use = np.array([each.in_use for each in healths])[which]
        wild = in_use & lines.answered & ~lines.used
        reason[wild], status[wild] = reasons[WILD], STATUSES.index("suspect")
        silent = in_use & ~lines.answered
        reason[silent], status[silent] = reasons[NO_ANSWER], STATUSES.index("excluded")
        parts = like.values() if isinstance(like, dict) else [like]
        pandas = any(type(part).__module__.partition(".")[0] == "pandas" for part in parts)
        backend: Any = "pandas" if pandas else "polars"

        def text(names: Any, codes: np.ndarray) -> Any:
            series = nw.new_series("", list(names), nw.String, backend=backend)
            return nw.maybe_reset_index(series[codes.astype(np.intp)])

        columns = {
            "row": lines.row + self.first_row,
            "member": text(self.members, lines.member),
            "share": lines.share,
            "status": text(STATUSES, status),
            "reason": text(reasons, reason),
        }
        return nw.from_dict(columns, backend=backend).to_native()

    def _health_of_lines(self) -> tuple[list[Health], np.ndarray]:
        """Every entry of the log, and for each line the last one about its member."""
        entries = [
            (k, row - self.first_row, health)
            for row, changes in self.log
            for k, health in changes.items()
        ]
        entries.sort(key=lambda entry: entry[:2])
        stride = np.int64(len(self.output) + 1)
        starts = np.array([k * stride + row for k, row, _ in entries])
        which = np.searchsorted(starts, self.lines.member * stride + self.lines.row, "right") - 1
        return [health for _, _, health in entries], which
