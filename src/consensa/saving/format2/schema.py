"""From format 2: the records of schema."""

from typing import Any


def migrate(tree: dict[str, Any]) -> None:
    """Replies were compared as they came, and were never open-ended."""
    tree["schema"]["key"] = None
    tree["schema"]["open_ended"] = False
