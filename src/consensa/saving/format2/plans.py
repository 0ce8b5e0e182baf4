"""From format 2: the records of plans."""

from typing import Any


def migrate(tree: dict[str, Any]) -> None:
    """Format 2 did not test its plans against the best member, so they keep having no floor."""
    if tree.get("plans") is not None:
        tree["plans"]["floor"] = None
