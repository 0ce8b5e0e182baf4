"""Who is broken, since when, and how to repair it. Nothing here knows a method."""

from consensa.health.baseline import Baseline
from consensa.health.cases import STATUSES, Health, Log
from consensa.health.monitor import Monitor

__all__ = ["STATUSES", "Health", "Log", "Baseline", "Monitor"]
