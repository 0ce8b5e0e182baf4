"""What the user has said about their files."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """One field for each command-line option of the same name."""

    target: str | None = None
    labels: Path | None = None
    id: str | None = None
    long: str | None = None
    group: str | None = None
    weight: str | None = None
    confidence: str | None = None
    ignore: str | None = None
    members: str | None = None
    task: str | None = None
    decimal: str | None = None
    missing: str | None = None
    encoding: str | None = None
    sheet: str | None = None


def listed(option: str | None) -> list[str]:
    """The items of a comma-separated option."""
    return [item.strip() for item in (option or "").split(",") if item.strip()]
