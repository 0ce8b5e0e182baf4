"""Plans for whom to ask next, given the answers so far, at every budget."""

from consensa.planning.fitting import fit, read_costs
from consensa.planning.plans import Budget, Plans, check_budget

__all__ = ["Budget", "Plans", "check_budget", "fit", "read_costs"]
