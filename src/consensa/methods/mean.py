"""The mean."""

from consensa.methods.rule import Rule


class Mean(Rule):
    """The average of the answers; for probabilities, the sum rule."""

    name = "mean"
    averages = True
