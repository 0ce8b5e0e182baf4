"""The records of the models behind `auto` and `consensus`, for numbers."""

from typing import Any

import numpy as np

from consensa.losses import Loss
from consensa.methods.numbers.bounds import Bounds
from consensa.methods.numbers.crowd import NumberCrowd
from consensa.methods.numbers.pool import Frame, NumberPool
from consensa.methods.numbers.units import Units
from consensa.methods.solvers import crowd_factor
from consensa.methods.solvers.factor_crowd import LABEL_FREEDOM, FactorCrowd
from consensa.saving.fields import (
    FLAG,
    REAL,
    TEXT,
    WHOLE,
    Array,
    Field,
    Optional,
    Record,
    Row,
    Scope,
    assign,
    require,
)
from consensa.saving.shared import BY_MEMBER, POOL, build_quadratic
from consensa.stats.sizes import Sizes
from consensa.stats.units import Conversion


def _pool(attributes: dict[str, Any], scope: Scope) -> Any:
    require(scope["classes"] == 1, "a pool of numbers has classes")
    return build_quadratic(NumberPool(scope["members"]), attributes)


def _crowd(attributes: dict[str, Any], scope: Scope) -> FactorCrowd:
    crowd = assign(FactorCrowd(), attributes)
    crowd.freedom_ = np.r_[np.ones(scope["members"]), LABEL_FREEDOM]
    crowd.derive()
    return crowd


def _number_crowd(attributes: dict[str, Any], scope: Scope) -> NumberCrowd:
    require(scope["classes"] == 1, "a crowd of numbers has classes")
    return assign(NumberCrowd(), attributes)


def _with_labels(scope: Scope) -> int:
    return scope["members"] + 1


def named(kind: type, **fields: Field) -> Record:
    """For a class whose attributes have the same names in the file."""
    return Record(kind, **{name: (name, field) for name, field in fields.items()})


LOSS = named(Loss, name=TEXT, quantile=Optional(REAL))
BOUNDS = named(Bounds, **dict.fromkeys(Bounds._fields, WHOLE))
_SIZES = named(Sizes, power=REAL, floor=REAL, typical=REAL)
NUMBER_POOL = Record(
    NumberPool,
    _pool,
    **POOL,
    loss=("loss_", LOSS),
    units=("units_", Optional(named(Units, scales=BY_MEMBER, shifts=BY_MEMBER))),
    clip=("clip_", REAL),
    frame=("frame_", named(Frame, centre=REAL, unit=REAL, low=REAL, high=REAL, smallest=REAL)),
    sizes=("sizes_", _SIZES),
    bounds=("bounds_", BOUNDS),
    margin=("margin_", REAL),
    pro_rata=("pro_rata_", FLAG),
    variance=("variance_", REAL),
    step_size=("step_size_", REAL),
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
    least_floor=("least_floor_", REAL),
    scale=("scale_", REAL),
    offsets=("offsets_", Array("classes")),
)
NUMBER_CROWD = Record(
    NumberCrowd,
    _number_crowd,
    workers=("workers_", FACTOR_CROWD),
    units=("units_", named(Conversion, scale=REAL, shift=REAL)),
    loss=("loss_", LOSS),
    sizes=("sizes_", _SIZES),
    clip=("clip_", REAL),
    smallest=("smallest_", REAL),
    bounds=("bounds_", BOUNDS),
    share=("share_", REAL),
    margin=("margin_", REAL),
    margin_rows=("margin_rows_", REAL),
    step_size=("step_size_", REAL),
)
MODELS = {"number_pool": NUMBER_POOL, "number_crowd": NUMBER_CROWD, "factor_crowd": FACTOR_CROWD}
