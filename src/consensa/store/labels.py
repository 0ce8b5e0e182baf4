"""Join labels to the rows that a store keeps, and put them in its log."""

import json
import time
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from consensa.panel.codebook import Truths
from consensa.panel.inputs import read_weights
from consensa.panel.open_ended import OpenEnded
from consensa.panel.schema import Schema
from consensa.store import records
from consensa.store.backend import Backend, Entry, Kept
from consensa.store.records import Form, Forms

# An unknown id may still be on its way from another worker, which sends ten times in this time.
PATIENCE_SECONDS = 1.0
RETRY_SECONDS = 0.04
CHUNK = 2_000  # So many labels are one transaction, which then holds no other worker up for long.


class Receipt(NamedTuple):
    """What became of labels. A missing label, or one with a weight of 0, is in no count."""

    learnt: int
    unknown: int  # Their ids were never served, or are no longer kept.
    repeated: int


class Labels:
    """Each row's target and weight, as the log holds them. The target of an open-ended answer is a
    list of hashes."""

    def __init__(self, schema: Schema, forms: Forms, y: Any, sample_weight: Any, rows: int) -> None:
        if isinstance(schema, OpenEnded):
            truths = schema.truths(y, rows)
            self.targets: list[Any] = [[] for _ in range(rows)]
            for row, each in zip(truths.rows, forms.hashed(truths.digests).tolist(), strict=True):
                self.targets[row].append(each)
            known = np.isin(np.arange(rows), truths.rows)
        else:
            target = schema.read_target(y, rows)
            self.targets, known = target.tolist(), ~np.isnan(target)
        self.weights = read_weights(sample_weight, rows)
        counts = known if self.weights is None else known & (self.weights > 0)
        self.rows: list[int] = np.flatnonzero(counts).tolist()  # those that have a label

    def entry(self, form: Form, kept: np.ndarray, rows: list[int]) -> Entry:
        weights = None if self.weights is None else self.weights[rows].tolist()
        targets = [self.targets[row] for row in rows]
        return Entry.of("labels", kept.tobytes(), form=form, targets=targets, weights=weights)


def to_learn(schema: Schema, targets: list[Any]) -> Any:
    """An entry's targets, as `Live.learn` takes them."""
    if schema.open_ended:
        rows = np.arange(len(targets)).repeat(list(map(len, targets)))
        return Truths(rows, np.concatenate(targets))
    target = np.array(targets)
    return target if schema.classes is None else schema.classes[target.astype(np.intp)]


def join(backend: Backend, form: Form, ids: list[str], labels: Labels) -> Receipt:
    """Of several labels for one id, the first to reach the store counts."""
    wanted = list(dict.fromkeys(ids[row] for row in labels.rows))
    first_row = {ids[row]: row for row in reversed(labels.rows)}
    deadline = None
    learnt, known = 0, set()
    for start in range(0, len(wanted), CHUNK):
        part = wanted[start : start + CHUNK]
        found = backend.find(part)
        deadline = deadline or time.monotonic() + PATIENCE_SECONDS
        while len(found) < len(part) and time.monotonic() < deadline:
            time.sleep(RETRY_SECONDS)
            found |= backend.find([name for name in part if name not in found])
        # No truth can be matched to answers that were hashed with another secret.
        part = [name for name in part if name in found]
        part = [name for name in part if _form(found[name].header).hasher == form.hasher]
        known.update(part)
        while fresh := [name for name in part if name in found and not found[name].labelled]:
            kept = _records(form, [found[name] for name in fresh])
            if backend.commit(labels.entry(form, kept, [first_row[name] for name in fresh]), fresh):
                break
            found = backend.find(part)  # Another worker has just labelled some of them.
        learnt += len(fresh)
    unknown = sum(ids[row] not in known for row in labels.rows)
    return Receipt(learnt, unknown, len(labels.rows) - learnt - unknown)


@lru_cache(16)
def _form(header: str) -> Form:
    return Form.read(json.loads(header))


def _records(form: Form, rows: Sequence[Kept]) -> np.ndarray:
    parts = []
    for old, group in groupby(rows, lambda row: _form(row.header)):
        kept = np.frombuffer(b"".join(row.record for row in group), old.dtype)
        parts.append(records.aligned(kept, old, form))
    return np.concatenate(parts, dtype=form.dtype)
