"""The records of the models behind `auto` and `consensus`, for numbers."""

from typing import Any

import numpy as np

from consensa.methods.numbers.pool import NumberPool
from consensa.methods.solvers import crowd_factor
from consensa.methods.solvers.factor_crowd import LABEL_FREEDOM, FactorCrowd
from consensa.saving.fields import REAL, Array, Record, Row, Scope, assign, require
from consensa.saving.shared import POOL, build_quadratic


def _pool(attributes: dict[str, Any], scope: Scope) -> Any:
    require(scope["classes"] == 1, "a pool of numbers has classes")
    return build_quadratic(NumberPool(scope["members"]), attributes)


def _crowd(attributes: dict[str, Any], scope: Scope) -> FactorCrowd:
    crowd = assign(FactorCrowd(), attributes)
    crowd.freedom_ = np.r_[np.ones(scope["members"]), LABEL_FREEDOM]
    crowd.derive()
    return crowd


def _with_labels(scope: Scope) -> int:
    return scope["members"] + 1


NUMBER_POOL = Record(
    NumberPool,
    _pool,
    **POOL,
    centre=("centre_", REAL),
    unit=("unit_", REAL),
    range=("range_", Row(low=REAL, high=REAL)),
    variance=("variance_", REAL),
    row_worth=("worth_", REAL),
)
FACTOR_CROWD = Record(
    FactorCrowd,
    _crowd,
    centre=("centre_", Array("classes", 1)),
    unit=("unit_", REAL),
    label_units=("label_units_", Row(scale=REAL, offset=REAL)),
    sums=("sums_", Array(_with_labels, lambda scope: crowd_factor.LINEAR + 2 * scope["classes"])),
    fitted=(
        "fitted_",
        Row(
            loadings=Array(_with_labels),
            offsets=Array(_with_labels, "classes"),
            variances=Array(_with_labels),
            typical=Array(4),
        ),
    ),
    scale=("scale_", REAL),
    offsets=("offsets_", Array("classes")),
)
MODELS = {"number_pool": NUMBER_POOL, "factor_crowd": FACTOR_CROWD}
