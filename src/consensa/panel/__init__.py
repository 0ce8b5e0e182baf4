"""Any input becomes one aligned value. Every rule on names, classes and task lives here."""

from consensa.panel.kinds import Kind, Task
from consensa.panel.view import CROWD_SHARE, MAX_CLASSES, MAX_MEMBERS, Panel, Sparse, check_size

__all__ = [
    "CROWD_SHARE",
    "MAX_CLASSES",
    "MAX_MEMBERS",
    "Kind",
    "Panel",
    "Sparse",
    "Task",
    "check_size",
]
