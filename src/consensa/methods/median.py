"""The median."""

from consensa.methods.trimmed import Trimmed


class Median(Trimmed):
    """The median of the answers; for probabilities, class by class and rescaled to add up to 1."""

    name = "median"

    def __init__(self) -> None:
        super().__init__(share=0.5)
