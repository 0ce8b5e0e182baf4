"""The answers about one batch, as they come in."""

from dataclasses import replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from consensa.engine.trace import NO_ANSWER, Trace
from consensa.errors import InputError
from consensa.panel import Panel
from consensa.panel.codebook import Codebook
from consensa.panel.invalid import Unreadable
from consensa.panel.open_ended import OpenEnded
from consensa.panel.schema import Schema
from consensa.serving.replies import ALL, Caller, Outcome
from consensa.serving.rows import Rows, require_rows, take
from consensa.serving.waiting import Request

NOT_ASKED = "it was not asked"


class Reading(NamedTuple):
    """Some members' answers about some rows."""

    members: list[int]
    rows: Rows | slice
    panel: Panel


class Sheet:
    """No member is offered a row twice. Masks are (members, rows).

    A row that was `offered` was also `asked`, unless time or money ran out before its turn.
    """

    def __init__(
        self, schema: Schema, caller: Caller, X: Any, request: Request | None = None
    ) -> None:
        self.request = request or Request()
        self.schema = schema
        self.caller = caller
        self.X = X
        self.length = require_rows(X)
        shape = len(schema.members), self.length
        self.offered = np.zeros(shape, bool)
        self.asked = np.zeros(shape, bool)
        self.late = np.zeros(shape, bool)
        self.failed = np.zeros(shape[0], bool)  # the members whose call gave nothing
        self.outcomes: list[tuple[int, Outcome]] = []
        # Open-ended answers keep their codes from one stage to the next.
        self.codebook = Codebook.blank(self.length, schema.width) if schema.open_ended else None
        self._readings: list[Reading] = []
        self._entered = 0  # of the readings
        self._values = np.empty(0)
        self._answered = np.zeros(shape, bool)

    @property
    def values(self) -> np.ndarray:
        """(rows, members, classes), with NaN for no answer. An invalid one is kept for the blend,
        which may know how to repair it."""
        self._enter()
        return self._values

    @property
    def answered(self) -> np.ndarray:
        self._enter()
        return self._answered

    @property
    def errors(self) -> dict[str, str]:
        names = self.schema.members
        return {
            names[k]: outcome.reason for k, outcome in self.outcomes if outcome.error is not None
        }

    def ask(self, wanted: np.ndarray) -> np.ndarray:
        """Call the members for what is wanted and new, in one step. Returns that."""
        wanted = np.broadcast_to(wanted, self.asked.shape).copy()  # `&` is slow if it broadcasts
        wanted &= ~self.offered
        wanted[self.failed] = False
        self.offered |= wanted
        counts = map(np.count_nonzero, wanted)
        rows: dict[int, Any] = {
            k: ALL if count == self.length else np.flatnonzero(wanted[k])
            for k, count in enumerate(counts)
            if count
        }
        outcomes = self._call(rows) if rows else {}
        together = self._read_together({k: outcomes[k] for k in rows if rows[k] is ALL})
        for k, outcome in outcomes.items():
            if k not in together or outcome.error is not None:
                own = np.arange(self.length)[rows[k]]
                wanted[k, own[outcome.rows :]] = False
                self.late[k, own[outcome.late]] = True
            if k not in together:
                self._read_alone(k, outcome, own)
            self.failed[k] = outcome.failed
        self.asked |= wanted
        return wanted

    def read(self, outputs: dict[str, Any], rows: Rows | slice) -> Panel:
        """Some members' outputs about these rows of the batch, in the blend's terms.

        If it raises `ValueError` or `TypeError`, each member's output is read again by itself, and
        the one that still raises has no answer.
        """
        if isinstance(self.schema, OpenEnded) and self.codebook is not None:
            return self.schema.read_into(self.codebook, outputs, np.arange(self.length)[rows])
        return self.schema.read(outputs)

    def _call(self, rows: dict[int, Any]) -> dict[int, Outcome]:
        names = self.schema.members
        parts = {names[k]: self.X if own is ALL else take(self.X, own) for k, own in rows.items()}
        arrived: dict[str, Outcome] = {}
        try:
            self.caller(parts, self.request, arrived)
        finally:  # Calls that were made before an interruption are paid for too.
            outcomes = {k: arrived[names[k]] for k in rows if names[k] in arrived}
            self.outcomes += outcomes.items()
        return outcomes

    def panel(self) -> Panel:
        if not self._entered and len(self._readings) == 1 and self._readings[0].rows is ALL:
            return self._readings[0].panel  # the common case needs no copy
        # Text has no place among the values, yet must count as invalid and not as missing.
        texts = [
            panel.unreadable._replace(rows=np.arange(self.length)[rows][panel.unreadable.rows])
            for _, rows, panel in self._readings
            if panel.unreadable is not None
        ]
        panel = self.schema.converted(self.values)
        return replace(panel, unreadable=Unreadable.join(texts), codebook=self.codebook)

    def _read_together(self, outcomes: dict[int, Outcome]) -> list[int]:
        """Read the outcomes that hold all rows as one, if they can be. Returns whose they were."""
        outputs = {
            k: outcome.pieces[0][1]
            for k, outcome in outcomes.items()
            if len(outcome.pieces) == 1 and outcome.pieces[0][0] is ALL
        }
        try:
            self._read(outputs, ALL, self.length)
        except (ValueError, TypeError):
            return []  # read alone, the culprit fails by itself
        return list(outputs)

    def _read_alone(self, member: int, outcome: Outcome, rows: Rows) -> None:
        try:
            for places, output in outcome.pieces:
                self._read({member: output}, rows[places], len(rows[places]))
        except (ValueError, TypeError) as error:
            outcome.pieces = []
            outcome.error = error
            outcome.excused = False

    def _read(self, outputs: dict[int, Any], rows: Rows | slice, length: int) -> None:
        given = {self.schema.members[k]: own for k, own in outputs.items() if own is not None}
        if given:
            panel = self.read(given, rows)
            if len(panel) != length:
                raise InputError(f"there are {len(panel):,} answers for {length:,} rows.")
            self._readings.append(Reading(list(outputs), rows, panel))

    def _enter(self) -> None:
        """Copy the latest readings into the arrays."""
        if not self._values.size:
            self._values = np.full((*self.asked.shape[::-1], self.schema.width), np.nan)
        for members, rows, panel in self._readings[self._entered :]:
            for span in panel.spans():
                block, answered, invalid = panel.screened(span)
                places = span if isinstance(rows, slice) else rows[span]
                for k in members:
                    values = np.where(answered[k], block[k], np.nan)
                    if invalid is not None:
                        values = np.where(invalid.mask[k], invalid.values[k], values)
                    self._values[places, k] = values.T
                    self._answered[k, places] = answered[k]
        self._entered = len(self._readings)

    def require_answers(self, on_every_row: bool) -> None:
        """If errors left any row, or else all rows, without an answer, the first of them surfaces,
        with all as its notes."""
        raised = [outcome.error for _, outcome in self.outcomes if outcome.error is not None]
        if raised and not (self.answered.any(0).all() if on_every_row else self.answered.any()):
            raised[0].add_note("No member answered:")
            for name, reason in self.errors.items():
                raised[0].add_note(f"  member {name!r}: {reason}")
            raise raised[0]

    def explanation(self, trace: Trace) -> Any:
        """The trace as a frame of the kind of `X`. It says what members raised, and which were not
        asked."""
        frame = nw.from_native(trace.frame(self.X), eager_only=True)
        lines = trace.lines
        offered = self.offered[lines.member, lines.row]

        def write(column: str, where: np.ndarray, text: str) -> Any:
            places = np.flatnonzero(where).tolist()
            return frame.with_columns(frame[column].scatter(places, text)) if places else frame

        spared = ~offered & (frame["reason"] == NO_ANSWER).to_numpy()
        frame = write("status", spared, "healthy")
        frame = write("reason", spared, NOT_ASKED)
        for name, reason in self.errors.items():
            own = lines.member == trace.members.index(name)
            frame = write("reason", own & offered & ~lines.answered, reason)
        return frame.to_native()
