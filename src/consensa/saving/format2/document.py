"""From format 2: the records of document."""

from typing import Any


def migrate(tree: dict[str, Any]) -> None:
    """Format 2 knew nothing of the blend's own performance, and had no decisions."""
    tree |= {"reference": None, "threshold": None, "bars": None}
    tree["decisions"] = {"threshold_for": None, "max_error_rate": None}
    if "state" in tree:
        tree["state"] |= {"watch": None, "label_weights": {"total": 0.0, "count": 0}}
