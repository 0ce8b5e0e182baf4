"""Learn what each member's confidences or scores are worth."""

from consensa.engine.calibration.fitting import calibrate

__all__ = ["calibrate"]
