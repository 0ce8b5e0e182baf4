"""The one warning of a plain call that did something about a member."""

import warnings

from consensa.engine.model import Model
from consensa.engine.passes import REASONS, Pass
from consensa.engine.state import State
from consensa.errors import CorrectionWarning
from consensa.health import Log

MOST_NAMED = 20  # members in a warning


def of_stream(model: Model, run: Pass, log: Log, before: State) -> dict[str, str]:
    """What there is to say of each member, after one call on a new stream."""
    if run.left_out is None and not log:
        return {}
    if run.left_out is not None:
        # A missing answer is news only to those who watch, and only if it was rare at fitting.
        usual = model.often_silent() if model.options.self_correct else slice(None)
        run.left_out[REASONS.index("missing"), usual] = 0
    notes = run.notes()
    first = dict(enumerate(before.health(len(model.members))))
    for changes in [first, *(changes for _, changes in log)]:
        for k, (status, reason, since) in changes.items():
            if status != "healthy":
                notes[model.members[k]] = f"{status} since row {since}: {reason}"
    return notes


def warn(model: Model, notes: dict[str, str], stacklevel: int) -> None:
    if not notes:
        return
    shown = [f"member {name!r}: {note}" for name, note in notes.items()][:MOST_NAMED]
    if len(notes) > MOST_NAMED:
        shown.append(f"and {len(notes) - MOST_NAMED:,} more")
    opening = (
        "Noticed, and only warning:" if model.options.self_correct == "warn" else "Corrected for"
    )
    warnings.warn(f"{opening} {'; '.join(shown)}.", CorrectionWarning, stacklevel=stacklevel + 1)
