"""Prediction intervals for blends of numbers."""

from consensa.engine.intervals.fitting import fit
from consensa.engine.intervals.model import BoundsRecorder, Intervals, check_level

__all__ = ["BoundsRecorder", "Intervals", "check_level", "fit"]
