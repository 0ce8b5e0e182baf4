"""From predictions and labels to a model. Dense or crowd is chosen here, once."""

from functools import partial
from typing import Any

import numpy as np

from consensa.engine.calibration import calibrate
from consensa.engine.crowd import CrowdModel
from consensa.engine.dense import DenseModel
from consensa.engine.examples import choose
from consensa.engine.model import Model
from consensa.engine.options import Options
from consensa.methods.examples import Examples
from consensa.panel import CROWD_SHARE, Task, open_ended
from consensa.panel.inputs import read_fit
from consensa.panel.schema import Schema


def fit(task: Task, options: Options, predictions: Any, y: Any, sample_weight: Any = None) -> Model:
    return fit_with_examples(task, options, predictions, y, sample_weight)[0]


def fit_with_examples(
    task: Task, options: Options, predictions: Any, y: Any, sample_weight: Any
) -> tuple[Model, Examples]:
    """Also returns the rows that counted, with any confidences and scores cross-fitted."""
    options.check(task, labelled=y is not None)
    read = open_ended.read_fit if options.open_ended else partial(read_fit, task=task)
    panel, target, weight = read(predictions, y, sample_weight, key=options.key)
    if task is Task.CLASSIFICATION and target is not None and _is_one_class(target):
        # Controls of one class would favour a member that always names it, so agreement decides.
        target = None
        options.check(task, labelled=False)
    options.trusted_mask(panel.members)  # refuses a name that is no member
    examples, absence = choose(panel, target, weight, options.draw_seed())
    examples.loss = options.objective
    about = panel.members, panel.classes, panel.kinds
    if options.open_ended:
        schema: Schema = open_ended.OpenEnded(*about, panel.calibration, options.key)
    else:
        calibration, examples.panel = calibrate(examples)
        schema = Schema(*about, calibration, options.key, panel.refusers)
    if examples.coverage < CROWD_SHARE and options.new_method().takes_crowds:
        return CrowdModel.fit(schema, examples, options), examples
    return DenseModel.fit(schema, examples, absence, options), examples


def _is_one_class(target: np.ndarray) -> bool:
    return bool(np.fmin.reduce(target) == np.fmax.reduce(target))
