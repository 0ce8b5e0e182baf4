"""Blends of forecasts for many series, horizons and quantiles."""

from consensa.forecast.estimator import BlendForecaster

__all__ = ["BlendForecaster"]
