"""Blends over scikit-learn models: folds, out-of-fold predictions, then a blend."""

from consensa.ensemble.estimators import EnsembleClassifier, EnsembleRegressor
from consensa.ensemble.stream import LiveEnsemble

__all__ = ["EnsembleClassifier", "EnsembleRegressor", "LiveEnsemble"]
