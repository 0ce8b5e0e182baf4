"""Find the kind of output of a member that the fit never saw, from its first answers."""

from collections.abc import Collection
from typing import Any

import numpy as np

from consensa.panel.calibration import Calibration
from consensa.panel.classes import MISSING
from consensa.panel.columns import has_fractions
from consensa.panel.containers import vector
from consensa.panel.curves import KNOTS
from consensa.panel.keys import Parser
from consensa.panel.kinds import Kind
from consensa.panel.outputs import Confident, Output, Scored, as_array, is_array, parsed, split
from consensa.panel.placing import is_matrix
from consensa.panel.schema import Schema
from consensa.panel.view import Panel, Sparse

# A stated confidence of 1 counts as this, so that one wrong label is no infinite loss.
MOST_CONFIDENCE = 0.99


def kinds_in(schema: Schema, predictions: Any, names: Collection[str]) -> dict[str, Kind]:
    """The kinds of those of the named members that give an answer here."""
    if isinstance(predictions, Panel):
        given = zip(predictions.members, predictions.kinds, strict=True)
        return {name: kind for name, kind in given if name in names and kind.is_calibrated}
    if is_array(predictions):
        predictions = dict(zip(schema.members, as_array(predictions).swapaxes(0, 1), strict=False))
    kinds = dict(zip(schema.members, schema.kinds, strict=True))
    # A confidence may stand beside a label only if the member is taken to have one.
    kinds |= dict.fromkeys(names, Kind.CONFIDENCE)
    outputs = split(predictions, schema.task, schema.index, kinds)
    found = {name: _kind(schema, name, outputs[name]) for name in names if name in outputs}
    return {name: kind for name, kind in found.items() if kind is not None}


def _kind(schema: Schema, name: str, output: Output) -> Kind | None:
    """Labels and probabilities each admit the other, so a few rows cannot mislead."""
    assert schema.index is not None
    output = output if schema.key is None else parsed(output, Parser(schema.key))
    output = output.values if isinstance(output, Sparse) else output
    if isinstance(output, Confident | Scored):
        return Kind.CONFIDENCE if isinstance(output, Confident) else Kind.SCORE
    if output is None:
        return None
    if isinstance(output, dict) or is_matrix(output):
        return Kind.PROBABILITIES
    column = vector(output, f"member {name!r}", member=name)
    codes = schema.index.look_up(column)
    if (codes >= 0).any() and (not has_fractions(column) or (codes >= MISSING).all()):
        return Kind.LABEL
    return Kind.PROBABILITIES if has_fractions(column) else None


def with_found(schema: Schema, kinds: dict[str, Kind]) -> Schema:
    """A confidence is taken for the chance of being right, and a score for log-odds."""
    new = tuple(kinds.get(name, schema.kinds[k]) for k, name in enumerate(schema.members))
    calibration = schema.calibration
    for name, kind in kinds.items():
        if own := Calibration.neutral((kind,), schema.width):
            calibration = _with_curve(calibration, schema, schema.places[name], _as_stated(own))
    return type(schema)(
        schema.members, schema.classes, new, calibration, schema.key, schema.refusers
    )


def _as_stated(neutral: Calibration) -> Calibration:
    if (curves := neutral.confidences) is None:
        return neutral
    knots, classes = np.linspace(0, 1, KNOTS)[None], curves.right.shape[1]
    # However unsure, a member still takes its label for the likeliest class.
    right = curves.right * knots.clip(1.01 / classes, MOST_CONFIDENCE)
    unstated = MOST_CONFIDENCE * curves.right_unstated
    stated = curves._replace(knots=knots, right=right, right_unstated=unstated)
    return neutral._replace(confidences=stated)


def _with_curve(
    calibration: Calibration | None, schema: Schema, k: int, own: Calibration
) -> Calibration:
    members = len(schema.members)
    joined = (calibration or Calibration.unneeded(members)).joined(own)
    places = np.where(np.arange(members) == k, members, np.arange(members))
    return joined._replace(
        confidence_curve=joined.confidence_curve[places], score_curve=joined.score_curve[places]
    )
