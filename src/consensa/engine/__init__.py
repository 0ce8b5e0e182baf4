"""Fit, predict and explain, and the state of a stream."""
