"""Short ways through rows on which everyone answers and nothing happens.

They run the usual pass's kernels without its bookkeeping, which would dominate a call of one row,
and without its blocks, which cost numbers as much as combining them. They cannot drop or repair
anything. So the first span with a gap, a wild number or an alarm is left to the usual pass, and so
is all that follows it.
"""

import numpy as np

from consensa._simd.tiles import NOWHERE
from consensa.health import Monitor
from consensa.health.window import WINDOW
from consensa.methods import Method
from consensa.methods.solvers.averaging import plain_mean
from consensa.panel import Panel

SPAN_VALUES = 1_200_000  # they are read twice, the second time from the cache
FEWEST_ROWS = 2_048  # in a span
_ONE_ROW = slice(0, 1)


def skim(panel: Panel, method: Method, monitor: Monitor | None, out: np.ndarray) -> int:
    """Returns how many of the first rows are done."""
    if monitor is not None and monitor.incidents:
        return 0
    if panel.length == 1:
        return _one_row(panel, method, monitor, out)
    if monitor is None and method.averages:
        return panel.length if plain_mean(panel, out) else 0
    return _columns(panel, method, monitor, out) if panel.length >= FEWEST_ROWS else 0


def _one_row(panel: Panel, method: Method, monitor: Monitor | None, out: np.ndarray) -> int:
    block, answered, _ = panel.screened(_ONE_ROW, method.precision)
    if False in answered.tobytes():  # far quicker than `all`
        return 0
    if monitor is not None:
        if not monitor.skim(block, answered):
            return 0
        monitor.look_back(block, answered)
    method.combine(block, answered, out)
    return 1


def _columns(panel: Panel, method: Method, monitor: Monitor | None, out: np.ndarray) -> int:
    """Numbers, where they lie in the user's arrays."""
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
        if monitor is not None and not monitor.skim(NOWHERE, answered, here):
            break
        done += len(part)
    if monitor is not None and done:
        monitor.look_back(*panel.block(slice(done - WINDOW, done)))
    return done
