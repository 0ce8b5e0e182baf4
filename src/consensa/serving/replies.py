"""What a member returns, and what came of asking it."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np

from consensa.errors import InputError
from consensa.serving.rows import Rows
from consensa.serving.waiting import Request

logger = logging.getLogger("consensa")
LONGEST_REASON = 200  # An error's message can be a whole web page, and a reason is one line.
ALL = slice(None)
# HTTP clients quote the address that failed, with any password and any key in its query. Reasons
# go to logs and to the server's page.
_SECRETS = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=[?&])[^\s&='\"]+=[^\s'\"]+")


@dataclass(frozen=True)
class Reply:
    """A member's `output`, with what each row really cost, in the units of the blend's `costs`.

    `cost` has a number for each row, or is one number that holds for each. A row whose cost is
    None or NaN is charged the declared price.
    """

    output: Any
    cost: Any = None


@dataclass
class Outcome:
    """It can hold both outputs and an error, when the member failed on some of the rows."""

    rows: int  # The member was called about this many, which are the first that it was offered.
    seconds: float = 0.0
    calls: int = 1
    pieces: list[tuple[Rows | slice, Any]] = field(default_factory=list)  # places, and the output
    error: Exception | None = None
    cost: float | None = None  # None stands for the declared price of `rows`.
    late: Rows = field(default_factory=lambda: np.empty(0, np.intp))  # Time ran out on these.
    # The call was interrupted, or never began for want of money or of a free slot. That it gave
    # nothing then says nothing about the member.
    excused: bool = False

    @property
    def failed(self) -> bool:
        return not self.pieces

    @property
    def reason(self) -> str:
        first_line = str(self.error).strip().partition("\n")[0]
        first_line = _SECRETS.sub("***", first_line[: 10 * LONGEST_REASON])
        if self.excused:
            return first_line
        return f"it raised {type(self.error).__name__}: {first_line[:LONGEST_REASON]}"


Member = Callable[[Any], Any]
# Takes each member's rows of `X`. It fills in the outcomes and does not return them, so that calls
# are still on record when it is interrupted.
Caller = Callable[[Mapping[str, Any], Request, dict[str, Outcome]], None]


def unwrap(returned: Any, rows: int, member: str) -> tuple[Any, np.ndarray]:
    """The output and each row's cost, NaN if unknown, from a `Reply`, a list that has a `Reply`
    for some of its rows, or a bare output."""
    output, cost = returned, None
    if isinstance(returned, Reply):
        output, cost = returned.output, returned.cost
    elif isinstance(returned, list) and any(isinstance(each, Reply) for each in returned):
        replies = [each if isinstance(each, Reply) else Reply(each) for each in returned]
        output, cost = [each.output for each in replies], [each.cost for each in replies]
    try:
        costs = np.broadcast_to(np.asarray(cost, float), rows)
    except (TypeError, ValueError, OverflowError):
        costs = np.full(rows, np.inf)
    invalid = np.isinf(costs) | (costs < 0)
    if invalid.any():
        logger.warning("member %r gave an invalid cost, and is charged its declared price", member)
    return output, np.where(invalid, np.nan, costs)


def align(output: Any, X: Any) -> Any:
    """Put a pandas reply in the order of the rows of a pandas `X`, and drop its index."""
    pandas = nw.dependencies.get_pandas()
    kinds = () if pandas is None else (pandas.Series, pandas.DataFrame)
    if not isinstance(X, kinds):
        return output
    if isinstance(output, Mapping):
        return {name: align(column, X) for name, column in output.items()}
    if not isinstance(output, kinds):
        return output
    given, asked = output.index, X.index
    counts_up = given.equals(pandas.RangeIndex(len(given)))
    # Sorting shuffled rows also gives 0, 1, 2, ..., but in an index that is no range.
    if not given.equals(asked) and not (counts_up and isinstance(given, pandas.RangeIndex)):
        if given.is_unique and asked.is_unique and asked.isin(given).sum() == len(given):
            output = output.iloc[given.get_indexer(asked)] if len(given) == len(asked) else output
        elif not counts_up:
            raise InputError("its reply has a pandas index that is not that of the rows asked.")
    return output.reset_index(drop=True)
