"""Choose the rows that count in a fit."""

import numpy as np

from consensa.errors import InputError
from consensa.methods.examples import Examples
from consensa.panel import Panel, answers


def coverage(panel: Panel) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have an answer, and the share of those that each member answered.

    This is a fit's first pass over the rows, so it refuses any answer that is not valid.
    """
    anyone = np.empty(len(panel), bool)
    counts = np.zeros(len(panel.members))
    if panel.is_sparse:
        for rows, given, refused in answers.screened(panel):
            if refused is not None:
                panel.check_row(rows.start + int(refused.rows[0]))
            anyone[rows] = given.counts > 0
            counts += np.bincount(given.who, None, len(counts))
    else:
        for rows in panel.spans():
            _, answered, invalid = panel.screened(rows, np.float32)
            if invalid is not None:
                panel.check_row(rows.start + int(invalid.mask.any(0).argmax()))
            anyone[rows] = answered.any(0)
            counts += answered.shape[1] if answered.all() else np.count_nonzero(answered, axis=1)
    return anyone, counts / max(anyone.sum(), 1)


def choose(
    panel: Panel, target: np.ndarray | None, weight: np.ndarray | None, seed: int | None
) -> tuple[Examples, np.ndarray]:
    """The rows that count, and the share of them that each member left unanswered."""
    nothing = np.broadcast_to(np.nan, len(panel))
    examples = Examples(
        panel,
        nothing if target is None else target,
        np.broadcast_to(1.0, len(panel)) if weight is None else weight,
        1.0,
        seed,
    )
    if not examples.weight.all():
        examples = examples.take(np.flatnonzero(examples.weight))
    anyone, shares = coverage(examples.panel)
    if not anyone.any():
        raise InputError("no member answered any row, so there is nothing to fit on.")
    if not anyone.all():
        examples = examples.take(np.flatnonzero(anyone))
    if target is not None and np.isnan(examples.target).all():
        raise InputError("no row has both a label and an answer; to fit without labels, omit y.")
    # Whole numbers from 1 up are counts of rows. Other weights only say which rows matter more.
    if examples.weight.min() != 1 or (weight is not None and (examples.weight % 1).any()):
        examples.weight = examples.weight / examples.weight.mean()
    examples.coverage = float(shares.mean())
    return examples, 1 - shares
