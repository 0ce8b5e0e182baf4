"""Moved to `stats.sizes`."""

from consensa.stats.sizes import LARGEST_RATIO as CAP
from consensa.stats.sizes import fit_log_scale

__all__ = ["CAP", "fit_log_scale"]
