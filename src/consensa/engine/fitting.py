"""From predictions and labels to a model. Dense or crowd is chosen here, once."""

from typing import Any

from consensa.engine.calibration import calibrate
from consensa.engine.crowd import CrowdModel
from consensa.engine.dense import DenseModel
from consensa.engine.examples import choose
from consensa.engine.model import Model
from consensa.engine.options import Options
from consensa.panel import CROWD_SHARE, Task
from consensa.panel.inputs import read_fit
from consensa.panel.schema import Schema


def fit(task: Task, options: Options, predictions: Any, y: Any, sample_weight: Any = None) -> Model:
    options.check(task, labelled=y is not None)
    panel, target, weight = read_fit(predictions, y, sample_weight, task=task)
    options.trusted_mask(panel.members)  # refuses a name that is no member
    examples, absence = choose(panel, target, weight, options.draw_seed())
    examples.loss = options.objective
    calibration, examples.panel = calibrate(examples)
    schema = Schema(panel.members, panel.classes, panel.kinds, calibration)
    if examples.coverage < CROWD_SHARE and options.new_method().takes_crowds:
        return CrowdModel.fit(schema, examples, options)
    return DenseModel.fit(schema, examples, absence, options)
