"""Call models in this process, one after another, and find the rows that one of them refuses."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from consensa.serving.replies import ALL, Member, Outcome
from consensa.serving.rows import Rows, incomplete, require_rows, take
from consensa.serving.waiting import Request

# Libraries have their own errors for a bad row, so any other error may be about a few rows.
NOT_ABOUT_ROWS = (OSError, MemoryError)  # a timeout or a lost connection is an OSError
# A member counts as down once it has refused this many single rows, and answered none of them.
PROBES = 16
# One member gets at most this many calls about a batch, which finds six bad rows among a thousand.
MOST_CALLS = 100


class InTurn:
    def __init__(self, members: Mapping[str, Member]) -> None:
        self.members = members

    def __call__(
        self, rows: Mapping[str, Any], request: Request, outcomes: dict[str, Outcome]
    ) -> None:
        for name, X in rows.items():
            if request.stopped:
                raise asyncio.CancelledError
            outcomes[name] = _call(self.members[name], X)


def _call(member: Member, X: Any) -> Outcome:
    outcome = Outcome(require_rows(X))
    start = time.perf_counter()
    try:
        outcome.pieces.append((ALL, member(X)))
    except Exception as error:
        outcome.error = error
        if outcome.rows > 1 and not isinstance(error, NOT_ABOUT_ROWS):
            _search(member, X, outcome)
    outcome.seconds = time.perf_counter() - start
    return outcome


def _search(member: Member, X: Any, outcome: Outcome) -> None:
    """Halve the batch until the refused rows stand alone, so that they cost no other row."""

    def answers(rows: Rows) -> bool:
        outcome.calls += 1
        try:
            outcome.pieces.append((rows, member(take(X, rows))))
        except Exception:
            return False
        return True

    refused = deque([np.arange(outcome.rows)])
    gaps = incomplete(X)
    if 0 < gaps.sum() < outcome.rows and answers(np.flatnonzero(~gaps)):
        refused = deque([np.flatnonzero(gaps)])  # the commonest cause, settled in one call
    # Random, since evenly spaced probes could all land on rows that are bad with a period.
    probes = np.random.default_rng(0).permutation(refused[0])[:PROBES]
    if not any(answers(row) for row in probes[:, None]):
        return
    while refused and outcome.calls + 2 <= MOST_CALLS:  # the largest pieces come first
        halves = np.array_split(refused.popleft(), 2)
        refused.extend(half for half in halves if len(half) and not answers(half) and len(half) > 1)
