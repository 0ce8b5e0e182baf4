"""Ask the fitted members about new rows, where any of them may raise."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from consensa.engine.trace import Trace
from consensa.ensemble.rows import Rows, require_rows, take

Output = Any  # an array with NaN for no answer, or a mapping of such arrays
Call = Callable[[Any], Output]

PROBES = 16  # single rows that a member must all refuse before it counts as down
NOT_ABOUT_ROWS = (OSError, MemoryError)  # a timeout or a lost connection is an OSError
MAX_REFUSALS = 2000  # failed calls to one member about one batch


def poll(
    members: Mapping[str, Call], X: Any, *, on_empty: str
) -> tuple[dict[str, Output], dict[str, str]]:
    """The outputs of the members that answered, and what the others raised.

    A member can be in both: it then has no answer on the rows that it refused.
    """
    length = require_rows(X)
    outputs: dict[str, Output] = {}
    errors: dict[str, Exception] = {}
    for name, member in members.items():
        try:
            outputs[name] = member(X)
        except Exception as error:
            errors[name] = error
    if outputs or on_empty == "missing":
        for name, raised in errors.items():
            # Libraries have their own errors for a bad row, so any other may be about some rows.
            if not isinstance(raised, NOT_ABOUT_ROWS) and (pieces := _salvage(members[name], X)):
                outputs[name] = _gather(pieces, length)
    reasons = {name: f"it raised {_brief(error)}" for name, error in errors.items()}
    if errors and not outputs:
        first = next(iter(errors.values()))
        first.add_note("No member answered:")
        for name, reason in reasons.items():
            first.add_note(f"  member {name!r}: {reason}")
        raise first
    return outputs, reasons


def explanation(trace: Trace, X: Any, errors: Mapping[str, str]) -> Any:
    """The trace as a frame of the kind of `X`, with what each member raised as its reason."""
    frame = nw.from_native(trace.frame(X), eager_only=True)
    for name, error in errors.items():
        silent = ~trace.lines.answered & (trace.lines.member == trace.members.index(name))
        frame = frame.with_columns(frame["reason"].scatter(np.flatnonzero(silent).tolist(), error))
    return frame.to_native()


def _gather(pieces: Sequence[tuple[Rows, Output]], length: int) -> Output:
    """Put outputs for some rows into one for all, with no answer on the other rows."""
    first = pieces[0][1]
    if isinstance(first, dict):
        return {key: _gather([(at, part[key]) for at, part in pieces], length) for key in first}
    numeric = all(output.dtype.kind in "biuf" for _, output in pieces)
    whole = np.full((length, *first.shape[1:]), np.nan, np.float64 if numeric else object)
    for rows, output in pieces:
        whole[rows] = output
    return whole


def _brief(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"


def _salvage(member: Call, X: Any) -> list[tuple[Rows, Output]]:
    """Halve the batch until the refused rows stand alone, so that they cost no other row."""

    def attempt(rows: Rows) -> Output | None:
        try:
            return member(take(X, rows))
        except Exception:
            return None

    everything = np.arange(require_rows(X))
    if len(everything) == 1:
        return []
    # Random, since evenly spaced probes could all land on rows that are bad with a period.
    probes = np.random.default_rng(0).choice(everything, min(PROBES, len(everything)), False)
    if all(attempt(row) is None for row in probes[:, None]):
        return []
    pieces = []
    refused = [everything]
    for done, rows in enumerate(refused):  # grows as it goes, so the largest pieces come first
        if done == MAX_REFUSALS:
            break
        for half in np.array_split(rows, 2) if len(rows) > 1 else []:
            output = attempt(half)
            if output is None:
                refused.append(half)
            else:
                pieces.append((half, output))
    return pieces
