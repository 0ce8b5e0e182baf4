"""Combine outputs where they lie, for as long as nothing happens.

For numbers, copying them into blocks costs as much as combining them. The same kernels can read the
user's arrays instead, but cannot drop or repair anything there. So the first span with a gap, a
wild number or an alarm is left to the usual pass, and so is all that follows it.
"""

import numpy as np

from consensa.health import Monitor
from consensa.health.window import WINDOW
from consensa.methods import Method
from consensa.methods.solvers.averaging import plain_mean
from consensa.panel import Panel

SPAN_VALUES = 1_200_000  # read twice, the second time from the cache
FEWEST_ROWS = 2_048  # in a span


def skim(panel: Panel, method: Method, monitor: Monitor | None, out: np.ndarray) -> int:
    """Returns how many of the first rows are done."""
    if monitor is None and method.averages:
        return panel.length * plain_mean(panel, out)
    if panel.length < FEWEST_ROWS or (monitor is not None and monitor.incidents):
        return 0
    addresses = panel.addresses()
    if addresses is None:
        return 0
    members = len(addresses)
    span = min(max(SPAN_VALUES // members, FEWEST_ROWS), panel.length)
    everyone = np.ones(members * span, bool)
    done = 0
    while done < panel.length:
        part = out[done : done + span]
        answered = everyone[: members * len(part)].reshape(members, -1)
        here = addresses + done * out.itemsize
        if not method.combine_columns(here, answered, part):
            break
        if monitor is not None and not monitor.skim(here, answered):
            break
        done += len(part)
    if monitor is not None and done:
        monitor.look_back(*panel.block(slice(done - WINDOW, done)))
    return done
