"""Who is broken, since when, and how to repair it. Nothing here knows a method."""

from consensa.health.cases import STATUSES, Health
from consensa.health.reference import Reference
from consensa.health.watch import Watch

__all__ = ["STATUSES", "Health", "Reference", "Watch"]
