"""What is known about files before they are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # --help loads this module, and must not load NumPy
    from consensa.panel import Kind

ANSWERS = "answers"  # the --task for open-ended answers, which the core takes for classes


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
    key: str | None = None
    decimal: str | None = None
    missing: str | None = None
    encoding: str | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class Fitted:
    """What a saved model says about the files that it is given."""

    kinds: Mapping[str, "Kind"] = field(default_factory=dict)  # of each member's output
    names_count: bool = True  # see `Model.column_names_count`


def listed(option: str | None) -> list[str]:
    """The items of a comma-separated option."""
    return [item.strip() for item in (option or "").split(",") if item.strip()]
