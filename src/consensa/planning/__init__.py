"""Plans for whom to ask next, given the answers so far, at every budget.

1. `held_out` gives cross-validated predictions from any subset of the members.
2. `teams` sorts the members into at most six teams. A set of teams that have answered is a stage.
3. `stages` takes every row through every stage, whose output `calibration` corrects.
4. `cells` sorts rows by stage, leading class and doubt, and `chain` fits a Markov chain over the
   cells, whose best policy at each exchange rate between cost and loss is a plan.
5. `validation` tries the plans on other rows, and `tradeoff` picks those that have names.

Chen, Zaharia and Zou, "FrugalML: How to use ML prediction APIs more accurately and cheaply", solve
the case of a first service and one more.
"""

from consensa.planning.fitting import fit, read_costs
from consensa.planning.plans import Budget, Plans, check_budget

__all__ = ["Budget", "Plans", "check_budget", "fit", "read_costs"]
