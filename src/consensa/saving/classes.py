"""The records of the models behind `auto` and `consensus`, for classes."""

from typing import Any

import numpy as np

from consensa.methods.classes.ballots import Evidence
from consensa.methods.classes.hedging import SHARES
from consensa.methods.classes.label_crowd import LabelCrowd
from consensa.methods.classes.latent_class import Form, LatentClass
from consensa.methods.classes.pool import ClassPool
from consensa.methods.classes.selection import Selection
from consensa.saving.fields import FLAG, REAL, Array, Optional, Record, Scope, assign, require
from consensa.saving.shared import BY_MEMBER, POOL, build_quadratic


def _pool(attributes: dict[str, Any], scope: Scope) -> Any:
    require(scope["classes"] > 1, "a pool of classes has none")
    require(scope["tables"] in (0, scope["members"]), "the tables do not fit the members")
    pool = ClassPool(scope["members"], scope["classes"], tables=scope["tables"] > 0)
    tables = attributes.pop("own_tables")
    if len(tables):
        pool.set_tables(tables)
    return build_quadratic(pool, attributes)


def _latent(attributes: dict[str, Any], scope: Scope) -> LatentClass:
    shapes = (scope["classes"], scope["classes"]), (1, 2)
    require((scope["labels"], scope["truths"]) in shapes, "the counts do not fit the classes")
    return LatentClass(**attributes, form=Form.TABLES)


def _evidence(attributes: dict[str, Any], scope: Scope) -> Evidence:
    require(scope["labels"] in (1, scope["classes"]), "the table does not fit the classes")
    return Evidence(**attributes)


def _crowd(attributes: dict[str, Any], scope: Scope) -> LabelCrowd:
    crowd = assign(LabelCrowd(), attributes)
    crowd.derive()
    return crowd


_MASK = Array("members", dtype=bool)
_HEDGE = {"hedge": ("hedge_", REAL), "labelled_rows": ("labelled_", REAL)}
_LATENT = Record(
    LatentClass,
    _latent,
    counts=("counts", Array("members", "labels", "truths")),
    class_totals=("totals", Array("classes")),
    votes=("votes", BY_MEMBER),
    specialists=("specialists", _MASK),
)
_EVIDENCE = Record(
    Evidence,
    _evidence,
    table=("table", Array("members", "labels", "labels")),
    offsets=("base", Array("classes")),
)
CLASS_POOL = Record(
    ClassPool,
    _pool,
    **POOL,
    **_HEDGE,
    votes=("votes_", BY_MEMBER),
    hedge_losses=("hedge_losses_", Optional(Array(len(SHARES)))),
    least_floor=("least_floor_", REAL),
    only_labels=("only_labels_", FLAG),
    abstainers=("abstainers_", Optional(_MASK)),
    tables=("own_tables", Array("tables", "classes", "classes", dtype=np.float32)),
    likelihoods=(
        "likelihoods_",
        Optional(Array("members", "classes", "classes", dtype=np.float32)),
    ),
)
LABEL_CROWD = Record(
    LabelCrowd,
    _crowd,
    **_HEDGE,
    latent_class=("latent_", _LATENT),
    scale=("scale_", REAL),
    correction=("correction_", _EVIDENCE),
)
_BY_CLASS = Array("classes")
SELECTION = Record(
    Selection,
    served=("served", _BY_CLASS),
    unlabelled_rows=("unlabelled", REAL),
    labelled_rows=("rows", REAL),
    labels=("labels", _BY_CLASS),
    predicted=("predicted", _BY_CLASS),
    rightly_predicted=("rightly", _BY_CLASS),
)
MODELS = {"class_pool": CLASS_POOL, "label_crowd": LABEL_CROWD}
