"""What the user has asked of a fit and of its output, as typed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """One field for each command-line option of the same name."""

    method: str = "auto"
    loss: str | None = None
    quantile: float | None = None
    self_correct: bool = True
    warn_only: bool = False
    trusted: str | None = None
    costs: str | None = None
    threshold: str | None = None
    max_error_rate: float | None = None


@dataclass(frozen=True)
class Columns:
    """What to write, beside or in place of the usual columns."""

    level: str | None = None
    submission: str | None = None
