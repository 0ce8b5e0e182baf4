"""From format 2: the records of plans."""

from typing import Any


def migrate(tree: dict[str, Any]) -> None:
    """Format 2 tested its plans neither against the best member nor for an error rate."""
    if tree.get("plans") is not None:
        tree["plans"] |= {"floor": None, "bars": None}
