"""Join labels to the rows that a store keeps, and put them in its log."""

import json
import time
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from consensa.store import records
from consensa.store.backend import Backend, Entry, Kept
from consensa.store.records import Form

# An unknown id may still be on its way from another worker, which sends ten times in this time.
PATIENCE_SECONDS = 1.0
RETRY_SECONDS = 0.04


class Receipt(NamedTuple):
    """What became of labels. A missing label, or one with a weight of 0, is in no count."""

    learnt: int
    unknown: int  # Their ids were never served, or are no longer kept.
    repeated: int


def entry(form: Form, kept: np.ndarray, target: np.ndarray, weight: np.ndarray | None) -> Entry:
    weights = None if weight is None else weight.tolist()
    return Entry.of("labels", kept.tobytes(), form=form, target=target.tolist(), weight=weights)


def counted(target: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    return np.flatnonzero(~np.isnan(target) & (True if weight is None else weight > 0))


def join(
    backend: Backend, form: Form, ids: list[str], target: np.ndarray, weight: np.ndarray | None
) -> Receipt:
    """Of several labels for one id, the first to reach the store counts."""
    rows = counted(target, weight).tolist()
    wanted = list(dict.fromkeys(ids[row] for row in rows))
    first_row = {ids[row]: row for row in reversed(rows)}
    found = _await(backend, wanted)
    while fresh := [name for name in wanted if name in found and not found[name].labelled]:
        own = [first_row[name] for name in fresh]
        kept = _records(form, [found[name] for name in fresh])
        labels = entry(form, kept, target[own], None if weight is None else weight[own])
        if backend.commit(labels, fresh):
            break
        found = backend.find(wanted)  # Another worker has just labelled some of them.
    unknown = sum(ids[row] not in found for row in rows)
    return Receipt(len(fresh), unknown, len(rows) - len(fresh) - unknown)


def _await(backend: Backend, ids: list[str]) -> dict[str, Kept]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    found = backend.find(ids)
    while len(found) < len(ids) and time.monotonic() < deadline:
        time.sleep(RETRY_SECONDS)
        found |= backend.find([name for name in ids if name not in found])
    return found


def _records(form: Form, rows: Sequence[Kept]) -> np.ndarray:
    parts = []
    for header, group in groupby(rows, lambda row: row.header):
        old = Form.read(json.loads(header))
        kept = np.frombuffer(b"".join(row.record for row in group), old.dtype)
        parts.append(records.aligned(kept, old, form))
    return np.concatenate(parts, dtype=form.dtype)
