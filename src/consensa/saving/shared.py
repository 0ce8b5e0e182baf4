"""Fields that the records of several methods have."""

from typing import Any

import numpy as np

from consensa.methods.solvers import tracker
from consensa.methods.solvers.quadratic import Quadratic
from consensa.methods.solvers.tracker import Tracker
from consensa.saving.fields import REAL, WHOLE, Array, Optional, Record, assign, require

BY_MEMBER = Array("members")
_COEFFICIENTS = Array("coefficients")
_SQUARE = Array("coefficients", "coefficients")
_MEANS = Array(len(tracker.FIRST_MIX), "coefficients")

_TRACKER = Record(
    Tracker,
    lambda attributes, scope: assign(object.__new__(Tracker), attributes),
    means=("means", _MEANS),
    recent_means=("recent", _MEANS),
    stale_means=("stale", _MEANS),
    covariances=("covariances", Array(len(tracker.RATES), "coefficients", "coefficients")),
    mixture=("mix", Array(len(tracker.FIRST_MIX))),
    gradient=("gradient", _COEFFICIENTS),
    gradient_energy=("energy", REAL),
    anchor=("anchor", _COEFFICIENTS),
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
        method.tracker_.prior = method.prior_
    method.adopt(method.coef_)
    return method
