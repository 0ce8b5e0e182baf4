"""The answers about one batch, as they come in."""

from typing import Any

import narwhals as nw
import numpy as np

from consensa.engine.trace import NO_ANSWER, Trace
from consensa.errors import InputError
from consensa.panel import Panel
from consensa.panel.schema import Schema
from consensa.serving.replies import Caller, Reply
from consensa.serving.rows import Rows, require_rows, take

NOT_ASKED = "it was not asked"
UNREADABLE = np.inf  # stands for text, so that it is counted as invalid and not as missing


class Sheet:
    """No member is asked about a row twice. Masks are (members, rows)."""

    def __init__(self, schema: Schema, caller: Caller, X: Any) -> None:
        self.schema = schema
        self.caller = caller
        self.X = X
        self.length = require_rows(X)
        shape = len(schema.members), self.length
        self.asked = np.zeros(shape, bool)
        self.answered = np.zeros(shape, bool)
        # (rows, members, classes), with NaN for no answer. An invalid one is kept for the blend,
        # which may know how to repair it.
        self.values = np.full((*shape[::-1], schema.width), np.nan)
        self.failed = np.zeros(shape[0], bool)  # the members whose call gave nothing
        self.charged = np.zeros(shape[0])  # rows
        self.replies: list[tuple[int, Reply]] = []

    @property
    def errors(self) -> dict[str, str]:
        names = self.schema.members
        return {names[k]: reply.reason for k, reply in self.replies if reply.error is not None}

    def ask(self, wanted: np.ndarray) -> Rows:
        """Call the members for what is wanted and new, in one step. Returns the rows concerned."""
        wanted = wanted & ~self.asked & ~self.failed[:, None]
        names = self.schema.members
        rows = {int(k): np.flatnonzero(wanted[k]) for k in np.flatnonzero(wanted.any(1))}
        requests = {
            names[k]: self.X if len(own) == self.length else take(self.X, own)
            for k, own in rows.items()
        }
        replies = self.caller(requests) if requests else {}
        self.asked |= wanted
        for k, own in rows.items():
            reply = replies[names[k]]
            try:
                for places, output in reply.pieces:
                    self._enter(k, own[places], output)
            except (ValueError, TypeError) as error:
                reply.pieces = []
                reply.error = error
            self.failed[k] = reply.failed
            self.charged[k] += reply.rows
            self.replies.append((k, reply))
        return np.flatnonzero(wanted.any(0))

    def _enter(self, member: int, rows: Rows, output: Any) -> None:
        name = self.schema.members[member]
        if output is None:
            return
        panel = self.schema.read({name: output})
        if len(panel) != len(rows):
            raise InputError(
                f"member {name!r} gave {len(panel):,} answers for {len(rows):,} rows.", member=name
            )
        for span in panel.spans():
            block, answered, invalid = panel.screened(span)
            values = np.where(answered[member], block[member], np.nan)
            if invalid is not None:
                as_given = np.nan_to_num(invalid.values[member], nan=UNREADABLE)
                values = np.where(invalid.mask[member], as_given, values)
            self.values[rows[span], member] = values.T
            self.answered[member, rows[span]] = answered[member]

    def panel(self) -> Panel:
        return self.schema.converted(self.values)

    def raise_errors(self) -> None:
        """For rows that nobody answered: the first error surfaces, with all of them as notes."""
        raised = [reply.error for _, reply in self.replies if reply.error is not None]
        if raised:
            raised[0].add_note("No member answered:")
            for name, reason in self.errors.items():
                raised[0].add_note(f"  member {name!r}: {reason}")
            raise raised[0]

    def explanation(self, trace: Trace) -> Any:
        """The trace as a frame of the kind of `X`. It says what members raised, and which were not
        asked."""
        frame = nw.from_native(trace.frame(self.X), eager_only=True)
        lines = trace.lines
        asked = self.asked[lines.member, lines.row]

        def write(column: str, where: np.ndarray, text: str) -> Any:
            places = np.flatnonzero(where).tolist()
            return frame.with_columns(frame[column].scatter(places, text)) if places else frame

        spared = ~asked & (frame["reason"] == NO_ANSWER).to_numpy()
        frame = write("status", spared, "healthy")
        frame = write("reason", spared, NOT_ASKED)
        for name, reason in self.errors.items():
            own = lines.member == trace.members.index(name)
            frame = write("reason", own & asked & ~lines.answered, reason)
        return frame.to_native()
