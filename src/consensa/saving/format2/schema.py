"""From format 2: the records of schema."""

from typing import Any


def migrate(tree: dict[str, Any]) -> None:
    """Replies were compared as they came, were never open-ended, and none was a usual refusal."""
    tree["schema"]["key"] = None
    tree["schema"]["refusers"] = []
    tree["schema"]["open_ended"] = False
