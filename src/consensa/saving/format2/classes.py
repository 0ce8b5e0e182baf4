"""From format 2: the records of classes."""

from typing import Any


def migrate(tree: dict[str, Any]) -> None:
    """These records have not changed."""
