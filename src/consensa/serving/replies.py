"""What came of asking one member about some rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from consensa.serving.rows import Rows

LONGEST_REASON = 200  # characters of an error's message


@dataclass
class Reply:
    """It can hold both outputs and an error, when the member failed on some of the rows."""

    rows: int  # that are charged
    seconds: float = 0.0
    calls: int = 1
    pieces: list[tuple[Rows | slice, Any]] = field(default_factory=list)  # places, and the output
    error: Exception | None = None

    @property
    def failed(self) -> bool:
        return not self.pieces

    @property
    def reason(self) -> str:
        first_line = str(self.error).strip().partition("\n")[0]
        return f"it raised {type(self.error).__name__}: {first_line[:LONGEST_REASON]}"


Member = Callable[[Any], Any]
Caller = Callable[[Mapping[str, Any]], dict[str, Reply]]  # takes each member's rows of `X`
ALL = slice(None)
