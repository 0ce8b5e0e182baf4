"""The options of `consensa forecast`, as one value."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
    """One field for each option of the same name that only this command has."""

    files: list[str]
    actuals: Path | None
    output: Path | None
    backtest: bool
    forecasts: Path | None
    report: Path | None
    level: str | None
    origin: str | None
    id: str | None
    time: str | None
    cutoff: str | None
    date_format: str | None
    name: str
