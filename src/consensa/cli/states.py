"""State files: a model's health and learning, carried from one run to the next."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from consensa import saving
from consensa.cli.summary import Summary
from consensa.cli.terminal import say
from consensa.errors import InputError
from consensa.files import names
from consensa.files.writing import refuse_overwrite
from consensa.live import Live


def resumed(model: Path, state: Path | None, summary: Summary) -> Live:
    """The stream that the state file holds or, without one, a new stream of the model."""
    saved = saving.read(model)
    if state is not None:
        carried = saving.read(state)
        if carried.state is None:
            raise InputError(f"{state} is a model, not a state; give --state a file of its own")
        if carried.model.fingerprint != saved.model.fingerprint:
            raise InputError(
                f"{state} belongs to another model than {model}; after fitting again, start a "
                "new state file"
            )
        saved = carried
    live = Live(saved.model, state=saved.state)
    live.on_empty, live.on_change = "missing", summary.on_change
    live.on_status = summary.on_status
    return live


@contextmanager
def updating(model: Path, state: Path, summary: Summary) -> Iterator[Live]:
    """The stream, saved if the block ends well. Other runs on this state wait their turn."""
    refuse_overwrite(state, [model])
    # Beside the real file, so that runs through different links to it share one lock.
    real = state.resolve()
    real.parent.stat()  # filelock would make a mistyped folder
    lock = FileLock(real.with_name(f"{real.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another run that is using {state}")
        lock.acquire()
    try:
        if not state.exists():
            summary.note(f"Started a new state in {state}")
        live = resumed(model, state if state.exists() else None, summary)
        yield live
        live.save(state)
    finally:
        lock.release()


def health(model: Path, state: Path) -> Summary:
    summary = Summary()
    return _described(resumed(model, state, summary), summary)


def change(
    model: Path, state: Path, members: Sequence[str], action: str, **options: Any
) -> Summary:
    """Add, retire or reset the members."""
    summary = Summary()
    with updating(model, state, summary) as live:
        for member in members:
            getattr(live, action)(names.find(member, live.members_) or member, **options)
    summary.wrote(state=state)
    return _described(live, summary)


def _described(live: Live, summary: Summary) -> Summary:
    summary.count(seen=int(live.rows))
    summary.describe(live)
    summary.describe_status(live)
    return summary
