"""A member that is retrained into a better one, into junk, or into one that breaks later."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.panels import Panel
from benchmarks.upgrades import upgrades

MEMBERSHIP = "consensa.membership"
SWITCHES = {
    "test of agreement": mock.patch(f"{MEMBERSHIP}.vetting.at_odds", lambda *_: None),
    "test of repeats": mock.patch(f"{MEMBERSHIP}.vetting.stuck", lambda *_, **__: None),
    "imputed past": mock.patch(f"{MEMBERSHIP}.relearning._imputed", lambda baseline, *_: baseline),
    "matched votes": mock.patch(f"{MEMBERSHIP}.relearning._matched", lambda baseline, *_: baseline),
    "labels vouch": mock.patch(f"{MEMBERSHIP}.probation.FEWEST_LABELS", 10**9),
}
GUARDS = {
    "test of repeats": "A retrained member that is stuck is excluded.",
    "imputed past": "After drift, a retrained member's later fault is not blamed on the others.",
    "matched votes": "A retrained voter raises no false alarms where a class is rare.",
    "labels vouch": "Labels overrule agreement.",
}


def cases(panels: list[Panel], data: Path | None) -> Iterator[tuple[str, Callable[[], float]]]:
    for name, upgrade in upgrades(panels):
        yield f"{name}, better", partial(upgrade.replaced, True, upgrade.best)
        yield f"{name}, junk", partial(upgrade.replaced, False, upgrade.junk)
        yield f"{name}, breaks later", partial(upgrade.replaced, False, upgrade.breaks_later())
