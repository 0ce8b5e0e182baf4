"""Fit, predict and explain, and the state of a stream."""

from consensa.engine.fitting import fit
from consensa.engine.model import Model
from consensa.engine.options import Options
from consensa.engine.state import State

__all__ = ["Model", "Options", "State", "fit"]
