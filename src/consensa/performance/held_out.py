"""The blend as it would be without each fold of its fitting rows."""

import copy
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from consensa.engine import Model
from consensa.engine.crowd import CrowdModel
from consensa.methods import Examples
from consensa.panel import Task
from consensa.stats import folds

# With fewer labels some fold would have too little to fit on.
LEAST_LABELS = 4 * folds.FOLDS


def cross_fit(model: Model, examples: Examples) -> Iterator[tuple[Model, np.ndarray]]:
    """For each fold, the model with its method fitted on the others, and the fold's labelled rows.
    A plain rule learns nothing from them, and is its own single fold."""
    known = ~np.isnan(examples.target)
    if not model.method.weighs_members or known.sum() < LEAST_LABELS:
        yield model, np.flatnonzero(known)
        return
    if model.task is Task.CLASSIFICATION:
        fold = folds.stratified(examples.target, examples.weight)
    else:  # Labelled and unlabelled rows are each spread over all the folds.
        fold = folds.stratified(np.where(known, 0, np.nan), examples.weight)
    panel = examples.panel
    if model.task is Task.REGRESSION:  # One wild value would decide a least-squares fit.
        panel = replace(panel, censor=model.baseline.credible)
    examples = replace(examples, panel=panel, crowd=isinstance(model, CrowdModel))
    for each in np.unique(fold[known]):
        others = examples.take(np.flatnonzero(fold != each))
        refitted = copy.copy(model)
        if not np.isnan(others.target).all():
            refitted.method = model.options.fit_method(others)
        yield refitted, np.flatnonzero(known & (fold == each))
