"""Blends of forecasts for many series, horizons and quantiles."""

from consensa.forecast.estimator import BlendForecaster, restore

__all__ = ["BlendForecaster", "restore"]
