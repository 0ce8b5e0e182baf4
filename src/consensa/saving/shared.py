"""Fields that the records of several methods have."""

from typing import Any

import numpy as np

from consensa.methods.solvers import filters
from consensa.methods.solvers.quadratic import Quadratic
from consensa.methods.solvers.tracker import Tracker
from consensa.saving.fields import REAL, WHOLE, Array, Optional, Record, Scope, assign, require


def _tracked(scope: Scope) -> int:
    return scope["coefficients"] + scope.get("directions", 0)


def _covarying(scope: Scope) -> int:
    return 1 if "directions" in scope else scope["coefficients"]


BY_MEMBER = Array("members")
_COEFFICIENTS = Array("coefficients")
_SQUARE = Array("coefficients", "coefficients")
_MEANS = Array(len(filters.FIRST_MIX), _tracked)

_TRACKER = Record(
    Tracker,
    lambda attributes, scope: assign(object.__new__(Tracker), attributes),
    directions=("directions", Optional(Array("directions", "coefficients"))),
    means=("means", _MEANS),
    recent_means=("recent", _MEANS),
    stale_means=("stale", _MEANS),
    covariances=("covariances", Array(len(filters.RATES), _covarying, _tracked)),
    mixture=("mix", Array(len(filters.FIRST_MIX))),
    gradient=("gradient", Array(_tracked)),
    gradient_energy=("energy", REAL),
    weight_sums=("weight_sums", Array(2)),
    variance=("variance", REAL),
    rows=("rows", WHOLE),
)
QUADRATIC = {
    "coefficients": ("coef_", _COEFFICIENTS),
    "hessian": ("hessian_", _SQUARE),
    "covariance": ("uncertainty_", _SQUARE),
    "tracker": ("tracker_", Optional(_TRACKER)),
}
POOL = QUADRATIC | {
    "prior": ("prior_", _SQUARE),
    "stand_in_weights": ("mix_", BY_MEMBER),
    "spreads": ("spread_", BY_MEMBER),
    "loadings": ("loadings_", Optional(BY_MEMBER)),
    "noise": ("noise_", Optional(BY_MEMBER)),
    "factor_std": ("factor_std_", Optional(REAL)),
}


def build_quadratic(method: Quadratic, attributes: dict[str, Any]) -> Quadratic:
    """`method` is laid out for its members, and has no values yet."""
    assign(method, attributes)
    require(len(method.coef_) == len(method.owner_), "the coefficients do not fit the members")
    method.inverse_ = np.linalg.inv(method.hessian_)
    if method.tracker_ is not None:
        method.tracker_.prior = method.tracker_.reduced(method.prior_)
    method.adopt(method.coef_)
    return method
