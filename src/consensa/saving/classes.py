"""The records of the models behind `auto` and `consensus`, for classes."""

from typing import Any

import numpy as np

from consensa.methods.classes.label_crowd import LabelCrowd
from consensa.methods.classes.pool import ClassPool
from consensa.saving.fields import REAL, Array, Optional, Record, Scope, assign, require
from consensa.saving.shared import BY_MEMBER, POOL, build_quadratic


def _pool(attributes: dict[str, Any], scope: Scope) -> Any:
    require(scope["classes"] > 1, "a pool of classes has none")
    require(scope["tables"] in (0, scope["members"]), "the tables do not fit the members")
    pool = ClassPool(scope["members"], scope["classes"], tables=scope["tables"] > 0)
    tables = attributes.pop("own_tables")
    if len(tables):
        pool.set_tables(tables)
    return build_quadratic(pool, attributes)


def _crowd(attributes: dict[str, Any], scope: Scope) -> LabelCrowd:
    shapes = (scope["classes"], scope["classes"]), (1, 2)
    require((scope["labels"], scope["truths"]) in shapes, "the counts do not fit the classes")
    crowd = assign(LabelCrowd(), attributes)
    crowd.derive()
    return crowd


CLASS_POOL = Record(
    ClassPool,
    _pool,
    **POOL,
    tables=("own_tables", Array("tables", "classes", "classes", dtype=np.float32)),
    likelihoods=(
        "likelihoods_",
        Optional(Array("members", "classes", "classes", dtype=np.float32)),
    ),
)
LABEL_CROWD = Record(
    LabelCrowd,
    _crowd,
    counts=("counts_", Array("members", "labels", "truths")),
    class_totals=("totals_", Array("classes")),
    votes=("votes_", BY_MEMBER),
    scale=("scale_", REAL),
    offsets=("offsets_", Array("classes")),
)
MODELS = {"class_pool": CLASS_POOL, "label_crowd": LABEL_CROWD}
