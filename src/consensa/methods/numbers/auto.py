"""`auto` for numbers."""

from consensa.methods.examples import Examples
from consensa.methods.numbers import fitting
from consensa.methods.numbers.pool import NumberPool


def suits(examples: Examples) -> bool:
    """Where not, `consensus` with the labels does better."""
    return not examples.crowd


def fit(examples: Examples) -> NumberPool:
    return fitting.fit(examples, by_skill=True)
