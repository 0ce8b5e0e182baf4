"""Changes of status go to the log, and to the user's callbacks."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any

from consensa.engine.state import State
from consensa.health import Health, Log

logger = logging.getLogger("consensa")
logger.addHandler(logging.NullHandler())
OnChange = Callable[[str, Health], Any]
OnStatus = Callable[[Health], Any]


def of_members(names: Sequence[str], before: State, log: Log, on_change: OnChange | None) -> None:
    known = dict(enumerate(before.health(len(names))))
    for _, changes in log:
        for k, now in changes.items():
            was, known[k] = known.get(k, now), now  # An added member has no past.
            if was.status != now.status:
                _tell(f"member {names[k]!r}", now, "on_change", on_change, names[k])


def of_blend(statuses: Iterable[Health], on_status: OnStatus | None) -> None:
    """The first of the statuses is already known."""
    for was, now in pairwise(statuses):
        if was.status != now.status:
            _tell("the blend", now, "on_status", on_status)


def _tell(subject: str, now: Health, option: str, callback: Any, *arguments: str) -> None:
    if now.status == "healthy":
        logger.info("%s is healthy again", subject)
    else:
        logger.warning("%s is %s since row %s: %s", subject, now.status, now.since, now.reason)
    if callback is not None:
        try:
            callback(*arguments, now)
        except Exception:  # A broken alert must not take predictions down with it.
            logger.exception("%s failed for %s", option, subject)
