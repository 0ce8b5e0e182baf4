"""A blend of one table, in that table's own layout."""

from typing import Any, NamedTuple

import numpy as np

from consensa.errors import InputError
from consensa.forecast import explanation, quantiles
from consensa.forecast.layout import Layout
from consensa.forecast.model import Blended, Model
from consensa.health import Health


class Result(NamedTuple):
    frame: Any
    blended: Blended
    health: dict[str, Health]
    unanswered: int  # rows


def predict(model: Model, table: Layout, level: Any) -> Result:
    levels = table.own_levels() if level is None else quantiles.asked_levels(level)
    blended = model.predict(table.forecasts, levels)
    if level is not None and np.isnan(blended.bounds[:, levels != 0.5]).all(0).any():
        raise InputError(
            "intervals need members that give quantiles, or a fit with at least a few truths."
        )
    bounds = blended.bounds
    if table.point_is_central and model.options.quantile is None:
        # A mean can lie outside a narrow interval of a skewed distribution.
        point = blended.point[:, None]
        bounds = np.where(levels < 0.5, np.minimum(bounds, point), np.maximum(bounds, point))
    return Result(
        table.write(blended.point, levels, bounds, asked=level is not None),
        blended,
        explanation.member_health(table, blended.findings, model),
        int(np.count_nonzero(np.isnan(blended.point) & np.isnan(bounds).all(1))),
    )
