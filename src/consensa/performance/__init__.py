"""How well a blend is doing, and which of its answers to act on.

recent       copies of a stream's last rows
estimates    each member's loss and the blend's, with labels and without
batch        those estimates over a batch, stretch by stretch
held_out     the blend as it would be without each fold of its fitting rows
reference    what was usual at fitting
shift, harm  the tests behind `shifted` and `degraded`, which allow for `dependence` between rows
watch        what a stream keeps for all of these
decisions    thresholds, and answering within a promised error rate
"""

import copy

from consensa.engine import Model
from consensa.methods import Examples
from consensa.performance import decisions
from consensa.performance.decisions import Answer, InUse, answer
from consensa.performance.reference import Reference

__all__ = ["Answer", "InUse", "answer", "fit"]


def fit(model: Model, examples: Examples) -> None:
    """Give a model that was just fitted on these rows its decisions and its reference."""
    decisions.fit(model, examples)
    model.reference = Reference(copy.copy(model), examples)
