"""What is usual for a blend under a budget, so that thrift is not taken for a fault."""

import copy
from dataclasses import replace

import numpy as np

from consensa.engine import Model
from consensa.panel import Task


def under_budget(model: Model, budget: float | str) -> Model:
    """The same fit, whose `status` expects the held-out loss of this budget's plan.

    Fewer members are less sure, by as much as the plan's steering decides from batch to batch. So
    confidences are not tested for a shift, and the share of rows that each class leads still is.
    """
    if model.reference is None:
        return model
    model = copy.copy(model)
    reference = model.reference = copy.copy(model.reference)
    if model.task is Task.CLASSIFICATION:
        usual = reference.outputs
        is_confidence = np.arange(len(usual.least)) < len(usual.edges)
        least, most = (
            np.where(is_confidence, 0, usual.least),
            np.where(is_confidence, 1, usual.most),
        )
        reference.outputs = replace(usual, least=least, most=most)
    if (errors := reference.errors) is not None:
        absolute = model.task is Task.REGRESSION and model.options.objective.quantile is None
        losses = [line.error if absolute else line.loss for line in model.plans.tradeoff]
        everyone = losses[model.plans.lines_for(np.inf)[-1]]
        ratio = max(losses[k] for k in model.plans.lines_for(budget)) / everyone if everyone else 1
        scale = np.array([max(ratio, 1.0), 1.0])  # The second figure is the share of misses.
        reference.errors = replace(
            errors, means=errors.means * scale, variances=errors.variances * scale**2
        )
    return model
