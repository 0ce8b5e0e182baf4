"""Combine several models' predictions, and stay right when one of them breaks."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from consensa import methods
    from consensa.blend import BlendAnswers, BlendClassifier, BlendRegressor
    from consensa.ensemble import EnsembleClassifier, EnsembleRegressor
    from consensa.errors import CorrectionWarning, InputError, StrayReplyWarning
    from consensa.evaluation import compare
    from consensa.forecast import BlendForecaster
    from consensa.live import Live
    from consensa.serving import Reply, per_row
    from consensa.store import StoreUnavailableError

__all__ = [
    "BlendAnswers",
    "BlendClassifier",
    "BlendForecaster",
    "BlendRegressor",
    "CorrectionWarning",
    "EnsembleClassifier",
    "EnsembleRegressor",
    "InputError",
    "Live",
    "Reply",
    "StoreUnavailableError",
    "StrayReplyWarning",
    "compare",
    "load",
    "methods",
    "per_row",
]

# Names load on first use: scikit-learn and Numba take over a second, which `--help` cannot spend.
_HOMES = {
    "BlendAnswers": "blend",
    "BlendClassifier": "blend",
    "BlendForecaster": "forecast",
    "BlendRegressor": "blend",
    "CorrectionWarning": "errors",
    "EnsembleClassifier": "ensemble",
    "EnsembleRegressor": "ensemble",
    "InputError": "errors",
    "Live": "live",
    "Reply": "serving",
    "StoreUnavailableError": "store",
    "StrayReplyWarning": "errors",
    "compare": "evaluation",
    "per_row": "serving",
}


def load(path: str | os.PathLike[str], *, key: Callable[[str], Any] | None = None) -> Any:
    """Open what `save` wrote: a blend, a forecaster, or a live blend where it stopped.

    A file holds no code, so a blend that was fitted with a function as its `key` needs it again.
    """
    from consensa import blend, saving
    from consensa.saving.schema import with_function

    def forecaster(document: dict[str, Any]) -> Any:
        return import_module("consensa.forecast").restore(document)

    saved = saving.read_document(path, forecaster)
    if not isinstance(saved, saving.Saved):
        return saved
    with_function(saved.model, key)
    return blend.restore(*saved)


def __getattr__(name: str) -> Any:
    if name == "methods":
        return import_module("consensa.methods")
    if name in _HOMES:
        return getattr(import_module(f"consensa.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'consensa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
