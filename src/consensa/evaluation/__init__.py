"""Cross-validated comparison of members and methods."""

from consensa.evaluation.comparison import Comparison
from consensa.evaluation.run import compare

__all__ = ["Comparison", "compare"]
