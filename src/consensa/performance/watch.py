"""What a stream keeps, to say how the blend itself is doing.

A call only links a copy of its rows into `state.unreviewed`. The tests run whenever the number of
rows, or of labels, passes a fixed multiple, so their results do not depend on batches.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from consensa.engine import Model, State
from consensa.health import Health
from consensa.health.status import HEALTHY
from consensa.metrics import Metric
from consensa.panel import Panel
from consensa.panel.gather import Row, Values
from consensa.performance import estimates, harm, recent, shift
from consensa.performance.estimates import Losses
from consensa.performance.recent import WINDOW, Recent

# Labels are scarcer than outputs and say more, so their window moves on a tenth at a time.
LABEL_BLOCKS = 10
BLOCK_LABELS = WINDOW // LABEL_BLOCKS
# What learning does to the outputs is averaged over about this many labels.
MOVE_LABELS = 200
DISPUTE = "most of its members are in dispute"


class Watch(NamedTuple):
    """`counts` and `sums` have a line for each block of the window, and one for the open block."""

    rows: int = 0  # that it has reviewed
    counts: np.ndarray | None = None
    shifted: Health = HEALTHY
    seen: Recent = ()
    labels: int = 0
    sums: np.ndarray | None = None
    degraded: Health = HEALTHY
    labelled: Recent = ()
    moved: np.ndarray | None = None  # how far learning has moved each share of the outputs
    earlier: Losses | None = None  # A file holds these in place of the rows.


def status(state: State, watch: Watch | None = None) -> Health:
    """Labels outrank outputs, and outputs outrank agreement. `watch` is one from earlier in the
    call that led to this state."""
    now = watch or state.watch
    if now.degraded.since is not None:
        return now.degraded
    if now.shifted.since is not None:
        return now.shifted
    since = state.dispute()
    if since is None or (watch is not None and since > watch.rows):
        return HEALTHY
    return Health("shifted", DISPUTE, since, "dispute")


def serve(
    model: Model, state: State, panel: Panel, output: np.ndarray, every_change: bool
) -> Sequence[Watch]:
    """Take the rows that `state.rows` has just counted, and return the watch at each change of
    `shifted`. Unless `every_change` is wanted, a shift that is over by the end may be missed."""
    rows = panel.length
    if rows > WINDOW or panel.index is not None:
        size = recent.window(model)
        watch = caught_up(model, state)[0]
        seen = recent.extended(watch.seen, [recent.copied(panel, output, size)], size)
        watch, changes = _review(model, watch._replace(seen=seen), output, every_change)
    else:
        if type(panel.pieces[0]) is not Row:  # A `Row` was made for this call.
            panel.pieces = [
                Values(piece.data.copy("K"), piece.channels) if type(piece) is Values else piece
                for piece in panel.pieces
            ]
        state.unreviewed = state.unreviewed, (panel, output.copy())
        if state.rows % shift.BLOCK_ROWS >= rows:
            return ()
        watch, changes = caught_up(model, state)
    state.watch, state.unreviewed = watch, None
    return changes


def caught_up(model: Model, state: State) -> tuple[Watch, list[Watch]]:
    """The watch after the unreviewed calls, and at each change of `shifted` in them."""
    calls, link, watch = [], state.unreviewed, state.watch
    while link is not None:
        link, call = link
        calls.append(call)
    if not calls:
        return watch, []
    calls.reverse()
    watch = watch._replace(seen=recent.extended(watch.seen, calls, recent.window(model)))
    return _review(model, watch, np.concatenate([call[1] for call in calls]), True)


def _review(
    model: Model, watch: Watch, output: np.ndarray, every_change: bool
) -> tuple[Watch, list[Watch]]:
    row, end = watch.rows, watch.rows + len(output)
    if model.reference is None:
        return watch._replace(rows=end), []
    usual: shift.Outputs = model.reference.outputs.allowing(watch.moved)
    if model.retrained and model.classes is not None:  # A better member makes the blend surer.
        usual = usual.allowing(-1.0 * (np.arange(len(usual.least)) < shift.QUANTILES))
    if not every_change and len(output) > 2 * WINDOW:
        # If the last whole window would end any shift, nothing before it matters.
        counts = usual.no_counts()
        usual.advance(counts, 0, output[-WINDOW - end % shift.BLOCK_ROWS :], np.inf, 0.0)
        if usual.widest(counts)[0] < shift.RECOVERY:
            return watch._replace(rows=end, counts=counts, shifted=HEALTHY), []
    counts = usual.no_counts() if watch.counts is None else watch.counts.copy()
    changes = []
    while row < end:
        ongoing = watch.shifted.since is not None
        limits = (np.inf, shift.RECOVERY) if ongoing else (1.0, 0.0)
        taken, changed = usual.advance(counts, row % shift.BLOCK_ROWS, output[row - end :], *limits)
        row += taken
        if changed:
            found = HEALTHY if ongoing else _shifted(model, usual, counts, row)
            watch = watch._replace(rows=row, shifted=found)
            changes.append(watch)
    if (since := watch.shifted.since) is not None:  # The reason keeps up with the window.
        watch = watch._replace(shifted=_shifted(model, usual, counts, since))
    return watch._replace(rows=end, counts=counts), changes


def _shifted(model: Model, usual: shift.Outputs, counts: np.ndarray, since: int) -> Health:
    return Health("shifted", usual.reason(counts, model.schema), since, "outputs")


def learn(
    model: Model, before: State, state: State, panel: Panel, target: np.ndarray, weight: np.ndarray
) -> list[Watch]:
    """Take labels, for which the blend answers as it stood `before` it learnt from them. Returns
    the watch after each test."""
    known = np.flatnonzero(~np.isnan(target) & (weight > 0))
    if not len(known):
        return []
    if len(known) < len(panel):
        panel, target, weight = panel.take(known), target[known], weight[known]
    absent = estimates.blamed(model, before) if before.corrects else list(before.retired)
    output, values = harm.observe(model, before, absent, panel, target)
    size, watch = recent.window(model), state.watch
    call = *recent.copied(panel, output, size), target[-size:].copy(), weight[-size:].copy()
    answered = ~np.isnan(values[0])
    terms = harm.terms(values[:, answered], weight[answered])
    sums = np.zeros((LABEL_BLOCKS + 1, harm.SUMS)) if watch.sums is None else watch.sums.copy()
    ends = range(BLOCK_LABELS - watch.labels % BLOCK_LABELS, len(terms) + 1, BLOCK_LABELS)
    *closed, rest = np.split(terms, ends)
    tested = []
    for block in closed:
        sums = np.vstack([sums[1:-1], sums[-1] + block.sum(0), np.zeros(harm.SUMS)])
        usual, since = model.reference and model.reference.errors, watch.degraded.since
        degraded = HEALTHY
        if found := usual and usual.test(sums.sum(0), since is not None):
            since = state.rows if since is None else since
            degraded = Health("degraded", found[1], since, found[0])
        watch = watch._replace(degraded=degraded)
        tested.append(watch._replace(rows=state.rows))
    sums[-1] += rest.sum(0)
    if model.classes is not None and model.reference is not None:
        # A move that comes with any sign of harm is a symptom, and is not allowed for.
        usual = model.reference.errors
        if not (usual and usual.test(sums.sum(0), ongoing=True)):
            watch = watch._replace(moved=_moved(model, state, absent, call[0]))
    labelled = recent.extended(watch.labelled, [call], size)
    state.watch = watch._replace(labels=watch.labels + len(terms), sums=sums, labelled=labelled)
    return tested


def _moved(model: Model, state: State, absent: list[int], panel: Panel) -> np.ndarray:
    """Learning makes probabilities sharper or softer, which is no change in the rows. Its effect
    is the gap between the outputs of the learnt and the fitted method for the same rows."""
    usual, watch = model.reference.outputs, state.watch
    learnt, fitted = (
        usual.shares(recent.recombine(own, absent, panel)) for own in (state, model.start())
    )
    earlier = 0.0 if watch.moved is None else watch.moved
    rate = len(panel) / (len(panel) + min(watch.labels, MOVE_LABELS))
    return earlier + rate * (learnt - fitted - earlier)


def losses(model: Model, state: State, metric: Metric) -> Losses:
    """Over the last rows and the last labels. Those from before a save fade as new ones come."""
    watch, size = caught_up(model, state)[0], recent.window(model)
    seen, labelled = (
        estimates.judge(model, state, calls) if (calls := recent.last(kept, size)) else None
        for kept in (watch.seen, watch.labelled)
    )
    now, old = estimates.losses(model, metric, seen, labelled), watch.earlier
    if old is None or estimates.loss_name(metric) != estimates.find_metric(model, None).name:
        return now
    kept_rows, kept_labels = (
        counts * min(max(size - new[0], 0) / max(counts[0], 1), 1)
        for counts, new in ((old.rows, now.rows), (old.labels, now.labels))
    )
    return Losses(
        _pooled(old.raw, kept_rows, now.raw, now.rows),
        kept_rows + now.rows,
        _pooled(old.measured, kept_labels, now.measured, now.labels),
        _pooled(old.bias, kept_labels, now.bias, now.labels),
        kept_labels + now.labels,
    )


def _pooled(old: np.ndarray, rows: np.ndarray, new: np.ndarray, more: np.ndarray) -> np.ndarray:
    share = more / np.maximum(rows + more, 1e-9)
    with np.errstate(invalid="ignore"):  # An infinite loss may have a share of 0.
        both = (1 - share) * old + share * new
    return np.where(np.isnan(new), np.where(rows > 0, old, np.nan), np.where(rows > 0, both, new))


def to_save(model: Model, state: State) -> Watch:
    earlier = losses(model, state, estimates.find_metric(model, None))
    return caught_up(model, state)[0]._replace(earlier=earlier)
