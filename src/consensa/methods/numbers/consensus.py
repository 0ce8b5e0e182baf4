"""`consensus` for numbers."""

from consensa.methods.base import Method
from consensa.methods.examples import Examples
from consensa.methods.numbers import fitting
from consensa.methods.numbers.crowd import NumberCrowd


def fit(examples: Examples, safeguards: bool) -> Method:
    if examples.crowd:
        return NumberCrowd().fit(examples)
    return fitting.fit(examples, by_skill=False, safeguards=safeguards)
