"""From format 2: the records of health."""

from typing import Any


def migrate(tree: dict[str, Any]) -> None:
    """These records have not changed."""
